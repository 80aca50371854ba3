"""Splines and their sampler, and the Fourier filters."""

from clarrays._ndimage.interpolation.fourier import fourier_ellipsoid, fourier_gaussian, fourier_shift, fourier_uniform
from clarrays._ndimage.interpolation.prefilter import spline_filter, spline_filter1d
from clarrays._ndimage.interpolation.transforms import (
    affine_transform,
    geometric_transform,
    map_coordinates,
    rotate,
    shift,
    zoom,
)

__all__ = [
    "affine_transform",
    "fourier_ellipsoid",
    "fourier_gaussian",
    "fourier_shift",
    "fourier_uniform",
    "geometric_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
