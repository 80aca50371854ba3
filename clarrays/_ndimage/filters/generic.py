"""Filters that apply a user's function, which is compiled, to each window."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._codegen import walk
from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import FLOAT32, FLOAT64, computed_as, inferred, is_complex
from clarrays._core.stack import innermost_scope
from clarrays._ndimage.arguments import chosen_axes, output_dtype, written_to
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.windows import (
    Shifts,
    as_footprint,
    as_result,
    centre_of,
    margins_of,
    on_host,
    real_image,
    shifts_of,
)
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange, empty, zeros
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.indexing.functions import take
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import checkpoint
from clarrays._transforms.jit.jitted import jit

_LEAST_CHUNK = 1 << 22  # elements of windows, below which launches would cost more than the memory is worth


def generic_filter(
    input: Any,
    function: Callable[..., Any],
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
) -> CLArray:
    """`function(values, ...)` for the vector of values in each window.

    The function is array code that gives one number. It is compiled by `vmap` and `jit`, and not called for each
    element. The values are float32 if the image and the result are no wider, and else the device's default float.
    """
    name, x = "generic_filter", real_image("generic_filter", input)
    axes, dtype = chosen_axes(name, axes, x.ndim), output_dtype(name, output, x, x.shape)
    shifts = shifts_of(name, as_footprint(name, size, footprint, axes), origin, axes, x.ndim)
    boundary = Boundary.of(name, mode, cval)
    _require_function(name, function)

    def of_window(values: CLArray) -> CLArray:
        returned = function(values, *extra_arguments, **(extra_keywords or {}))
        if (
            returned is None
            or (result := asarray(returned, device=values.device)).size != 1
            or is_complex(result.dtype)
        ):
            raise TypeError(f"{name}: the function must return one real number for a window")
        return as_result(result.reshape(()), dtype)

    if not x.size:
        return written_to(name, output, x.astype(dtype))
    return written_to(name, output, over_windows(vmap(of_window, 1), _as_floats(x, dtype), shifts, boundary))


def generic_filter1d(
    input: Any,
    function: Callable[..., Any],
    filter_size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
) -> CLArray:
    """`function(line, result, ...)` for each line along `axis`, which has been extended by `filter_size - 1` values.

    The function is array code that writes to `result`. It runs once, under `vmap`.
    """
    name, x = "generic_filter1d", real_image("generic_filter1d", input)
    axis, dtype = normalize_axis_index(axis, x.ndim), output_dtype(name, output, x, x.shape)
    if operator.index(filter_size) < 1:
        raise RuntimeError(f"{name}: invalid filter size {filter_size}")
    centre, boundary = centre_of(name, filter_size, origin), Boundary.of(name, mode, cval)
    _require_function(name, function)

    def of_line(line: CLArray) -> CLArray:
        result = zeros(x.shape[axis], line.dtype, device=line.device)
        function(line, result, *extra_arguments, **(extra_keywords or {}))
        return result

    if not x.size:
        return written_to(name, output, empty(x.shape, dtype, device=x.device))
    lines = moveaxis(_as_floats(x, dtype), axis, -1)
    # The function may write to its line, so that must be a copy even if there is nothing to add.
    extended = boundary.extend(lines.reshape(-1, x.shape[axis]), [(0, 0), (centre, filter_size - 1 - centre)])
    results = vmap(of_line)(extended if filter_size > 1 else extended.copy())
    return written_to(name, output, as_result(moveaxis(results.reshape(lines.shape), -1, axis), dtype))


def vectorized_filter(
    input: Any,
    function: Callable[..., Any],
    *,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = None,
    origin: Any = None,
    axes: Any = None,
    batch_memory: float = 2**30,
) -> CLArray:
    """`function(windows, axis=...)`, which reduces the last axes of an array of many windows, as `ca.median` does.

    It gets the image's own dtype, and at most `batch_memory` bytes at once. The mode "valid" leaves out the margins.
    """
    name, x = "vectorized_filter", asarray(input)
    if not callable(function):
        raise ValueError(f"{name}: `function` must be a callable.")
    if (size is None) == (footprint is None):
        raise ValueError(f"{name}: Either `size` or `footprint` must be provided, and not both.")
    axes = chosen_axes(name, axes, x.ndim)
    footprint = None if footprint is None else on_host(footprint, bool)
    sizes = _integers(name, "size", size if footprint is None else footprint.shape, len(axes))
    origins = _integers(name, "origin", 0 if origin is None else origin, len(axes))
    if min(sizes, default=1) < 1:
        raise ValueError(f"{name}: All elements of `size` must be positive integers.")
    if mode == "valid" and any(origins):
        raise ValueError(f"{name}: `mode='valid'` is incompatible with use of `origin`.")
    if cval is not None and mode not in ("constant", "grid-constant"):
        raise ValueError(f"{name}: Use of `cval` is compatible only with `mode='constant'`.")
    if not isinstance(batch_memory, numbers.Real) or not float(batch_memory) > 0:
        raise ValueError(f"{name}: `batch_memory` must be positive number.")
    try:
        boundary = None if mode == "valid" else Boundary.of(name, mode, 0 if cval is None else cval)
    except RuntimeError as error:  # SciPy has another class of error here than in its other filters
        raise ValueError(str(error)) from None
    if not x.size:
        return x.copy()

    last = tuple(range(-len(axes), 0))
    extended = moveaxis(x, axes, last)
    if boundary:
        centres = [centre_of(name, *each) for each in zip(sizes, origins, strict=True)]
        margins = [(centre, size - 1 - centre) for size, centre in zip(sizes, centres, strict=True)]
        extended = boundary.extend(extended, [(0, 0)] * (x.ndim - len(axes)) + margins)
    windows = sliding_window_view(extended, sizes, last)

    def reduced(part: CLArray) -> CLArray:
        if footprint is None:
            return asarray(function(part, axis=last))
        return asarray(function(part[(..., *np.nonzero(footprint))] if axes else part[..., footprint], axis=-1))

    if axes:
        row = windows.size // len(windows)
        if batch_memory < row * x.itemsize:
            raise ValueError(f"{name}: `batch_memory` is insufficient for minimum chunk size.")
        rows = max(int(min(batch_memory / x.itemsize, max(x.size, _LEAST_CHUNK))) // row, 1)
        result = concatenate([reduced(windows[start : start + rows]) for start in range(0, len(windows), rows)])
    else:
        result = reduced(windows)
    result = moveaxis(result, last, axes)
    dtype = output_dtype(name, output, result, result.shape)
    return written_to(name, output, result.astype(dtype, copy=False))


def _integers(name: str, what: str, given: Any, count: int) -> list[int]:
    values = list(given) if np.iterable(given) else [given] * count
    if not all(isinstance(value, numbers.Integral) for value in values):
        raise ValueError(f"{name}: All elements of `{what}` must be integers.")
    if len(values) != count:
        raise ValueError(f"{name}: `{what}` must have one integer for each of the {count} `axes`, not {len(values)}.")
    return [int(value) for value in values]


def over_windows(function: Callable[[CLArray], CLArray], x: CLArray, shifts: Shifts, boundary: Boundary) -> CLArray:
    """`function` makes a number of each column of a matrix of windows.

    It gets a chunk of them at a time, which bounds the memory if it cannot be fused with the gathering of them.
    """
    margins = margins_of(shifts)
    extended = boundary.extend(x, margins)
    index = walk.index_dtype(extended.size >= walk.NARROW_LIMIT)
    strides = np.array([math.prod(extended.shape[axis + 1 :]) for axis in range(x.ndim)], index)
    distances = asarray(shifts @ strides, index, device=x.device)
    inside = (slice(before, before + size) for (before, _), size in zip(margins, x.shape, strict=True))
    centres = arange(extended.size, dtype=index, device=x.device).reshape(extended.shape)[(*inside, ...)].reshape(-1)

    @jit
    def of_chunk(values: CLArray, distances: CLArray, centres: CLArray) -> CLArray:
        return function(take(values, distances[:, None] + centres, mode="clip"))

    # The chunks are of one length, so that they share their kernels. The last may overlap the one before.
    batches: Any = scope.batches if (scope := innermost_scope()) else ()
    examples = math.prod(batch.size for batch in batches) or 1
    chunks = walk.ceil_div(x.size * len(shifts), max(x.size, _LEAST_CHUNK // examples)) or 1
    # A gradient would otherwise keep the windows of all the chunks.
    compute = checkpoint(of_chunk) if chunks > 1 and is_differentiated(x) else of_chunk
    length, values, results = walk.ceil_div(x.size, chunks), extended.reshape(-1), []
    for start in range(0, x.size, length):
        first = min(start, x.size - length)
        results.append(compute(values, distances, centres[first : first + length])[start - first :])
    return concatenate(results).reshape(x.shape)


def _require_function(name: str, function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{name}: needs a Python function of array code, not {type(function).__name__}")


def _as_floats(x: CLArray, dtype: Any) -> CLArray:
    is_single = computed_as(x.dtype) == computed_as(dtype) == FLOAT32
    return x.astype(FLOAT32 if is_single else inferred(FLOAT64, x.device), copy=False)
