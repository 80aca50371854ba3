"""Array code that moves stored entries about. Its indices come from valid patterns, so none is checked or read."""

from __future__ import annotations

from functools import partial
from typing import TypeAlias

from clarrays._codegen import walk
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, DType
from clarrays._core.views import arranged
from clarrays._numpy.creation.filled import arange, empty, ones, zeros
from clarrays._primitives.indexing.op import Scatter, accumulate, gather
from clarrays._primitives.indexing.precise_sums import add_precisely
from clarrays._primitives.indexing.repeat_each import RepeatEach
from clarrays._primitives.reduce.op import SUM
from clarrays._primitives.sort.op import stable_order

Pair: TypeAlias = tuple[int, int]


def index_dtype(*sizes: int) -> DType:
    """The narrowest that holds all of these."""
    return walk.index_dtype(max(sizes) >= 2**31)


def _along_first_axis(table: CLArray, places: CLArray) -> tuple[CLArray, list[CLArray]]:
    return arranged(table, [None, *range(1, table.ndim), 0]), [arranged(places, [0, *[None] * (table.ndim - 1)])]


def taken(values: CLArray, sources: CLArray) -> CLArray:
    """`values[sources]`, for a vector of sources. One past the end gives zero."""
    if not values.size:
        return zeros((sources.size, *values.shape[1:]), values.dtype, device=values.device)
    return gather(*_along_first_axis(values, sources))


def summed(values: CLArray, places: CLArray, count: int, *, are_many: bool = False) -> CLArray:
    """The sum of the values that go to each of `count` places. Those that go past the end are dropped.

    If a place may get very many, as it may duplicates, they are summed in twice the precision.
    """
    totals = zeros((count, *values.shape[1:]), values.dtype, device=values.device)
    if totals.size:
        (add_precisely if are_many else partial(accumulate, SUM))(*_along_first_axis(totals, places), values)
    return totals


def expanded(starts: CLArray, counts: CLArray, total: int | None = None) -> tuple[CLArray, CLArray]:
    """The ranges with these starts and lengths, joined: for each element, which range it is in, and its value."""
    ends = counts.cumsum(dtype=INT64)
    if total is None:
        total = int(ends[-1]) if ends.size else 0
    if not total:
        return (zeros(0, starts.dtype, device=starts.device),) * 2
    owners = bind(RepeatEach(0, total), (arange(counts.size, dtype=index_dtype(counts.size), device=ends.device), ends))
    values = taken(starts - (ends - counts), owners) + arange(total, device=ends.device)
    return owners, values.astype(starts.dtype, copy=False)


def _row_major_order(rows: CLArray, columns: CLArray, grid: Pair) -> CLArray:
    if grid[0] * grid[1] < walk.NARROW_LIMIT:  # one sort will do
        return stable_order(rows * grid[1] + columns, grid[0] * grid[1])
    order = stable_order(columns, grid[1])
    return taken(order, stable_order(taken(rows, order), grid[0]))


class Groups:
    """Positions in a grid, sorted by row and then by column, with equal ones in a group."""

    def __init__(self, rows: CLArray, columns: CLArray, grid: Pair) -> None:
        self._rows, self._columns = rows, columns
        self._is_first = ones(rows.size, bool, device=rows.device)
        self.places = empty(rows.size, index_dtype(rows.size), device=rows.device)  # the group of each position given
        if rows.size:
            order = _row_major_order(rows, columns, grid)
            self._rows, self._columns = rows, columns = taken(rows, order), taken(columns, order)
            self._is_first[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
            bind(Scatter(), (self._is_first.cumsum(dtype=self.places.dtype) - 1, order), self.places[None])

    def distinct(self) -> tuple[CLArray, CLArray]:
        """The row and the column of each group. The host reads their number."""
        return self._rows[self._is_first], self._columns[self._is_first]
