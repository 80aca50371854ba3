"""Checks a user's index arrays, and makes positions of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import INT32, INT64, is_integer
from clarrays._core.host_reads import worked_out
from clarrays._core.layout import as_shape, contiguous
from clarrays._core.saved import watchers_of
from clarrays._core.views import layout_of, offset_of
from clarrays._numpy.data_types import result_type
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.coordinates import Coordinates
from clarrays._sparse.entries import Pair, index_dtype

Answer = TypeVar("Answer")


def as_pair(what: str, given: Any, smallest: int = 0) -> tuple[int, int]:
    sizes = as_shape(given)
    if len(sizes) != 2 or min(sizes) < smallest:
        raise ValueError(f"sparse: the {what} must be two integers of at least {smallest}, not {given!r}")
    return sizes[0], sizes[1]


def check_blocks(shape: tuple[int, int], block: tuple[int, int]) -> None:
    if shape[0] % block[0] or shape[1] % block[1]:
        raise ValueError(f"sparse: shape {shape} is not a whole number of blocks of {block}")


def index_vector(what: str, array: CLArray) -> CLArray:
    if array.ndim != 1 or (not is_integer(array.dtype) and array.size):
        raise ValueError(f"sparse: {what} must be a vector of integers, not {array.dtype} of shape {array.shape}")
    return array.astype(INT32 if is_integer(array.dtype) and result_type(array, INT32) == INT32 else INT64, copy=False)


def checked(check: Callable[..., Answer], arrays: Sequence[CLArray], *options: Hashable) -> Answer:
    """`check(*arrays, *options)`, cached until one of the arrays is written to. `jit` asks again in every call."""
    return worked_out(partial(_cached, check, options), *arrays, may_change=True)


def _cached(check: Callable[..., Answer], options: tuple[Hashable, ...], *arrays: CLArray) -> Answer:
    # The cache is kept with the last array. A write to another discards its token, so the key no longer matches.
    key = [watchers_of(x).facts.setdefault(("token", layout_of(x), offset_of(x)), object()) for x in arrays], options
    facts = watchers_of(arrays[-1]).facts
    if (known := facts.get(check)) is None or known[0] != key:
        known = facts[check] = key, check(*arrays, *options)
    answer: Answer = known[1]
    return answer


def _extremes(x: CLArray) -> CLArray:
    pair = allocate(x.device, contiguous(x.dtype, (2,)))
    x.min(out=pair[0, ...])
    x.max(out=pair[1, ...])
    return pair


def extremes(x: CLArray) -> Pair:
    """The least and the greatest of some integers, or (0, -1) if there are none."""
    lowest, highest = _extremes(x).tolist() if x.size else (0, -1)
    return lowest, highest


def checked_coordinates(rows: CLArray, columns: CLArray, shape: Pair | None) -> Coordinates:
    """The positions with these rows and columns. A `shape` of None is inferred."""
    vectors, sizes = [index_vector("rows", rows), index_vector("columns", columns)], []
    for axis, what in enumerate(["row", "column"]):
        lowest, highest = extremes(vectors[axis])
        sizes.append(max(highest + 1, 0) if shape is None else shape[axis])
        if lowest < 0 or highest >= sizes[-1]:
            wrong = lowest if lowest < 0 else highest
            raise ValueError(f"sparse: {what} index {wrong} is out of range for {sizes[-1]} {what}s")
    rows, columns = (x.astype(index_dtype(*sizes)) for x in vectors)
    return Coordinates(rows, columns, (sizes[0], sizes[1]))


def checked_pattern(
    indptr: CLArray, indices: CLArray, shape: tuple[Any, Any], block: Pair, axes: tuple[str, str]
) -> AnalysedPattern:
    """The pattern of these arrays. A size of None in `shape` is inferred. `axes` are the user's names for the two."""
    indptr, indices, (row, column) = index_vector("indptr", indptr), index_vector("indices", indices), axes
    rows = max(indptr.size - 1, 0) * block[0] if shape[0] is None else shape[0]
    check_blocks((rows, shape[1] or 0), block)
    if indptr.size != rows // block[0] + 1:
        needed = f"{rows // block[0] + 1} for {rows} {row}s"
        raise ValueError(f"sparse: the {row} pointer indptr has length {indptr.size}, but needs {needed}")
    lengths = indptr[1:].astype(INT64, copy=False) - indptr[:-1]
    found = allocate(indptr.device, contiguous(INT64, (4,)))  # one array, so that the host waits once
    found[:2] = indptr[:: max(lengths.size, 1)]
    found[2:] = _extremes(lengths) if lengths.size else 0
    first, last, shortest, longest = found.tolist()
    if first != 0 or shortest < 0:
        where = f"starts at {first}" if first else f"falls after {row} {int((lengths < 0).argmax())}"
        raise ValueError(f"sparse: the {row} pointer indptr must start at 0 and stay in order, but it {where}")
    if not 0 <= last <= indices.size:
        raise ValueError(f"sparse: the {row} pointer indptr ends at {last}, but there are {indices.size} indices")
    indices = indices[:last]  # as in SciPy, entries past the end are spare
    lowest, highest = extremes(indices)
    columns = max(highest + 1, 0) * block[1] if shape[1] is None else shape[1]
    if lowest < 0 or highest >= columns // block[1]:
        wrong = lowest if lowest < 0 else highest
        unit = f"{column}s" if block[1] == 1 else f"{column}s of blocks"
        raise ValueError(f"sparse: {column} index {wrong} is out of range for {columns // block[1]} {unit}")
    dtype = INT64 if max(rows, columns) >= 2**31 else result_type(indptr, indices)
    return AnalysedPattern(indptr.astype(dtype), indices.astype(dtype), (rows, columns), block, longest)
