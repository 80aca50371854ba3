"""Recursive filters, convolutions and resampling."""

from clarrays._signal.filtering.convolution import convolve, convolve2d, correlate, correlate2d, fftconvolve, oaconvolve
from clarrays._signal.filtering.recursive import filtfilt, lfilter, sosfilt, sosfiltfilt
from clarrays._signal.filtering.resampling import decimate, resample_poly, upfirdn
from clarrays._signal.filtering.smoothing import medfilt, savgol_filter

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "decimate",
    "fftconvolve",
    "filtfilt",
    "lfilter",
    "medfilt",
    "oaconvolve",
    "resample_poly",
    "savgol_filter",
    "sosfilt",
    "sosfiltfilt",
    "upfirdn",
]
