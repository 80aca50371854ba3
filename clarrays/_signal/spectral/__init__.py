"""Spectra, trends and peaks."""

from clarrays._signal.spectral.densities import coherence, csd, periodogram, welch
from clarrays._signal.spectral.fourier import hilbert, resample
from clarrays._signal.spectral.peaks import find_peaks, peak_prominences, peak_widths
from clarrays._signal.spectral.short_time import istft, spectrogram, stft
from clarrays._signal.spectral.trends import detrend

__all__ = [
    "coherence",
    "csd",
    "detrend",
    "find_peaks",
    "hilbert",
    "istft",
    "peak_prominences",
    "peak_widths",
    "periodogram",
    "resample",
    "spectrogram",
    "stft",
    "welch",
]
