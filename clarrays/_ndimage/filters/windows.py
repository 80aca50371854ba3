"""Windows, as lists of taps, and the call of the primitive for one."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from clarrays._core.array import CLArray, upload
from clarrays._core.dtypes import BOOL, FLOAT32, INT32, INT64, UINT64, DType, is_complex, is_exact, is_real_float
from clarrays._core.layout import Shape
from clarrays._core.stack import open_transforms
from clarrays._ndimage.arguments import per_axis
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.op import Combines, Filter
from clarrays._ndimage.float64 import is_emulated, stored_as
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.ordering.searching import where
from clarrays._runtime.device import Device

# A row for each tap, with its distance from the centre along each axis of the image.
Shifts: TypeAlias = np.ndarray

# That one work-item may take, so that no launch holds a card for long.
MOST_TAPS = 1 << 13  # with 2¹⁵, a box's sums come out wrong on Mesa's software device
_SHORT_ROW = 16
_LARGEST_KEPT_TABLE = 1 << 16  # bytes


def real_image(name: str, input: Any) -> CLArray:
    image = asarray(input)
    if is_complex(image.dtype):
        raise TypeError(f"{name}: Complex type not supported")
    return image


def on_host(given: Any, dtype: Any) -> np.ndarray:
    return np.asarray(given.get() if isinstance(given, CLArray) else given, dtype)


def warn_of_unused_size(size: Any, footprint: Any) -> None:
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=4)


def as_footprint(name: str, size: Any, footprint: Any, axes: Shape) -> np.ndarray:
    warn_of_unused_size(size, footprint)
    if footprint is not None:
        return on_host(footprint, bool)
    if size is None:
        raise RuntimeError(f"{name}: no footprint or filter size provided")
    return np.ones(per_axis(name, "size", size, len(axes)), bool)


def centre_of(name: str, size: int, origin: Any, *, mirrored: bool = False) -> int:
    """The place in a window that lies over the result's element. It moves with a window that has been `mirrored`."""
    centre = size // 2 + operator.index(origin)
    if not 0 <= centre < size:
        raise ValueError(f"{name}: invalid origin {origin}; it must be from {-(size // 2)} to {(size - 1) // 2}")
    return size - 1 - centre if mirrored else centre


def shifts_of(
    name: str,
    footprint: np.ndarray,
    origin: Any,
    axes: Shape,
    ndim: int,
    *,
    mirrored: bool = False,
    what: str = "footprint",
) -> Shifts:
    """As in SciPy, the footprint's axes are the image's in ascending order, whatever the order of `axes`."""
    origins = per_axis(name, "origin", origin, len(axes))
    if footprint.ndim != len(axes) or not footprint.size:
        filled = np.count_nonzero(footprint.shape)
        raise RuntimeError(f"{name}: {what}.ndim ({filled}) must match len(axes) ({len(axes)}), with no empty axis")
    if len(axes) < ndim:
        origins = [origins[k] for k in np.argsort(axes)]
    centre = [centre_of(name, *each, mirrored=mirrored) for each in zip(footprint.shape, origins, strict=True)]
    shifts = np.zeros((np.count_nonzero(footprint), ndim), INT32)
    shifts[:, sorted(axes)] = np.argwhere(footprint) - centre
    return shifts


def shifts_along(axis: int, ndim: int, distances: Any) -> Shifts:
    shifts = np.zeros((len(distances), ndim), INT32)
    shifts[:, axis] = distances
    return shifts


def margins_of(shifts: Shifts) -> list[tuple[int, int]]:
    return list(zip((-shifts.min(0, initial=0)).tolist(), shifts.max(0, initial=0).tolist(), strict=True))


def parts_of(shifts: Shifts) -> Sequence[slice]:
    return [slice(start, start + MOST_TAPS) for start in range(0, len(shifts), MOST_TAPS)]


def filtered(
    name: str,
    combines: Combines,
    x: CLArray,
    shifts: Shifts,
    boundary: Boundary,
    term: DType,
    dtype: DType,
    weights: Any = None,
    *,
    is_box: bool = False,
    earlier: CLArray | None = None,
    **options: Any,
) -> CLArray:
    """One launch, for at least one tap and at most `MOST_TAPS`. A box's taps are a run along one axis.

    `earlier` and the `options` are `Filter`'s."""
    if not x.size:
        return empty(x.shape, stored_as(dtype, x.device), device=x.device)
    if not x.ndim:
        shifts = np.zeros((len(shifts), 1), INT32)
        options["earlier"] = None if earlier is None else earlier[None]
        return filtered(name, combines, x[None], shifts, boundary, term, dtype, weights, **options).reshape(())
    margins = margins_of(shifts)
    spanned = [axis for axis, margin in enumerate(margins) if any(margin)] or [0]
    own = slice(spanned[0], spanned[-1] + 1)
    if x.device._capabilities.is_serial and math.prod(x.shape[own.stop - 1 :]) < _SHORT_ROW <= max(x.shape):
        # Rows as short as a pixel's colours would leave a CPU's vectors empty, so the longest axis goes last.
        order = sorted(range(x.ndim), key=lambda axis: axis == np.argmax(x.shape))
        moved = x.transpose(order), shifts[:, order]
        options["earlier"] = None if earlier is None else earlier.transpose(order)
        result = filtered(name, combines, *moved, boundary, term, dtype, weights, is_box=is_box, **options)
        return result.transpose(np.argsort(order).tolist()).copy("C")
    if is_box:
        options["box_start"] = int(shifts[0, own.start])
    tables = [_table(x.device, shifts[:, own], INT32)]
    if isinstance(weights, CLArray):
        own_dtype = INT64 if is_exact(weights.dtype) else FLOAT32
        tables.append(weights.astype(own_dtype if is_emulated(term, x.device) else term, copy=False))
    elif weights is not None:
        tables.append(_table(x.device, weights, term))
    if earlier is not None:
        tables.append(earlier)
    return Filter(name, combines, tuple(margins[own]), x.ndim - own.stop, boundary, term, dtype, **options)(x, *tables)


def _table(device: Device, values: np.ndarray, dtype: DType) -> CLArray:
    values = np.ascontiguousarray(values, dtype).view(stored_as(dtype, device))
    if open_transforms or values.nbytes > _LARGEST_KEPT_TABLE:  # a trace keeps its own
        return upload(device, values, values.dtype)
    return _kept_table(device, values.tobytes(), values.shape, values.dtype)


@lru_cache(maxsize=128)
def _kept_table(device: Device, data: bytes, shape: Shape, dtype: DType) -> CLArray:
    return upload(device, np.frombuffer(data, dtype).reshape(shape), dtype)


def as_result(x: CLArray, dtype: DType) -> CLArray:
    """`x` cast as the kernels cast a result: an integer is truncated, and wraps if it does not fit."""
    if x.dtype == dtype:
        return x
    if is_real_float(x.dtype) and is_exact(dtype):
        if dtype == UINT64:
            return where(x < 0, x.astype(INT64).astype(dtype), x.astype(dtype))
        x = x.astype(INT64)
    return (x.astype(np.uint8) if dtype == BOOL else x).astype(dtype, copy=False)
