"""Convolutions and pooling, which read an array through a sliding window."""
