"""`clarrays.ndimage`: filters, interpolation, morphology and measurements of N-d images."""
