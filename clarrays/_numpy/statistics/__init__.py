"""Reductions, moments, quantiles and histograms."""
