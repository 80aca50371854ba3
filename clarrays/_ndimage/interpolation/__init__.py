"""Splines and their sampler, and the Fourier filters."""

__all__: list[str] = []
