"""The lengths, axes, dtypes and scales of NumPy's and SciPy's transforms."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as, is_inexact
from clarrays._core.layout import as_integers
from clarrays._numpy.creation.conversion import asarray


def as_signal(x: Any) -> CLArray:
    """In float32 or wider. Single precision stays single."""
    array = asarray(x)
    return array.astype(computed_as(array.dtype) if is_inexact(array.dtype) else float, copy=False)


def as_length(name: str, n: Any) -> int:
    if (length := operator.index(n)) < 1:
        raise ValueError(f"{name}: Invalid number of FFT data points ({length}) specified")
    return length


def scale_for(name: str, norm: str | None, length: int, is_inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'{name}: Invalid norm value {norm!r}; should be "backward", "ortho" or "forward"')
    return 1 / math.sqrt(length) if norm == "ortho" else 1 / length if (norm == "forward") != is_inverse else 1.0


def lengths_and_axes(name: str, x: CLArray, s: Any, axes: Any) -> list[tuple[int | None, int]]:
    """For each transformed axis, its length and its number. A length of -1 stands for the input's."""
    lengths: list[Any] | None = None if s is None else [s] if isinstance(s, int | np.integer) else list(s)
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    numbers = [normalize_axis_index(axis, x.ndim) for axis in as_integers(axes)]
    if lengths is not None and len(lengths) != len(numbers):
        raise ValueError(f"{name}: Shape and axes have different lengths: s is {s}, and axes is {axes}")
    pairs = zip(lengths or [None for _ in numbers], numbers, strict=True)
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in pairs]
