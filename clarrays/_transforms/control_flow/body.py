"""A traced function as plain data, which can be run again under any transform.

A body works on numbered storages, its *slots*. The first are its parameters: its own arguments, such as a loop's rows,
then the storages from outside that it only reads, and then those that it writes to.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, allocate, require_no_gradient, view_of
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import real_part
from clarrays._core.host_reads import require
from clarrays._core.layout import Layout
from clarrays._core.stack import adopted
from clarrays._core.trace import Check
from clarrays._core.views import storage_of
from clarrays._primitives.map.filling import conformed
from clarrays._runtime.device import Device


class Ref(NamedTuple):
    """A view of a slot."""

    slot: int
    layout: Layout
    offset: int = 0


class Step(NamedTuple):
    op: Any  # an `Op`, or a `Check` of its one input
    inputs: tuple[Any, ...]  # references and scalars
    results: tuple[Ref, ...] = ()
    were_given: tuple[bool, ...] = ()

    @property
    def is_check(self) -> bool:
        return isinstance(self.op, Check)

    @property
    def reads(self) -> list[int]:
        return [x.slot for x in self.inputs if isinstance(x, Ref)]

    @property
    def writes(self) -> list[int]:
        return [x.slot for x in self.results]

    @property
    def operands(self) -> list[Any]:
        """The inputs and the arrays that were passed as `outs`."""
        return [*self.inputs, *itertools.compress(self.results, self.were_given)]


@dataclass(frozen=True, eq=False)
class Body:
    device: Device
    layouts: tuple[Layout, ...]  # of the slots
    parameters: int
    steps: tuple[Step, ...]
    results: tuple[Ref, ...]
    plans: dict[Any, Any] = field(default_factory=dict)  # of the operations that hold it

    def __call__(self, arrays: Sequence[CLArray]) -> list[CLArray]:
        """Run it on an array for each parameter. One that it writes to must be all of a storage."""
        frame = Frame(self, dict(zip(range(self.parameters), arrays, strict=True)))
        frame.run(self.steps)
        return list(map(frame.view, self.results))

    @cached_property
    def reached(self) -> dict[Any, set[int]]:
        """What `Composite.reach` has found. Without it, that would take time exponential in the depth of nesting."""
        return {}

    @cached_property
    def all_ops(self) -> list[Any]:
        """Its operations and checks, with those of the bodies inside it."""
        inner = (op for step in self.steps for body in getattr(step.op, "bodies", ()) for op in body.all_ops)
        return [*(step.op for step in self.steps), *inner]


class Frame:
    """One run of a body's steps, with the storage that each slot has in it."""

    def __init__(self, body: Body, arrays: Mapping[int, CLArray]) -> None:
        self._body = body
        self.storages = {slot: storage_of(conformed(adopted(x), body.layouts[slot])) for slot, x in arrays.items()}

    def view(self, ref: Ref) -> CLArray:
        whole = self._body.layouts[ref.slot]
        if ref.slot not in self.storages:
            self.storages[ref.slot] = storage_of(allocate(self._body.device, whole))
        view = view_of(self.storages[ref.slot], ref.layout, ref.offset)
        if real_part(ref.layout.dtype) != real_part(whole.dtype):
            require_no_gradient(view, "view: no gradient can flow through an array's bits; view stop_gradient(x)")
        return view

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            inputs = [self.view(x) if isinstance(x, Ref) else x for x in step.inputs]
            if step.is_check:
                require(step.op._replace(array=inputs[0]))
                continue
            outs = [self.view(x) if given else None for x, given in zip(step.results, step.were_given, strict=True)]
            for ref, out, result in zip(step.results, outs, bind_all(step.op, inputs, outs), strict=True):
                if out is None:
                    self.storages[ref.slot] = storage_of(conformed(result, self._body.layouts[ref.slot]))


def needed_for(steps: Sequence[Step], slots: Iterable[int], *, keeps_checks: bool = True) -> tuple[Step, ...]:
    """The steps that these slots' last values follow from."""
    wanted, needed = set(slots), []
    for step in reversed(steps):
        if keeps_checks if step.is_check else not wanted.isdisjoint(step.writes):
            wanted.update(step.reads, step.writes)
            needed.append(step)
    return tuple(reversed(needed))


def written_by(steps: Iterable[Step]) -> set[int]:
    return {slot for step in steps for slot in step.writes}
