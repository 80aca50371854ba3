"""Sorting, selecting and searching. Every sort is stable, and puts NaN last."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.bind import bind, bind_all
from clarrays._core.dtypes import INT64, is_boolean, is_complex, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.views import as_scalar, has_values
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty, zeros
from clarrays._numpy.data_types import result_type
from clarrays._numpy.indexing.functions import along_lines, take
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import moveaxis, reshape
from clarrays._numpy.operands import as_arrays, on_its_side
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._primitives.map.op import where
from clarrays._primitives.sort.op import Search, Sort, in_c_order, is_short
from clarrays._primitives.sort.radix_select import ELEMENTS_WORTH_A_RANK, MOST_RANKS
from clarrays._primitives.sort.selection import Largest, Partition, Select


def _lines(name: str, a: Any, axis: int | None, kind: str | None, order: Any) -> tuple[CLArray, int]:
    """`a` with the axis to sort moved to the end, and that axis's original position."""
    if kind is not None and str(kind)[:1].lower() not in "qhms":
        raise ValueError(f"{name}: kind must be 'quicksort', 'heapsort', 'mergesort' or 'stable', not {kind!r}")
    if order is not None:
        raise ValueError(f"{name}: `order` names fields, which these arrays do not have")
    a = reshape(a, -1) if axis is None else asarray(a)
    axis = normalize_axis_index(axis or 0, a.ndim)
    return moveaxis(a, axis, -1), axis


def _order(lines: CLArray, descending: bool = False) -> CLArray:
    if not lines.size:
        return empty(lines.shape, INT64, device=lines.device)
    if not is_complex(lines.dtype):
        return bind(Sort(True, descending), (in_c_order(lines),))
    signed = -lines if descending else lines
    return lexsort([signed.imag, signed.real, 2 * isnan(lines.real).astype("uint8") + isnan(lines.imag)])


def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> CLArray:
    """A copy of `a` sorted along `axis`, or flattened and sorted if that is None. NaN comes last.

    Unlike in NumPy, the sort is always stable, whatever `kind` and `stable` say.
    """
    lines, axis = _lines("sort", a, axis, kind, order)
    if is_complex(lines.dtype) or not lines.size:
        return moveaxis(_by_order(lines, descending), -1, axis)
    return moveaxis(bind(Sort(False, bool(descending), _by_order), (in_c_order(lines),)), -1, axis)


def sort_complex(a: Any) -> CLArray:
    """`a` as complex numbers, sorted along its last axis by their real parts and then their imaginary parts."""
    ordered = sort(a)
    if is_complex(ordered.dtype):
        return ordered
    return ordered.astype(np.complex64 if is_integer(ordered.dtype) and ordered.itemsize <= 2 else complex)


def _by_order(lines: CLArray, descending: bool) -> CLArray:
    return along_lines(lines, _order(lines, descending))


def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> CLArray:
    """The indices that would sort `a` along `axis`. Unlike in NumPy, the sort is always stable."""
    lines, axis = _lines("argsort", a if np.ndim(a) else reshape(a, 1), axis, kind, order)
    return moveaxis(_order(lines, bool(descending)), -1, axis)


def lexsort(keys: Sequence[Any] | CLArray, axis: int = -1) -> CLArray:
    """The indices that sort by the last of `keys`, then by the one before it, and so on."""
    arrays = as_arrays(list(keys))
    if len({x.shape for x in arrays}) != 1:
        raise ValueError(f"lexsort: needs keys of one shape, not of shapes {[x.shape for x in arrays]}")
    first, *rest = (moveaxis(x, axis, -1) for x in arrays)
    order = _order(first)
    for key in rest:
        order = along_lines(order, _order(along_lines(key, order)))
    return moveaxis(order, -1, axis)


def _selects(lines: CLArray, ranks: int) -> bool:
    """Whether to find this many ranks in each line by selection. Otherwise a sort is as cheap, or the only way."""
    is_long = bool(lines.size) and not is_short(lines.device, lines.shape[-1])
    most = min(MOST_RANKS, lines.shape[-1] // ELEMENTS_WORTH_A_RANK)
    return is_long and 0 < ranks <= most and not is_complex(lines.dtype)


def at_ranks(lines: CLArray, ranks: CLArray) -> CLArray:
    """`along_lines(sort(lines), ranks)`, for int64 ranks that are either each line's own or the same for all."""
    if not _selects(lines, ranks.shape[-1]):
        return along_lines(sort(lines), ranks)
    return bind(Select(along_lines, at_ranks), (in_c_order(lines), in_c_order(ranks)))


def _ranks(name: str, kth: Any, lines: CLArray) -> Any:
    """`kth` as a vector that counts from the start, on the host unless it came from the device."""
    length, kth = lines.shape[-1], on_its_side(kth)
    if not is_integer(kth.dtype):
        error = ValueError if is_boolean(kth.dtype) else TypeError
        raise error(f"{name}: kth must be integers, not {kth.dtype}")
    if kth.ndim > 1:
        raise ValueError(f"{name}: kth must be a number or a vector, not of shape {kth.shape}")
    if lines.size:
        which = "kth" if isinstance(kth, CLArray) else f"kth {kth.tolist()}"
        is_outside = ((kth < -length) | (kth >= length)).any()
        refuse_if(is_outside, f"{name}: {which} is out of bounds for an axis of length {length}")
    return kth.reshape(-1).astype(INT64) % max(length, 1)


def _partitioned(name: str, a: Any, kth: Any, axis: int | None, kind: str, order: Any, *, gives_order: bool) -> CLArray:
    if kind != "introselect":
        error = ValueError if isinstance(kind, str) else TypeError
        raise error(f"{name}: kind must be 'introselect', not {kind!r}")
    lines, axis = _lines(name, a, axis, None, order)
    ranks = _ranks(name, kth, lines)
    if not _selects(lines, ranks.size):
        return moveaxis(_order(lines) if gives_order else sort(lines), -1, axis)
    operands = in_c_order(lines), asarray(ranks, device=lines.device)
    return moveaxis(bind(Partition(None if gives_order else along_lines), operands), -1, axis)


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> CLArray:
    """A copy of `a` with the `kth` elements in their sorted positions, none larger before and none smaller after."""
    return _partitioned("partition", a, kth, axis, kind, order, gives_order=False)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> CLArray:
    """The indices that would partition `a`. At each `kth` stands the index that `argsort` has there."""
    return _partitioned("argpartition", a if np.ndim(a) else reshape(a, 1), kth, axis, kind, order, gives_order=True)


def _largest_first(lines: CLArray) -> CLArray:
    """The stable descending order that starts with NaN."""
    return lines.shape[-1] - 1 - _order(lines[..., ::-1])[..., ::-1]


def top_k(x: Any, k: int, axis: int | None = -1) -> tuple[CLArray, CLArray]:
    """The `k` largest values along `axis`, largest first, and their indices.

    NaN is above all numbers, and of equal values the earlier comes first. An `axis` of None flattens `x`.
    """
    (lines, axis), k = _lines("top_k", x, axis, None, None), operator.index(k)
    if not 0 <= k <= lines.shape[-1]:
        raise ValueError(f"top_k: k must be from 0 to the axis's length, {lines.shape[-1]}, not {k}")
    if not k or not lines.size:
        values = lines[..., :k].copy()
        indices = _order(values)
    elif is_complex(lines.dtype):
        indices = _largest_first(lines)[..., :k].copy()
        values = along_lines(lines, indices)
    else:
        values, indices = bind_all(Largest(k, along_lines), (in_c_order(lines),), (None, None))
        if not is_short(lines.device, k):
            order = _largest_first(values)
            values, indices = along_lines(values, order), along_lines(indices, order)
    return moveaxis(values, -1, axis), moveaxis(indices, -1, axis)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> CLArray:
    """The indices at which to insert `v` to keep the vector `a` sorted: before equal values, or after for "right"."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    table, values = as_arrays([a, v])
    if table.ndim != 1 or (sorter is not None and np.shape(sorter) != table.shape):
        raise ValueError(f"searchsorted: needs a vector, and any sorter of its length, not shape {table.shape}")
    dtype = result_type(table, values)
    table, values = (x.astype(dtype, copy=False) for x in (table if sorter is None else take(table, sorter), values))
    if not table.size or not values.size:
        return as_scalar(zeros(values.shape, INT64, device=table.device))
    if not is_complex(dtype):
        return bind(Search(side == "right"), (table, in_c_order(values)))
    # The search kernel takes only real numbers, so sort the values and the table together. The sort is stable, so the
    # order in which they are joined decides ties.
    flat, start = reshape(values, -1), 0 if side == "left" else table.size
    order = _order(concatenate([flat, table] if side == "left" else [table, flat]))
    places = empty(order.size, INT64, device=table.device)
    places[order] = ((order < start) | (order >= start + flat.size)).cumsum()
    return as_scalar(places[start : start + flat.size].reshape(values.shape))


def digitize(x: Any, bins: Any, right: bool = False) -> CLArray:
    """The index of the bin that each value falls in. The edges `bins` must be increasing or decreasing."""
    bins = on_its_side(bins)
    side = "left" if right else "right"
    rises, is_known = (bins[1:] >= bins[:-1]).all(), not isinstance(bins, CLArray) or has_values(bins)
    if is_known and rises:
        return searchsorted(bins, x, side)
    falls = (bins[1:] <= bins[:-1]).all()
    refuse_if(~(rises | falls), "digitize: the bins must be monotonically increasing or decreasing")
    if is_known:
        return bins.size - searchsorted(bins[::-1], x, side)
    places = searchsorted(where(rises, bins, bins[::-1]), x, side)
    return as_scalar(where(rises, places, bins.size - places))
