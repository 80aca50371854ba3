"""Filters and grey morphology, on one walk over each element's neighbours."""

__all__: list[str] = []
