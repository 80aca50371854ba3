"""`clarrays.signal`: filters, resampling and spectra."""
