"""Diagonals, grids of indices, windows, and ranges on a logarithmic scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike, as_order, as_shape, strided
from clarrays._numpy.creation import arange, asarray, empty, linspace, meshgrid, tri, zeros
from clarrays._numpy.indexing.functions import diagonal, nonzero
from clarrays._numpy.joining import stack
from clarrays._numpy.manipulation import broadcast_arrays, expand_dims, reshape
from clarrays._numpy.operands import require_destination
from clarrays._numpy.tiling import tile
from clarrays._numpy.ufuncs.arithmetic import power
from clarrays._runtime.selection import DeviceLike


def diag(v: Any, k: int = 0) -> CLArray:
    """The `k`-th diagonal of a matrix, or the matrix that has a vector there."""
    v = asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag: needs a vector or a matrix, not shape {v.shape}")
    matrix = zeros((v.size + abs(k),) * 2, v.dtype, device=v.device)
    fill_diagonal(matrix[max(-k, 0) :, max(k, 0) :], v)
    return matrix


def fill_diagonal(a: CLArray, val: Any) -> None:
    """Write `val`, repeated as often as needed, where all the indices of `a` are equal."""
    require_destination("fill_diagonal", a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: needs a matrix, or more axes of one length, not shape {a.shape}")
    line, values = a._view(a._layout.viewed([min(a.shape)], [sum(a._layout.strides)])), asarray(val, device=a.device)
    if values.size:
        line[...] = tile(reshape(values, -1), -(-line.size // values.size))[: line.size]


def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False, *, device: DeviceLike | None = None
) -> Any:
    """For each axis of a grid, every element's index along it."""
    ranges = [arange(size, dtype=dtype, device=device) for size in as_shape(dimensions)]
    grids = meshgrid(*ranges, copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids) if grids else empty(0, dtype, device=device)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[CLArray, ...]:
    """The rows and columns on and below the `k`-th diagonal of an n × m matrix."""
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[CLArray, ...]:
    """The rows and columns on and above the `k`-th diagonal of an n × m matrix."""
    return nonzero(~tri(n, m, k - 1, bool))


def unravel_index(indices: Any, shape: ShapeLike, order: str = "C") -> tuple[CLArray, ...]:
    """The coordinates of flat positions in an array of `shape`."""
    rest, step = asarray(indices).astype(int, casting="same_kind"), -1 if as_order(order, "C", "CF") == "C" else 1
    coordinates = []
    for size in as_shape(shape)[::step]:
        rest, coordinate = divmod(rest, size)
        coordinates.append(coordinate)
    refuse_if(rest.any(), f"unravel_index: an index is out of bounds for shape {shape}")
    return tuple(coordinates[::step])


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> CLArray:
    """`base` to the power of evenly spaced exponents."""
    if np.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
        base = expand_dims(base, axis)
    values = power(base, linspace(start, stop, num, endpoint, axis=axis))
    return values if dtype is None else values.astype(dtype, copy=False)


def sliding_window_view(
    x: Any, window_shape: ShapeLike, axis: ShapeLike | None = None, *, writeable: bool = False
) -> CLArray:
    """A read-only view of every window of `x`, whose axes come last."""
    x = asarray(x)
    if writeable:
        raise ValueError("sliding_window_view: windows that overlap cannot be written to in parallel; write into x")
    windows = stride_tricks.sliding_window_view(x._layout.phantom(), window_shape, axis)  # type: ignore[arg-type]
    return x._view(strided(x.dtype, windows.shape, tuple(step // x.itemsize for step in windows.strides), False))
