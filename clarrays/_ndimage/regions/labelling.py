"""Numbering an image's regions, and finding where each number is."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from ml_dtypes import finfo

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, INT32, INT64, UINT64, DType, is_complex, is_exact, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.views import as_scalar, has_values
from clarrays._ndimage.arguments import output_dtype, written_to
from clarrays._ndimage.regions.label_op import Label
from clarrays._ndimage.regions.structures import as_flags, as_structure, is_symmetric
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full, ones
from clarrays._numpy.ordering.searching import flatnonzero
from clarrays._numpy.ordering.sorting import argsort
from clarrays._numpy.statistics.reductions import MAX, MIN
from clarrays._primitives.indexing.op import accumulate, gather


def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    """Number the connected regions of non-zero elements from 1, in the order of their first elements.

    Returns the labels and their count, or only the count if `output` is an array. Under `jit` and `vmap` the count is a
    0-d array.
    """
    flags = as_flags("label", input)
    structure = as_structure(structure, flags.ndim)
    if structure.ndim != flags.ndim:
        raise RuntimeError(f"label: structure and input must have equal rank, not {structure.ndim} and {flags.ndim}")
    if set(structure.shape) - {3}:
        raise ValueError(f"label: structure dimensions must be equal to 3, not {structure.shape}")
    if not is_symmetric(structure):
        raise ValueError("label: the structure must be symmetric about its centre")
    if isinstance(output, CLArray) and output.shape != flags.shape:
        raise ValueError(f"label: output shape not correct: it is {output.shape}, and the input's is {flags.shape}")
    dtype = output_dtype("label", output, flags, flags.shape, default=INT32)
    if flags.ndim and flags.size:
        labels, count = Label.of(structure)(flags)
    else:
        labels, count = flags.astype(INT32), flags.sum()
    if (most := _largest_label(dtype)) < flags.size:
        refuse_if(count > most, f"label: insufficient bit-depth in requested output type {dtype}", RuntimeError)
    total = int(count) if has_values(count) else as_scalar(count)
    labels = written_to("label", output, labels.astype(dtype, copy=False))
    return total if isinstance(output, CLArray) else (labels, total)


def _largest_label(dtype: DType) -> int:
    """Up to which the dtype holds every whole number."""
    if is_exact(dtype):
        return 1 if dtype == BOOL else int(np.iinfo(dtype).max)
    return 2 << int(finfo(dtype).nmant)


def find_objects(input: Any, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """For each label from 1 to `max_label` or the largest, the slices of the box around it, or None if it is absent."""
    labels = asarray(input)
    if is_complex(labels.dtype):
        raise TypeError("find_objects: Complex type not supported")
    count = max(operator.index(labels.max().item() if max_label < 1 else max_label), 0)
    if not labels.ndim:
        own = int(labels)
        return [() if own == number + 1 else None for number in range(count)]
    if not labels.size or not count:
        return [None] * count
    labels = labels if is_integer(labels.dtype) and labels.dtype != UINT64 else labels.astype(INT64)
    # Only the two ends of a run along a row can lie on its box.
    is_end = labels > 0
    differs = labels[..., 1:] != labels[..., :-1]
    is_end[..., 1:-1] &= differs[..., 1:] | differs[..., :-1]
    positions = flatnonzero(is_end)
    owners, places = gather(labels.ravel()[None], [positions]), unravelled(positions, labels.shape)
    dtype = INT32 if max(labels.shape) < 2**31 else INT64
    boxes = full((2, labels.ndim, count + 1), -1, dtype, device=labels.device)
    boxes[0] = max(labels.shape)
    for axis, place in enumerate(places):
        for side, reduction in enumerate([MIN, MAX]):
            accumulate(reduction, boxes[side, axis][None], [owners], place.astype(dtype))
    starts, lasts = boxes.get()[..., 1:]
    slices = [map(slice, *ends) for ends in zip(starts.tolist(), (lasts + 1).tolist(), strict=True)]
    return [box if box[0].stop else None for box in zip(*slices, strict=True)]


def value_indices(arr: Any, *, ignore_value: Any = None) -> dict[Any, tuple[CLArray, ...]]:
    """For each distinct value of an integer array, in rising order, what `nonzero(arr == value)` gives."""
    arr = asarray(arr)
    if not is_integer(arr.dtype):
        raise ValueError(f"value_indices: Parameter 'arr' must be an integer array, not {arr.dtype}")
    values = arr.ravel()
    if ignore_value is None:
        positions = argsort(values)
    else:
        kept = flatnonzero(values != arr.dtype.type(ignore_value))
        positions = kept[argsort(values[kept])]
    if not positions.size:
        return {}
    values = values[positions]
    is_first = ones(values.shape, BOOL, device=arr.device)
    is_first[1:] = values[1:] != values[:-1]
    bounds = [*flatnonzero(is_first).tolist(), values.size]
    places = unravelled(positions, arr.shape)
    return {
        value: tuple(place[start:end] for place in places)
        for value, start, end in zip(values[is_first].get(), bounds, bounds[1:], strict=False)
    }


def unravelled(positions: CLArray, shape: tuple[int, ...]) -> list[CLArray]:
    """The coordinates of positions that are known to lie in the flattened array."""
    places = []
    for length in shape[:0:-1]:
        positions, place = divmod(positions, length)
        places.append(place)
    return [positions, *places[::-1]][: len(shape)]
