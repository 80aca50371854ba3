"""The product of two sparse arrays.

Each stored a[i, k] makes a *term* with each stored b[k, j]. Sorting the terms by (i, j) gives the result's pattern, and
the place that each is added to. There may be far more terms than results, so they are listed a chunk of rows at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64
from clarrays._core.stack import active_trace
from clarrays._numpy.creation.filled import arange, zeros
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.ordering.sorting import searchsorted
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.base import SparseBase, classes
from clarrays._sparse.conversion import Matrix, narrowed
from clarrays._sparse.entries import Groups, expanded, index_dtype, summed, taken
from clarrays._sparse.kept_zeros import harmless
from clarrays._sparse.positions import derived
from clarrays._transforms.autodiff.gradients import vjp
from clarrays._transforms.control_flow.functions import checkpoint
from clarrays._transforms.custom_rules.decorator import custom_vjp

_Binary: TypeAlias = Callable[[CLArray, CLArray], CLArray]

_CHUNK_VALUES = 2**22
_KEPT_TERMS = 3  # for each result. The list of a chunk with more is made again when needed, unless it is the only one


class _Terms(NamedTuple):
    """For each term of a chunk, its block in each factor and in the chunk's results."""

    left: CLArray
    right: CLArray
    places: CLArray


class _Chunk(NamedTuple):
    rows: range
    blocks: range  # of the left factor
    terms: int
    results: int = 0
    listed: _Terms | None = None


def _partners(right: AnalysedPattern, inner: CLArray) -> tuple[CLArray, CLArray]:
    """Where these rows of `right` start, and their lengths."""
    starts = taken(right.indptr, inner)
    return starts, taken(right.indptr[1:], inner) - starts


def _chunks(left: AnalysedPattern, right: AnalysedPattern) -> list[_Chunk]:
    """Stretches of whole rows with about equal numbers of terms. A row has no more than `right` has blocks."""
    before = taken(pad(_partners(right, left.indices)[1].cumsum(dtype=INT64), (1, 0)), left.indptr)  # for each row
    size = max(_CHUNK_VALUES // max(*left.block, right.block[1]) ** 2, left.blocks, right.blocks, 1)
    cuts = searchsorted(before, arange(0, int(before[-1]), size, device=left.device))
    cuts = pad(cuts, (0, 1), constant_values=left.rows)
    ends = zip(cuts.tolist(), taken(left.indptr, cuts).tolist(), taken(before, cuts).tolist(), strict=True)
    chunks = (_Chunk(range(a[0], b[0]), range(a[1], b[1]), b[2] - a[2]) for a, b in pairwise(ends))
    return [chunk for chunk in chunks if chunk.terms]


def _listed(left: AnalysedPattern, right: AnalysedPattern, chunk: _Chunk) -> tuple[_Terms, Groups]:
    blocks = slice(chunk.blocks.start, chunk.blocks.stop)
    firsts, seconds = expanded(*_partners(right, left.indices[blocks]), chunk.terms)
    rows = taken(left.block_rows[blocks] - chunk.rows.start, firsts)
    groups = Groups(rows, taken(right.indices, seconds), (len(chunk.rows), right.grid[1]))
    return _Terms(firsts, seconds, groups.places), groups


def _analysed(left: AnalysedPattern, right: AnalysedPattern) -> tuple[AnalysedPattern, list[_Chunk]]:
    shape, block = (left.shape[0], right.shape[1]), (left.block[0], right.block[1])
    nothing = zeros(0, index_dtype(*shape), device=left.device)
    chunks, all_rows, all_columns = _chunks(left, right), [nothing], [nothing]
    for number, chunk in enumerate(chunks):
        terms, groups = _listed(left, right, chunk)
        rows, columns = groups.distinct()
        is_kept = len(chunks) == 1 or chunk.terms <= _KEPT_TERMS * rows.size
        chunks[number] = chunk._replace(results=rows.size, listed=terms if is_kept else None)
        all_rows.append(rows + chunk.rows.start)
        all_columns.append(narrowed(columns, shape))
        del terms, groups  # before the next chunk's are made
    return AnalysedPattern.of_sorted(concatenate(all_rows), concatenate(all_columns), shape, block), chunks


def _block_products(have_kept_zeros: tuple[bool, bool], x: CLArray, y: CLArray) -> CLArray:
    x, y = harmless(x, y) if have_kept_zeros[1] else x, harmless(y, x) if have_kept_zeros[0] else y
    return x * y if x.shape[2] == 1 else x @ y


def _chunk_values(
    times: _Binary, left: AnalysedPattern, right: AnalysedPattern, chunk: _Chunk, x: CLArray, y: CLArray
) -> CLArray:
    terms = chunk.listed or _listed(left, right, chunk)[0]
    return summed(times(taken(x, terms.left), taken(y, terms.right)), terms.places, chunk.results)


def _recomputed(function: _Binary) -> _Binary:
    """`function`, with a gradient that runs it again and so keeps no terms."""
    if active_trace():
        return checkpoint(function)
    rule = custom_vjp(function)  # a checkpoint would build kernels for each chunk's sizes
    rule.defvjp(lambda *factors: (function(*factors), factors), lambda factors, g: vjp(function, *factors)[1](g))
    return rule


def _product(times: _Binary, left: AnalysedPattern, x: CLArray, right: AnalysedPattern, y: CLArray) -> Matrix:
    if left.is_diagonal:
        return right, times(taken(x, right.block_rows), y)
    if right.is_diagonal:
        return left, times(x, taken(y, left.indices))
    pattern, chunks = derived(_analysed, left, right)
    parts = []
    for chunk in chunks:
        values = partial(_chunk_values, times, left, right, chunk)
        parts.append((values if chunk.listed else _recomputed(values))(x[chunk.blocks.start : chunk.blocks.stop], y))
    if not parts:
        return pattern, zeros((0, *pattern.block), x.dtype, device=x.device)
    return pattern, parts[0] if len(parts) == 1 else concatenate(parts)


def _factor(matrix: SparseBase, block: tuple[int, int]) -> Matrix:
    rows = classes["bsr"]._of(*matrix._as_rows(block))._without_duplicates()
    return rows._pattern, rows._blocks


def sparse_product(a: SparseBase, b: SparseBase) -> SparseBase:
    """`a @ b`, in the format of `a`, or as CSR if that is COO."""
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"matmul: mismatched shapes {a.shape} and {b.shape}")
    block = a._pattern.block
    if a.format == "csc":
        format, factors = "csc", (_factor(b._transposed(), block), _factor(a._transposed(), block))
    elif a.format == "bsr":
        format, factors = "bsr", (_factor(a, block), _factor(b, (block[1], b._pattern.block[1])))
    else:
        format, factors = "csr", (_factor(a, block), _factor(b, block))
    (left, x), (right, y) = factors
    dtype = result_type(x, y)
    first, second = (b, a) if format == "csc" else (a, b)
    times = partial(_block_products, (bool(first._kept), bool(second._kept)))
    product = _product(times, left, x.astype(dtype, copy=False), right, y.astype(dtype, copy=False))
    return a._classes[format]._of(*product)._tidied()
