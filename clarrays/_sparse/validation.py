"""Checks a user's row pointer and column indices, and makes a `Pattern` of them."""

from __future__ import annotations

from typing import Any

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import INT32, INT64, is_integer
from clarrays._core.layout import as_shape, contiguous
from clarrays._core.saved import watchers_of
from clarrays._core.views import layout_of, offset_of
from clarrays._numpy.data_types import result_type
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._sparse.analysis import AnalysedPattern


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


def checked_pattern(indptr: CLArray, indices: CLArray, shape: tuple[Any, Any], block: tuple[int, int]) -> Pattern:
    """The pattern of these arrays, cached until either is written to. A size of None in `shape` is inferred."""
    # The cache is kept with `indices`. A write to `indptr` discards this token, so the cached key no longer matches.
    token = watchers_of(indptr).facts.setdefault(("row pointer", layout_of(indptr), offset_of(indptr)), object())
    key, facts = (token, layout_of(indices), offset_of(indices), shape, block), watchers_of(indices).facts
    if facts.get("pattern", [None])[0] != key:
        facts["pattern"] = (
            key,
            _validate(index_vector("indptr", indptr), index_vector("indices", indices), shape, block),
        )
    pattern: Pattern = facts["pattern"][1]
    return pattern


def _extremes(x: CLArray) -> CLArray:
    pair = allocate(x.device, contiguous(x.dtype, (2,)))
    x.min(out=pair[0, ...])
    x.max(out=pair[1, ...])
    return pair


def _validate(indptr: CLArray, indices: CLArray, shape: tuple[Any, Any], block: tuple[int, int]) -> Pattern:
    rows = max(indptr.size - 1, 0) * block[0] if shape[0] is None else shape[0]
    check_blocks((rows, shape[1] or 0), block)
    if indptr.size != rows // block[0] + 1:
        raise ValueError(
            f"sparse: the row pointer indptr has length {indptr.size}, but needs {rows // block[0] + 1} for {rows} rows"
        )
    lengths = indptr[1:].astype(INT64, copy=False) - indptr[:-1]
    found = allocate(indptr.device, contiguous(INT64, (4,)))  # one array, so that the host waits once
    found[:2] = indptr[:: max(lengths.size, 1)]
    found[2:] = _extremes(lengths) if lengths.size else 0
    first, last, shortest, longest = found.tolist()
    if first != 0 or shortest < 0:
        where = f"starts at {first}" if first else f"falls after row {int((lengths < 0).argmax())}"
        raise ValueError(f"sparse: the row pointer indptr must start at 0 and stay in order, but it {where}")
    if not 0 <= last <= indices.size:
        raise ValueError(f"sparse: the row pointer indptr ends at {last}, but there are {indices.size} indices")
    indices = indices[:last]  # as in SciPy, entries past the end are spare
    lowest, highest = _extremes(indices).tolist() if last else (0, -1)
    columns = max(highest + 1, 0) * block[1] if shape[1] is None else shape[1]
    if lowest < 0 or highest >= columns // block[1]:
        wrong = lowest if lowest < 0 else highest
        unit = "columns" if block[1] == 1 else "columns of blocks"
        raise ValueError(f"sparse: column index {wrong} is out of range for {columns // block[1]} {unit}")
    dtype = INT64 if max(rows, columns) >= 2**31 else result_type(indptr, indices)
    return AnalysedPattern(indptr.astype(dtype), indices.astype(dtype), (rows, columns), block, longest)
