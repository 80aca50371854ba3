"""Recursive filters, convolutions and resampling."""

__all__: list[str] = []
