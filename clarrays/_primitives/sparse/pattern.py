"""The positions of a sparse matrix's blocks, in the form that its kernels need."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

from clarrays._codegen import walk
from clarrays._core.array import CLArray
from clarrays._core.refusals import require_no_trace

# A row is cut into segments if it is `_UNEVEN` times as long as the mean. That threshold is kept between the other two.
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

    The properties that need array code are implemented by `AnalysedPattern`, in `clarrays/_sparse/analysis.py`.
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
        # With the square root, the longest row has no more segments than a segment has entries.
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
        """The transpose's pattern, and for each of its blocks, the index of that block in this pattern."""

    @cached_property
    @abstractmethod
    def tasks(self) -> Tasks | None:
        """How to share out uneven rows. None for even ones."""

    @abstractmethod
    def repeated(self, count: int) -> Pattern:
        """The pattern that has this one `count` times along its diagonal."""
