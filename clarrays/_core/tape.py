"""The record of the operations that a gradient will flow back through.

A tape follows storages, not arrays, so views need no entries and any thread may add to it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

from clarrays._core.array import CLArray
from clarrays._core.bind import plan_for
from clarrays._core.dtypes import is_inexact
from clarrays._core.layout import Layout
from clarrays._core.op import OVERWRITTEN, RESULT, Op
from clarrays._core.saved import Saved, saved
from clarrays._core.stack import Binder, Outs, Transform, open_transforms
from clarrays._core.storage import Storage


class Variable:
    """Stands for a storage on one tape, without keeping its memory alive."""

    __slots__ = ("device", "layout", "transform")

    def __init__(self, transform: Tape, storage: Storage) -> None:
        self.transform, self.device, self.layout = transform, storage.device, storage.layout


class Region(NamedTuple):
    """A view of a variable."""

    variable: Variable
    layout: Layout
    offset: int


class Entry(NamedTuple):
    """One call of an operation."""

    op: Op
    sources: Sequence[Region | None]  # for each input; None if the tape does not follow it
    targets: Sequence[Region | None]  # for each result; None if it has no gradient
    kept: Sequence[Any]  # what the rule gets as its inputs, with each array `Saved`
    plan: Any = None
    results: Sequence[Saved | None] = ()
    overwritten: Saved | None = None


class Tape(Transform):
    """Records the operations on the storages that it follows, while `record` runs."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self._followed: WeakSet[Storage] = WeakSet()

    def record(self, function: Callable[[], None]) -> list[Entry]:
        """Call the function, and return the entries that it made."""
        try:
            open_transforms.add(self.depth)
            function()
            return self.entries
        finally:
            try:
                self._close()
            finally:
                self._close()  # in case Ctrl-C cut the first short

    def _close(self) -> None:
        open_transforms.discard(self.depth)
        self.entries = []  # they refer back to the tape, and would hold memory until a collection
        for storage in list(self._followed):
            self._forget(storage)
        self._followed.clear()

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        if op.differentiable_form:
            return [op.differentiable_form(*inputs)]
        plan, sources = plan_for(op, inputs, outs), tuple(map(self.region, inputs))
        reads = op.gradient_reads({position for position, region in enumerate(sources) if region}, len(inputs))
        kept = [saved(x) if position in reads or type(x) is not CLArray else None for position, x in enumerate(inputs)]
        overwritten = saved(outs[0]) if OVERWRITTEN in reads else None
        results = below(op, inputs, outs)
        if any(is_inexact(result.dtype) for result in results):
            kept_results = [saved(result) if RESULT in reads else None for result in results]
            self.entries.append(Entry(op, sources, self.targets(results), kept, plan, kept_results, overwritten))
        return results

    def region(self, array: object) -> Region | None:
        """Where `array` is on this tape, if it is."""
        if isinstance(array, CLArray):
            for variable in array._storage.variables:
                if variable.transform is self:
                    return Region(variable, array._layout, array._offset)
        return None

    def follow(self, array: CLArray) -> Region:
        region = self.region(array)
        if region is None:
            storage = array._storage
            region = Region(Variable(self, storage), array._layout, array._offset)
            self._followed.add(storage)
            storage.variables += (region.variable,)
        return region

    def targets(self, results: Iterable[Any]) -> list[Region | None]:
        """Follow an operation's results. Integers and bools get None, as their gradient is zero almost everywhere."""
        return [self.follow(x) if isinstance(x, CLArray) and is_inexact(x.dtype) else None for x in results]

    def unseen(self, x: Any) -> Any:
        """`x`, or if this tape follows it, a copy that only the other tapes follow."""
        if self.region(x):
            x = x.copy("K")
            self._forget(x._storage)
        return x

    def _forget(self, storage: Storage) -> None:
        storage.variables = tuple(variable for variable in storage.variables if variable.transform is not self)


def tapes_following(operands: Sequence[object]) -> Collection[Tape]:
    return {variable.transform for x in operands if isinstance(x, CLArray) for variable in x._storage.variables}


def detached(x: CLArray) -> CLArray:
    """A copy that no tape follows."""
    copy = x.copy("K")
    copy._storage.variables = ()
    return copy
