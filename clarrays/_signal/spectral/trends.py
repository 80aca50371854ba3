"""Removing means and straight lines."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_integer, real_part
from clarrays._numpy.arguments import on_host
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._primitives.map.filling import counting
from clarrays._signal.spectral.arguments import float_dtype
from clarrays._transforms.jit.jitted import jit


def is_linear(name: str, type: Any) -> bool:
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError(f"{name}: the trend's type must be 'linear' or 'constant', not {type!r}")
    return type in ("linear", "l")


def without_trend(rows: CLArray, has_slope: bool) -> CLArray:
    length = rows.shape[-1]
    centred = rows - rows.mean(-1, keepdims=True)
    if not has_slope or length < 2:
        return centred
    # A ramp about the middle is orthogonal to the constants, so the slope needs no system of equations.
    ramp = (2 * counting(rows.device, length) - (length - 1)).astype(real_part(rows.dtype)) / length
    return centred - ramp * ((centred * ramp).sum(-1, keepdims=True) * (3 * length / (length * length - 1)))


@jit
def _detrended(x: CLArray, axis: int, has_slope: bool, runs: tuple[tuple[int, int, int], ...]) -> CLArray:
    """A run is a start, a count of adjacent pieces and their common length."""
    rows, parts = moveaxis(x.astype(float_dtype(x), copy=False), axis, -1), []
    for start, count, length in runs:
        part = rows[..., start : start + count * length]
        parts.append(without_trend(part.reshape(*part.shape[:-1], count, length), has_slope).reshape(part.shape))
    return moveaxis(concatenate(parts, -1) if len(parts) > 1 else parts[0], -1, axis)


def detrend(data: Any, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: bool = False) -> CLArray:
    """`data` less its least-squares line along `axis`, or less its mean if `type` is "constant".

    Each piece between the breakpoints `bp` has a line of its own. `overwrite_data` is a permission that is not used.
    """
    x, has_slope = asarray(data), is_linear("detrend", type)
    axis = normalize_axis_index(axis, x.ndim)
    breaks = np.ravel(on_host(bp) if has_slope else 0)
    if breaks.size and not is_integer(breaks.dtype):
        raise TypeError(f"detrend: breakpoints must be integers, not {breaks.dtype}")
    edges = sorted({0, x.shape[axis], *breaks.tolist()})
    if edges[0] < 0 or edges[-1] > x.shape[axis]:
        raise ValueError(f"detrend: breakpoints must lie between 0 and the length {x.shape[axis]}")
    runs: list[tuple[int, int, int]] = []
    for start, end in pairwise(edges):
        first, count, _ = runs.pop() if runs and runs[-1][2] == end - start else (start, 0, 0)
        runs.append((first, count + 1, end - start))
    return _detrended(x, axis, has_slope, tuple(runs)) if x.size else x.astype(float_dtype(x))
