"""Where a sparse matrix's blocks lie, and what is worked out from that once and then kept."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

from clarrays._codegen import walk
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64
from clarrays._core.trace import active_trace, refuse_host_read, untraced
from clarrays._core.upward import ca
from clarrays._primitives.sort.radix import stable_order

# A row is cut into segments if it has more entries than these, and than this many times the mean.
_SHORTEST_SEGMENT, _LONGEST_SEGMENT, _UNEVEN = 128, 4096, 4
_LONG_TASK = 24


class Tasks(NamedTuple):
    """The arrays of `kernels/sparse/spmm.mako` that share out a balanced product."""

    starts: CLArray
    ends: CLArray
    destinations: CLArray
    long_rows: CLArray
    segment_pointer: CLArray  # for each long row, its first row of partial results
    segments: int
    long_tasks: int  # how many of the first ones are worth a larger team


class Pattern:
    """A valid row pointer and column indices, which nothing else may write to. Both count blocks."""

    def __init__(
        self, indptr: CLArray, indices: CLArray, shape: tuple[int, int], block: tuple[int, int], longest: int
    ) -> None:
        if active_trace():
            raise refuse_host_read()  # a pattern is analysed on the host
        self.indptr, self.indices, self.shape, self.block, self.longest = indptr, indices, shape, block, longest
        self.device, self.rows, self.blocks = indptr.device, indptr.size - 1, indices.size
        self.is_wide = max(*shape, self.blocks * math.prod(block)) >= walk.NARROW_LIMIT
        self.mean_length = self.blocks / max(self.rows, 1)
        usual = min(_UNEVEN * self.mean_length, _LONGEST_SEGMENT)
        # The square root keeps the segments of the longest row as few as they are long.
        self.segment_length = int(max(_SHORTEST_SEGMENT / block[1], usual, math.sqrt(longest)))
        self.plans: dict[Any, Any] = {}  # of products, which must not outlive it
        self._converted: dict[tuple[int, bool], CLArray] = {}

    @staticmethod
    def of_sorted(rows: CLArray, indices: CLArray, shape: tuple[int, int], block: tuple[int, int]) -> Pattern:
        """From each block's row, in ascending order, and its column."""
        dtype = INT64 if max(*shape, rows.size) >= 2**31 else indices.dtype
        counts = ca.zeros(shape[0] // block[0] + 1, walk.index_dtype(dtype == INT64), device=rows.device)
        ca.add.at(counts[1:], rows, 1)
        return Pattern(counts.cumsum(dtype=dtype), indices.astype(dtype), shape, block, int(counts.max()))

    def for_kernel(self, array: CLArray, wide: bool) -> CLArray:
        """One of this pattern's arrays as `index_t`."""
        key = id(array), wide
        if key not in self._converted:
            self._converted[key] = array.astype(walk.index_dtype(wide), copy=False)
        return self._converted[key]

    @property
    def lengths(self) -> CLArray:
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    @untraced
    def block_rows(self) -> CLArray:
        """The row of each block."""
        return ca.repeat(ca.arange(self.rows, dtype=self.indices.dtype, device=self.device), self.lengths)

    @cached_property
    @untraced
    def transposed(self) -> tuple[Pattern, CLArray]:
        """The transpose's pattern, and for each of its blocks, which of these it is."""
        order = stable_order(self.indices, self.shape[1] // self.block[1])
        flipped = (self.shape[1], self.shape[0]), (self.block[1], self.block[0])
        return Pattern.of_sorted(self.indices[order], self.block_rows[order], *flipped), order

    @cached_property
    def tasks(self) -> Tasks | None:
        """Long rows cut into segments, and long tasks sorted by length so that neighbours end together.

        None for even rows.
        """
        # A CPU has so few cores that only a row which is much of one core's share matters.
        is_minor = self.device._serial and 8 * self.device.compute_units * self.longest < self.blocks
        if self.longest <= self.segment_length or is_minor:
            return None
        counts = ca.maximum(-(-self.lengths // self.segment_length), 1)
        rows = ca.repeat(ca.arange(self.rows, device=self.device), counts)
        within = ca.arange(rows.size, device=self.device) - (counts.cumsum() - counts)[rows]
        starts = self.indptr[rows] + within * self.segment_length
        ends = ca.minimum(starts + self.segment_length, self.indptr[1:][rows])
        is_segment = counts[rows] > 1
        destinations = ca.where(is_segment, -is_segment.cumsum(), rows)
        order: Any = ...
        long_tasks = 0
        if not self.device._serial:  # short tasks keep their order, in which they read memory best
            lengths, shortest = ends - starts, _LONG_TASK // self.block[1]
            order = stable_order(self.segment_length - ca.maximum(lengths, shortest), self.segment_length + 1)
            long_tasks = int((lengths > shortest).sum())
        long_rows = ca.flatnonzero(counts > 1)
        pointer = ca.pad(counts[long_rows].cumsum(), (1, 0))
        return Tasks(starts[order], ends[order], destinations[order], long_rows, pointer, int(pointer[-1]), long_tasks)
