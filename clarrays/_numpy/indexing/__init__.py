"""Subscripts, and the functions that read and write by index."""
