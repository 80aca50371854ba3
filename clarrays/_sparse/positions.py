"""Where a sparse array's values lie, in any format, and the cache of what is derived from that."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from clarrays._core.array import CLArray
from clarrays._core.stack import active_trace, run_in, untraced
from clarrays._runtime.device import Device
from clarrays._sparse.entries import Groups, Pair


class Source:
    """Indices on a device that never change, so that `derived` may know them by identity."""


class Positions(Source, ABC):
    """The row and the column of each stored block, both counted in blocks. They are valid, and never change."""

    shape: Pair
    block: Pair
    blocks: int
    device: Device
    block_rows: CLArray
    indices: CLArray

    @classmethod
    @abstractmethod
    def of_sorted(cls, rows: CLArray, indices: CLArray, shape: Pair, block: Pair) -> Self:
        """From each block's row and column. For a compressed format, the rows must be in ascending order."""

    @property
    def grid(self) -> Pair:
        """The shape, counted in blocks."""
        return self.shape[0] // self.block[0], self.shape[1] // self.block[1]

    @cached_property
    @untraced
    def is_canonical(self) -> bool:
        """Whether the blocks are sorted by row and then by column, with no duplicates."""
        rows, columns = self.block_rows, self.indices
        return bool(((rows[:-1] < rows[1:]) | ((rows[:-1] == rows[1:]) & (columns[:-1] < columns[1:]))).all())

    @cached_property
    @untraced
    def merged(self) -> tuple[Self, CLArray]:
        """The canonical positions, and the one that each block here belongs to."""
        groups = Groups(self.block_rows, self.indices, self.grid)
        return self.of_sorted(*groups.distinct(), self.shape, self.block), groups.places

    @property
    def has_duplicates(self) -> bool:
        return not self.is_canonical and self.merged[0].blocks < self.blocks

    @cached_property
    @untraced
    def is_diagonal(self) -> bool:
        """Whether the matrix is square, and block i lies at (i, i) for each i."""
        is_square = self.grid == (self.blocks, self.blocks) and self.block[0] == self.block[1]
        return is_square and bool((self.block_rows == self.indices).all()) and self.is_canonical


Analysis = TypeVar("Analysis", bound=tuple[Any, Any])
_derived: dict[Any, tuple[list[weakref.ref[Any]], Any]] = {}


def derived(analyse: Callable[..., Analysis], *arguments: Hashable) -> Analysis:
    """`analyse(*arguments)`, which gives new positions and a map of the values. It runs at once under `jit`.

    The answer is remembered while the new positions and each `Source` among the arguments all live. So a repeated
    operation gives the same pattern, which `jit` knows again, and the cache keeps no matrix alive. The map must not
    refer to any of them.
    """
    key = analyse, *((Source, id(x)) if isinstance(x, Source) else x for x in arguments)
    known = _derived.get(key)
    answer: Any = known and (known[0][0](), known[1])
    if not answer or answer[0] is None:
        answer = run_in(None, analyse, *arguments)
        forget = partial(_derived.pop, key)  # the dead reference that it is called with serves as the default
        _derived[key] = [weakref.ref(x, forget) for x in (answer[0], *arguments) if isinstance(x, Source)], answer[1]
    keep_for_trace(answer)
    return answer


def keep_for_trace(analysis: object) -> None:
    """`jit` holds the arrays that it captures weakly, and would trace again once an intermediate pattern had gone."""
    if trace := active_trace():
        trace.kept.append(analysis)
