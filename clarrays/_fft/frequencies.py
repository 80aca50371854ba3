"""The frequency of each element of a spectrum, and moving zero to the middle."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as, is_real_float, requested_or_default
from clarrays._core.layout import ShapeLike, as_integers
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange
from clarrays._numpy.manipulation.joining import roll
from clarrays._runtime.selection import DeviceLike, find_device


def _in_cycles(
    name: str, n: int, d: float, device: DeviceLike | None, dtype: DTypeLike | None, is_half: bool
) -> CLArray:
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"{name}: n should be an integer above zero, not {n!r}")
    target = find_device(device)
    found = requested_or_default(dtype, float, target)
    if not is_real_float(found):
        raise TypeError(f"{name}: the dtype must be a real float, not {found}")
    bins = arange(n // 2 + 1 if is_half else n, device=target)
    signed = bins if is_half else bins - n * (2 * bins >= n)
    return (signed.astype(computed_as(found)) * (1.0 / (n * d))).astype(found, copy=False)


def fftfreq(n: int, d: float = 1.0, device: DeviceLike | None = None, *, dtype: DTypeLike | None = None) -> CLArray:
    """The frequency of each element of `fft`'s result, for `n` samples that are `d` apart."""
    return _in_cycles("fftfreq", n, d, device, dtype, is_half=False)


def rfftfreq(n: int, d: float = 1.0, device: DeviceLike | None = None, *, dtype: DTypeLike | None = None) -> CLArray:
    """The frequency of each element of `rfft`'s result, for `n` samples that are `d` apart."""
    return _in_cycles("rfftfreq", n, d, device, dtype, is_half=True)


def _shifted(x: Any, axes: ShapeLike | None, way: int) -> CLArray:
    x = asarray(x)
    numbers = tuple(range(x.ndim)) if axes is None else as_integers(axes)
    return roll(x, [way * (x.shape[axis] // 2) for axis in numbers], numbers) if numbers else x.copy()


def fftshift(x: Any, axes: ShapeLike | None = None) -> CLArray:
    """A spectrum with the frequency zero moved to the middle of `axes`, or of all axes."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: ShapeLike | None = None) -> CLArray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
