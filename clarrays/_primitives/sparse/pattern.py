"""Where a sparse matrix's blocks lie as its kernels need to know it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from clarrays._codegen import walk
from clarrays._core.array import CLArray
from clarrays._core.refusals import require_no_trace

# A row is cut into segments if it has more entries than these, and than this many times the mean.
_SHORTEST_SEGMENT, _LONGEST_SEGMENT, _UNEVEN = 128, 4096, 4


class Tasks(NamedTuple):
    """The arrays of `kernels/sparse/spmm.mako` that share out a balanced product."""

    starts: CLArray
    ends: CLArray
    destinations: CLArray
    long_rows: CLArray
    segment_pointer: CLArray  # for each long row, its first row of partial results
    segments: int
    long_tasks: int  # how many of the first ones are worth a larger team


class Pattern(ABC):
    """A valid row pointer and column indices, which nothing else may write to. Both count blocks.

    What takes array code to work out is left to `AnalysedPattern`, in `clarrays/_sparse/analysis.py`.
    """

    def __init__(
        self, indptr: CLArray, indices: CLArray, shape: tuple[int, int], block: tuple[int, int], longest: int
    ) -> None:
        require_no_trace()  # a pattern is analysed on the host
        self.indptr, self.indices, self.shape, self.block, self.longest = indptr, indices, shape, block, longest
        self.device, self.rows, self.blocks = indptr.device, indptr.size - 1, indices.size
        self.is_wide = max(*shape, self.blocks * math.prod(block)) >= walk.NARROW_LIMIT
        self.mean_length = self.blocks / max(self.rows, 1)
        usual = min(_UNEVEN * self.mean_length, _LONGEST_SEGMENT)
        # The square root keeps the segments of the longest row as few as they are long.
        self.segment_length = int(max(_SHORTEST_SEGMENT / block[1], usual, math.sqrt(longest)))
        self.plans: dict[Any, Any] = {}  # of products, which must not outlive it
        self._converted: dict[tuple[int, bool], CLArray] = {}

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
    @abstractmethod
    def block_rows(self) -> CLArray:
        """The row of each block."""

    @cached_property
    @abstractmethod
    def transposed(self) -> tuple[Pattern, CLArray]:
        """The transpose's pattern, and for each of its blocks, which of these it is."""

    @cached_property
    @abstractmethod
    def tasks(self) -> Tasks | None:
        """How to share out uneven rows. None for even ones."""
