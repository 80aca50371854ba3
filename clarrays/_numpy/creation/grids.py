"""Diagonals, triangles, grids of indices, and windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import Shape, ShapeLike, as_order, as_shape
from clarrays._core.views import layout_of, read_only_view, with_layout
from clarrays._numpy.arguments import device_of, require_destination
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange, empty, ones, zeros
from clarrays._numpy.creation.ranges import meshgrid
from clarrays._numpy.indexing.functions import diagonal
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import reshape
from clarrays._numpy.manipulation.tiling import tile
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import nonzero, where
from clarrays._numpy.ufuncs.logic import less_equal
from clarrays._runtime.selection import DeviceLike


def diag(v: Any, k: int = 0) -> CLArray:
    """The `k`-th diagonal of a matrix, or for a vector, a square matrix with that vector on its `k`-th diagonal."""
    v = asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag: needs a vector or a matrix, not shape {v.shape}")
    matrix = zeros((v.size + abs(k),) * 2, v.dtype, device=v.device)
    fill_diagonal(matrix[max(-k, 0) :, max(k, 0) :], v)
    return matrix


def diagflat(v: Any, k: int = 0) -> CLArray:
    """A square matrix with the elements of `v` on its `k`-th diagonal."""
    return diag(reshape(v, -1), k)


def fill_diagonal(a: CLArray, val: Any) -> None:
    """Write `val`, repeated as often as needed, to the main diagonal of `a`. NumPy's `wrap` is not supported."""
    require_destination("fill_diagonal", a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: needs a matrix, or more axes of one length, not shape {a.shape}")
    line, values = (
        with_layout(a, layout_of(a).viewed([min(a.shape)], [sum(layout_of(a).strides)])),
        asarray(val, device=a.device),
    )
    if values.size:
        line[...] = tile(reshape(values, -1), -(-line.size // values.size))[: line.size]


def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False, *, device: DeviceLike | None = None
) -> Any:
    """The coordinates of a grid of shape `dimensions`: `result[k]` holds each element's index along axis `k`."""
    ranges = [arange(size, dtype=dtype, device=device) for size in as_shape(dimensions)]
    grids = meshgrid(*ranges, copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids) if grids else empty(0, dtype, device=device)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[CLArray, ...]:
    """The row and column indices of the elements on and below the `k`-th diagonal of an n × m matrix."""
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[CLArray, ...]:
    """The row and column indices of the elements on and above the `k`-th diagonal of an n × m matrix."""
    return nonzero(~tri(n, m, k - 1, bool))


def _matrix_shape(name: str, arr: Any) -> Shape:
    if len(shape := np.shape(arr)) != 2:
        raise ValueError(f"{name}: needs a matrix, not shape {shape}")
    return shape


def tril_indices_from(arr: Any, k: int = 0) -> tuple[CLArray, ...]:
    """`tril_indices` for the shape of the matrix `arr`."""
    rows, columns = _matrix_shape("tril_indices_from", arr)
    return nonzero(tri(rows, columns, k, bool, device=device_of([arr])))


def triu_indices_from(arr: Any, k: int = 0) -> tuple[CLArray, ...]:
    """`triu_indices` for the shape of the matrix `arr`."""
    rows, columns = _matrix_shape("triu_indices_from", arr)
    return nonzero(~tri(rows, columns, k - 1, bool, device=device_of([arr])))


def mask_indices(n: int, mask_func: Callable[[CLArray, Any], Any], k: Any = 0) -> tuple[CLArray, ...]:
    """The row and column indices of the elements of an n × n matrix that `mask_func(matrix, k)` keeps."""
    return nonzero(mask_func(ones((n, n), int), k))


def diag_indices(n: int, ndim: int = 2, *, device: DeviceLike | None = None) -> tuple[CLArray, ...]:
    """The indices of the main diagonal of an array with `ndim` axes of length `n`."""
    return (arange(n, device=device),) * ndim


def diag_indices_from(arr: Any) -> tuple[CLArray, ...]:
    """The indices of the main diagonal of `arr`."""
    if len(shape := np.shape(arr)) < 2 or len(set(shape)) > 1:
        raise ValueError(f"diag_indices_from: needs two axes or more, all of one length, not shape {shape}")
    return diag_indices(shape[0], len(shape), device=device_of([arr]))


def ravel_multi_index(multi_index: Any, dims: ShapeLike, mode: Any = "raise", order: str = "C") -> CLArray:
    """The flat positions of coordinates in an array of shape `dims`.

    A coordinate out of range is a `ValueError`, unless `mode`, which may differ by axis, is "wrap" or "clip".
    """
    coordinates, shape = as_arrays(list(multi_index)), as_shape(dims)
    modes = [mode] * len(shape) if isinstance(mode, str) else list(mode)
    if not len(coordinates) == len(modes) == len(shape) or not set(modes) <= {"raise", "wrap", "clip"}:
        raise ValueError(
            f"ravel_multi_index: each axis of {shape} needs a coordinate, and the mode 'raise', 'wrap' or 'clip', "
            f"but there are {len(coordinates)} coordinates, and the mode is {mode!r}"
        )
    if math.prod(shape) >= 2**63 or (0 in shape and all(x.size for x in coordinates)):
        raise ValueError(f"ravel_multi_index: an array of shape {shape} is too big, or has no positions")
    flat, step = zeros((), int, device=device_of(coordinates)), 1 if as_order(order, "C", "CF") == "C" else -1
    is_outside: Any = False
    for given, size, rule in list(zip(coordinates, shape, modes, strict=True))[::step]:
        coordinate = given.astype(int, casting="same_kind", copy=False)
        if rule == "raise":
            is_outside |= ((coordinate < 0) | (coordinate >= size)).any()
        else:
            coordinate = coordinate % size if rule == "wrap" else coordinate.clip(0, size - 1)
        flat = flat * size + coordinate
    refuse_if(is_outside, f"ravel_multi_index: a coordinate is out of bounds for shape {shape}")
    return flat


def unravel_index(indices: Any, shape: ShapeLike, order: str = "C") -> tuple[CLArray, ...]:
    """The coordinates of flat positions in an array of `shape`."""
    rest, step = asarray(indices).astype(int, casting="same_kind"), -1 if as_order(order, "C", "CF") == "C" else 1
    coordinates = []
    for size in as_shape(shape)[::step]:
        rest, coordinate = divmod(rest, size)
        coordinates.append(coordinate)
    refuse_if(rest.any(), f"unravel_index: an index is out of bounds for shape {shape}")
    return tuple(coordinates[::step])


def sliding_window_view(
    x: Any, window_shape: ShapeLike, axis: ShapeLike | None = None, *, writeable: bool = False
) -> CLArray:
    """A read-only view of every window of `window_shape` in `x`. The axes within a window come last.

    Unlike in NumPy, `writeable=True` is a `ValueError`.
    """
    x = asarray(x)
    if writeable:
        raise ValueError("sliding_window_view: windows that overlap cannot be written to in parallel; write into x")
    windows = stride_tricks.sliding_window_view(layout_of(x).phantom(), window_shape, axis)  # type: ignore[arg-type]
    return read_only_view(x, windows.shape, (step // x.itemsize for step in windows.strides))


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> CLArray:
    """An N × M matrix with ones on and below its `k`-th diagonal."""
    matrix = empty((N, N if M is None else M), dtype, device=device)
    rows, columns = (arange(size, device=matrix.device) for size in matrix.shape)
    return less_equal(columns, rows[:, None] + k, out=matrix)


def _triangle(x: Any, k: int) -> tuple[CLArray, CLArray, Any]:
    matrices = asarray(x)
    if not matrices.ndim:
        raise TypeError("a 0-dimensional array has no triangle; reshape it to a matrix")
    lower = tri(matrices.shape[-2:][0], matrices.shape[-1], k, bool, device=matrices.device)
    return lower, matrices, matrices.dtype.type(0)


def tril(m: Any, k: int = 0) -> CLArray:
    """`m` with zeros above the `k`-th diagonal of its last two axes."""
    return where(*_triangle(m, k))


def triu(m: Any, k: int = 0) -> CLArray:
    """`m` with zeros below the `k`-th diagonal of its last two axes."""
    lower, matrices, zero = _triangle(m, k - 1)
    return where(lower, zero, matrices)
