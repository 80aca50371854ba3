"""The record of the operations that a gradient will flow back through.

A tape follows storages, not arrays, so views need no entries and any thread may add to it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.saved import Saved
from clarrays._core.storage import Storage

if TYPE_CHECKING:
    from clarrays._core.op import Op, Plan

open_tapes: set[Tape] = set()
_serial_numbers = count()


class Node:
    """Stands for a storage on one tape, without keeping its memory alive."""

    __slots__ = ("device", "layout", "tape")

    def __init__(self, tape: Tape, storage: Storage) -> None:
        self.tape, self.device, self.layout = tape, storage.device, storage.layout


class Region(NamedTuple):
    """A view of a node."""

    node: Node
    layout: Layout
    offset: int


class Entry(NamedTuple):
    """One call of `bind`."""

    op: Op
    plan: Plan
    sources: tuple[Region | None, ...]  # None for an input that the tape does not follow
    target: Region
    inputs: tuple[Any, ...]  # a scalar, a `Saved`, or None for an array that the gradient does not read
    result: Saved | None


class Tape:
    """Records during `record`."""

    def __init__(self) -> None:
        self.depth = next(_serial_numbers)  # a nested tape has a larger one
        self.entries: list[Any] = []
        self._followed: WeakSet[Storage] = WeakSet()

    def record(self, function: Callable[[], None]) -> list[Any]:
        """Call the function, and return the entries that it made."""
        try:
            open_tapes.add(self)
            function()
            return self.entries
        finally:
            try:
                self._close()
            finally:
                self._close()  # in case Ctrl-C cut the first short

    def _close(self) -> None:
        open_tapes.discard(self)
        self.entries = []  # they refer back to the tape, and would hold memory until a collection
        for storage in list(self._followed):
            self.forget(storage)
        self._followed.clear()

    def region(self, array: object) -> Region | None:
        """Where `array` is on this tape, if it is."""
        if isinstance(array, CLArray):
            for node in array._storage.nodes:
                if node.tape is self:
                    return Region(node, array._layout, array._offset)
        return None

    def follow(self, array: CLArray) -> Region:
        region = self.region(array)
        if region is None:
            storage = array._storage
            region = Region(Node(self, storage), array._layout, array._offset)
            self._followed.add(storage)
            storage.nodes += (region.node,)
        return region

    def forget(self, storage: Storage) -> None:
        storage.nodes = tuple(node for node in storage.nodes if node.tape is not self)


def tapes_following(operands: Sequence[object]) -> Collection[Tape]:
    return {node.tape for x in operands if isinstance(x, CLArray) for node in x._storage.nodes}
