"""Sparse arrays: their classes, construction and products."""
