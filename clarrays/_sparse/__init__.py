"""Sparse arrays: their classes, construction, algebra and solvers."""
