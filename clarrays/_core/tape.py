"""The record of the operations that a gradient will flow back through.

A tape follows storages, not arrays, so views need no entries and any thread may add to it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact
from clarrays._core.follower import Follower
from clarrays._core.layout import Layout
from clarrays._core.op import OVERWRITTEN, RESULT, Op
from clarrays._core.plan_cache import plan_for
from clarrays._core.saved import Saved, restored, saved
from clarrays._core.stack import Binder, Outs
from clarrays._core.storage import Mark, Storage
from clarrays._core.traced_number import is_per_call


class Variable(Mark):
    """Stands for a storage on one tape, without keeping its memory alive."""

    __slots__ = ("device", "layout")

    def __init__(self, transform: Tape, storage: Storage) -> None:
        self.transform, self.examples, self.device, self.layout = transform, None, storage.device, storage.layout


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


class Tape(Follower):
    """Records the operations on the storages that it follows, while `record` runs."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []

    def for_body(self) -> Tape:
        """A new tape of this kind, for the body of a loop or a branch that this one records."""
        return Tape()

    def record(self, function: Callable[[], None]) -> list[Entry]:
        """Call the function, and return the entries that it made."""
        entries = self.entries
        self.run(function)
        return entries

    def _close(self) -> None:
        self.entries = []  # they refer back to the tape, and would hold memory until a collection
        super()._close()

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        if op.differentiable_form:
            return op.by_differentiable_form(inputs)
        if op.stops_gradient:
            return below(op, inputs, outs)
        plan, sources = plan_for(op, inputs, outs), tuple(map(self.region, inputs))
        reads, kept = kept_for_rule(op, inputs, sources)
        overwritten = saved(outs[0]) if OVERWRITTEN in reads else None
        results = below(op, inputs, outs)
        if any(is_inexact(result.dtype) for result in results):
            kept_results = [saved(result) if RESULT in reads else None for result in results]
            self.entries.append(Entry(op, sources, self.targets(results), kept, plan, kept_results, overwritten))
        return results

    def region(self, array: Any) -> Region | None:
        """Where `array` is on this tape, if it is."""
        variable = array._storage.mark_of(self) if type(array) is CLArray else None
        return Region(variable, array._layout, array._offset) if variable else None

    def follow(self, array: CLArray) -> Region:
        variable = array._storage.mark_of(self) or self._mark(array._storage, Variable(self, array._storage))
        return Region(variable, array._layout, array._offset)

    def targets(self, results: Iterable[Any]) -> list[Region | None]:
        """Follow an operation's results. Integers and bools get None, as their gradient is zero almost everywhere."""
        return [self.follow(x) if isinstance(x, CLArray) and is_inexact(x.dtype) else None for x in results]


def kept_for_rule(op: Op, inputs: Sequence[Any], derivatives: Sequence[Any]) -> tuple[Collection[int], list[Any]]:
    """What a rule reads for the inputs whose `derivatives` are not None, and the inputs that it will be given."""
    reads = op.gradient_reads({position for position, x in enumerate(derivatives) if x is not None}, len(inputs))
    return reads, [saved(x) if place in reads or type(x) is not CLArray else None for place, x in enumerate(inputs)]


def residuals_of(entries: Iterable[Entry]) -> list[Any]:
    """The arrays and traced numbers that the entries' rules read."""
    kept = (x for entry in entries for x in (*entry.kept, *entry.results, entry.overwritten))
    return [restored(x) for x in kept if _is_residual(x)]


def with_residuals(entries: Iterable[Entry], residuals: Iterable[Any]) -> list[Entry]:
    """The entries of another call that took the same path, and left these `residuals`."""
    remaining = map(saved, residuals)

    def replaced(x: Any) -> Any:
        return next(remaining) if _is_residual(x) else x

    return [
        entry._replace(
            kept=list(map(replaced, entry.kept)),
            results=list(map(replaced, entry.results)),
            overwritten=replaced(entry.overwritten),
        )
        for entry in entries
    ]


def _is_residual(x: Any) -> bool:
    return type(x) is Saved or is_per_call(x)
