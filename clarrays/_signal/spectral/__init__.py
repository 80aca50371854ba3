"""Spectra, trends and peaks."""

__all__: list[str] = []
