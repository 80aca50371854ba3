"""Gradients, by running a tape backwards."""
