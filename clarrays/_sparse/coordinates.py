"""The positions of a `coo_array`."""

from __future__ import annotations

from functools import cached_property
from typing import Self

from clarrays._core.array import CLArray
from clarrays._core.stack import untraced
from clarrays._primitives.sort.op import stable_order
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.entries import Pair, taken
from clarrays._sparse.positions import Positions


class Coordinates(Positions):
    """Single entries in any order. With no row pointer, they take no memory for an empty row."""

    def __init__(self, rows: CLArray, columns: CLArray, shape: Pair) -> None:
        self.block_rows, self.indices, self.shape = rows, columns, shape
        self.block, self.blocks, self.device = (1, 1), rows.size, rows.device

    @classmethod
    def of_sorted(cls, rows: CLArray, indices: CLArray, shape: Pair, block: Pair) -> Self:
        return cls(rows, indices, shape)

    @cached_property
    def swapped(self) -> Coordinates:
        """The transpose's positions, in the same order."""
        return Coordinates(self.indices, self.block_rows, (self.shape[1], self.shape[0]))

    @cached_property
    @untraced
    def by_rows(self) -> tuple[AnalysedPattern, CLArray | None]:
        """The same entries as compressed rows, and the index here of each. That is None if the order is the same."""
        rows, columns, order = self.block_rows, self.indices, None
        if not (rows[:-1] <= rows[1:]).all():
            order = stable_order(rows, self.shape[0])
            rows, columns = taken(rows, order), taken(columns, order)
        return AnalysedPattern.of_sorted(rows, columns, self.shape, self.block), order
