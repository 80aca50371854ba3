"""NumPy's window functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from clarrays._core.array import CLArray
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange, ones
from clarrays._numpy.mathematics.bessel import scaled_i0
from clarrays._numpy.ufuncs.transcendental import cos, exp, sqrt


def _window(length: Any, shape: Callable[[CLArray], CLArray]) -> CLArray:
    """`shape` takes the positions, which run from -1 to 1."""
    length = float(length)
    if length <= 1:
        return ones(int(length == 1))
    return shape(arange(1 - length, length, 2) / (length - 1))


def bartlett(M: int) -> CLArray:
    """The triangular window of `M` points."""
    return _window(M, lambda x: 1 - abs(x))


def hanning(M: int) -> CLArray:
    """Hann's window of `M` points: one period of a cosine, raised to touch zero."""
    return _window(M, lambda x: 0.5 + 0.5 * cos(math.pi * x))


def hamming(M: int) -> CLArray:
    """Hamming's window of `M` points: a raised cosine that ends at 0.08."""
    return _window(M, lambda x: 0.54 + 0.46 * cos(math.pi * x))


def blackman(M: int) -> CLArray:
    """Blackman's window of `M` points, a sum of two cosines."""
    return _window(M, lambda x: 0.42 + 0.5 * cos(math.pi * x) + 0.08 * cos(2 * math.pi * x))


def kaiser(M: int, beta: float) -> CLArray:
    """Kaiser's window of `M` points. A larger `beta` makes it narrower."""

    def shape(x: CLArray) -> CLArray:
        # i0 itself would overflow float32 from beta = 92 on.
        size, height = abs(asarray(beta, x.dtype)), sqrt((1 - x) * (1 + x))
        return scaled_i0(size * height) / scaled_i0(size) * exp(-size * x * x / (1 + height))

    return _window(M, shape)
