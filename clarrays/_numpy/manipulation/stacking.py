"""NumPy's shorthands for joining, splitting and turning arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL
from clarrays._numpy.arguments import as_axes, device_of
from clarrays._numpy.creation.conversion import array, asarray
from clarrays._numpy.creation.filled import ones
from clarrays._numpy.indexing.functions import compress
from clarrays._numpy.manipulation.joining import concatenate, flip, split
from clarrays._numpy.manipulation.shapes import moveaxis, reshape, swapaxes
from clarrays._numpy.operands import as_arrays

# `_WIDENED[rank][x.ndim]` is the subscript that gives `x` that many axes.
_WIDENED: dict[int, list[Any]] = {
    1: [(None,)],
    2: [(None, None), (None,)],
    3: [(None, None, None), (None, ..., None), (..., None)],
}


def _at_least(rank: int, arrays: Iterable[Any]) -> list[CLArray]:
    return [x if x.ndim >= rank else x[_WIDENED[rank][x.ndim]] for x in as_arrays(list(arrays))]


def _one_or_all(arrays: list[CLArray]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: Any) -> Any:
    """Each array as a view with at least one axis."""
    return _one_or_all(_at_least(1, arys))


def atleast_2d(*arys: Any) -> Any:
    """Each array as a view with at least two axes; a vector becomes a row."""
    return _one_or_all(_at_least(2, arys))


def atleast_3d(*arys: Any) -> Any:
    """Each array as a view with at least three axes; a matrix gains a last axis of length one."""
    return _one_or_all(_at_least(3, arys))


def hstack(tup: Iterable[Any], **options: Any) -> CLArray:
    """The arrays joined along their second axis, or vectors end to end."""
    parts = _at_least(1, tup)
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), **options)


def vstack(tup: Iterable[Any], **options: Any) -> CLArray:
    """The arrays joined along their first axis, with vectors as rows."""
    return concatenate(_at_least(2, tup), 0, **options)


def dstack(tup: Iterable[Any]) -> CLArray:
    """The arrays joined along a third axis."""
    return concatenate(_at_least(3, tup), 2)


def column_stack(tup: Iterable[Any]) -> CLArray:
    """The arrays joined along their second axis, with vectors as columns."""
    return concatenate([x if x.ndim > 1 else reshape(x, (-1, 1)) for x in as_arrays(list(tup))], 1)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[CLArray, ...]:
    """Views of the slices along `axis`, or the elements of a vector."""
    return tuple(moveaxis(x, axis, 0))


def hsplit(ary: Any, indices_or_sections: Any) -> list[CLArray]:
    """Views of `ary` cut along its second axis (a vector's only one), at the given indices or into equal sections."""
    return split(ary := asarray(ary), indices_or_sections, int(ary.ndim > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[CLArray]:
    """Views of `ary` cut along its first axis, at the given indices or into equal sections. It needs two axes."""
    if (ary := asarray(ary)).ndim < 2:
        raise ValueError(f"vsplit: needs at least 2 axes, not {ary.ndim}")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[CLArray]:
    """Views of `ary` cut along its third axis, at the given indices or into equal sections."""
    if (ary := asarray(ary)).ndim < 3:
        raise ValueError(f"dsplit: needs at least 3 axes, not {ary.ndim}")
    return split(ary, indices_or_sections, 2)


def block(arrays: Any) -> CLArray:
    """One array from nested lists of blocks. The innermost lists are joined along the last axis, and so on outwards."""
    (depth, rank), device = _nesting(arrays), device_of([arrays])

    def joined(item: Any, levels: int) -> CLArray:
        if levels:
            return concatenate([joined(part, levels - 1) for part in item], -levels)
        return array(item, copy=None if depth else True, ndmin=max(depth, rank), device=device)

    return joined(arrays, depth)


def _nesting(item: Any) -> tuple[int, int]:
    """How deep the lists go, and the most axes that a block has."""
    if isinstance(item, tuple):
        raise TypeError("block: only lists can arrange blocks, not tuples")
    if not isinstance(item, list):
        return 0, np.ndim(item)
    if not item:
        raise ValueError("block: a list of blocks must not be empty")
    depths, ranks = zip(*map(_nesting, item), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"block: all blocks must be nested equally deep, but one list has items of depths {depths}")
    return depths[0] + 1, max(ranks)


def append(arr: Any, values: Any, axis: int | None = None) -> CLArray:
    """`arr` and `values` joined along `axis`, or flattened and joined."""
    return concatenate([arr, values], axis)


def delete(arr: Any, obj: Any, axis: int | None = None) -> CLArray:
    """A copy of `arr` without the slices along `axis` that `obj` selects. With no axis, `arr` is flattened first."""
    arr = reshape(arr, -1) if axis is None else asarray(arr)
    kept = ones(arr.shape[normalize_axis_index(axis or 0, arr.ndim)], BOOL, device=arr.device)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return compress(kept, arr, axis)


def flipud(m: Any) -> CLArray:
    """A view of `m` reversed along its first axis."""
    return flip(m, 0)


def fliplr(m: Any) -> CLArray:
    """A view of `m` reversed along its second axis."""
    return flip(m, 1)


def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> CLArray:
    """A view of `m` rotated by 90 degrees `k` times, from the first of `axes` towards the second."""
    turned = asarray(m)[...]
    first, second = as_axes(axes, turned.ndim)
    for _ in range(k % 4):
        turned = swapaxes(flip(turned, second), first, second)
    return turned
