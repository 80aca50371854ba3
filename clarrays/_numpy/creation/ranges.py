"""Evenly spaced samples, and grids of them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, inferred, is_inexact, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import asarray, astype
from clarrays._numpy.creation.filled import arange
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.shapes import broadcast_arrays, expand_dims, moveaxis, reshape
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ufuncs.arithmetic import floor, sign
from clarrays._numpy.ufuncs.powers import power
from clarrays._numpy.ufuncs.transcendental import log10
from clarrays._runtime.selection import DeviceLike, find_device


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, which may be arrays; with `retstep`, also the step."""
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"linspace: the number of samples, {num}, must not be negative")
    target = find_device(device_of([start, stop]) if device is None else device)
    start, stop = (x if np.isscalar(x) else asarray(x, device=target) for x in (start, stop))
    working = result_type(start, stop)
    working = inferred(working if is_inexact(working) else FLOAT64, target)
    start, stop = (x.astype(working) if isinstance(x, CLArray) else working.type(x) for x in (start, stop))
    span, intervals = stop - start, num - 1 if endpoint else num
    step = span / intervals if intervals > 0 else math.nan
    counts = arange(num, dtype=working, device=target)[(..., *[None] * span.ndim)]
    values = counts * (step if intervals > 0 else span) + start
    if endpoint and num > 1:
        values[-1] = stop
    if dtype is not None:
        values = astype(floor(values) if is_integer(np.dtype(dtype)) else values, dtype, copy=False)
    values = moveaxis(values, 0, axis)
    return (values, step) if retstep else values


def meshgrid(*vectors: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[CLArray, ...]:
    """For each of `vectors`, an array of that coordinate at every point of the grid that they span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = tuple(
        reshape(vector, [-1 if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(as_arrays(vectors), axes, strict=True)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> CLArray:
    """`base` to the power of `num` evenly spaced exponents, from `start` to `stop`."""
    if np.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
        base = expand_dims(base, axis)
    values = power(base, linspace(start, stop, num, endpoint, axis=axis))
    return values if dtype is None else values.astype(dtype, copy=False)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None, axis: int = 0
) -> CLArray:
    """`num` values from `start` to `stop`, each the same multiple of the one before."""
    start, stop = (x if np.isscalar(x) else asarray(x, device=device_of([start, stop])) for x in (start, stop))
    refuse_if(np.any((start == 0) | (stop == 0)), "geomspace: a geometric sequence cannot start or stop at zero")
    start, stop = as_arrays([start, stop])
    working = result_type(start, stop, 0.0, float if dtype is None else dtype)
    start, stop = start.astype(working), stop.astype(working)
    # Turned so that it starts at a positive number, the sequence never meets the logarithm's cut.
    direction = sign(start)
    values = logspace(log10(start / direction), log10(stop / direction), num, endpoint) * direction
    values[:1] = start
    if endpoint and num > 1:
        values[-1] = stop
    return moveaxis(values, 0, axis).astype(working if dtype is None else dtype, copy=False)
