"""Filters and grey morphology, on one walk over each element's neighbours."""

from clarrays._ndimage.filters.extremes import maximum_filter, maximum_filter1d, minimum_filter, minimum_filter1d

__all__ = ["maximum_filter", "maximum_filter1d", "minimum_filter", "minimum_filter1d"]
