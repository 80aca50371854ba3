"""What is computed once from a sparse pattern and cached: each block's row, the transpose, and balanced tasks."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

from clarrays._codegen import walk
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64
from clarrays._core.stack import untraced
from clarrays._numpy.creation.filled import arange, zeros
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.tiling import repeat
from clarrays._numpy.ordering.searching import flatnonzero, where
from clarrays._numpy.ufuncs.logic import maximum, minimum
from clarrays._primitives.indexing.op import accumulate
from clarrays._primitives.reduce.op import SUM
from clarrays._primitives.sort.op import stable_order
from clarrays._primitives.sparse.pattern import Pattern, Tasks
from clarrays._sparse.positions import Positions

_LONG_TASK = 24


class AnalysedPattern(Pattern, Positions):
    @classmethod
    def of_sorted(cls, rows: CLArray, indices: CLArray, shape: tuple[int, int], block: tuple[int, int]) -> Self:
        dtype = INT64 if max(*shape, rows.size) >= 2**31 else indices.dtype
        counts = zeros(shape[0] // block[0] + 1, walk.index_dtype(dtype == INT64), device=rows.device)
        accumulate(SUM, counts[None, 1:], [rows], 1)
        return cls(counts.cumsum(dtype=dtype), indices.astype(dtype), shape, block, int(counts.max()))

    @cached_property
    @untraced
    def block_rows(self) -> CLArray:  # type: ignore[override]
        return repeat(arange(self.rows, dtype=self.indices.dtype, device=self.device), self.lengths)

    @cached_property
    @untraced
    def transposed(self) -> tuple[AnalysedPattern, CLArray]:
        order = stable_order(self.indices, self.shape[1] // self.block[1])
        flipped = (self.shape[1], self.shape[0]), (self.block[1], self.block[0])
        return AnalysedPattern.of_sorted(self.indices[order], self.block_rows[order], *flipped), order

    _repeated: tuple[int, Pattern] | None = None  # for the latest count

    @untraced
    def repeated(self, count: int) -> Pattern:
        if (known := self._repeated) is None or known[0] != count:
            shape = count * self.shape[0], count * self.shape[1]
            dtype = walk.index_dtype(max(*shape, count * self.blocks) >= 2**31)
            copies = arange(count, dtype=dtype, device=self.device)[:, None]
            ends = (self.indptr[1:].astype(dtype) + copies * self.blocks).reshape(-1)
            indices = (self.indices.astype(dtype) + copies * (self.shape[1] // self.block[1])).reshape(-1)
            known = self._repeated = count, AnalysedPattern(pad(ends, (1, 0)), indices, shape, self.block, self.longest)
        return known[1]

    @cached_property
    def tasks(self) -> Tasks | None:
        """The work of a product, shared out evenly, or None if the rows are even enough already.

        Long rows are cut into segments. Long tasks are sorted by length, so that neighbouring teams finish together.
        """
        # A CPU has few cores, so a long row matters only if it is a large part of one core's share of the work.
        is_minor = self.device._capabilities.is_serial and 8 * self.device.compute_units * self.longest < self.blocks
        if self.longest <= self.segment_length or is_minor:
            return None
        counts = maximum(-(-self.lengths // self.segment_length), 1)
        rows = repeat(arange(self.rows, device=self.device), counts)
        within = arange(rows.size, device=self.device) - (counts.cumsum() - counts)[rows]
        starts = self.indptr[rows] + within * self.segment_length
        ends = minimum(starts + self.segment_length, self.indptr[1:][rows])
        is_segment = counts[rows] > 1
        destinations = where(is_segment, -is_segment.cumsum(), rows)
        order: Any = ...
        long_tasks = 0
        if not self.device._capabilities.is_serial:  # short tasks keep their order, in which they read memory best
            lengths, shortest = ends - starts, _LONG_TASK // self.block[1]
            order = stable_order(self.segment_length - maximum(lengths, shortest), self.segment_length + 1)
            long_tasks = int((lengths > shortest).sum())
        long_rows = flatnonzero(counts > 1)
        pointer = pad(counts[long_rows].cumsum(), (1, 0))
        return Tasks(starts[order], ends[order], destinations[order], long_rows, pointer, int(pointer[-1]), long_tasks)
