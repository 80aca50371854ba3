"""The steps that each call of a jitted function runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clarrays._core.array import allocate, view_of
from clarrays._core.layout import Layout
from clarrays._core.saved import announce_write
from clarrays._core.storage import Storage
from clarrays._core.traced_number import TracedNumber
from clarrays._core.views import storage_of
from clarrays._transforms.jit.fusion import schedule
from clarrays._transforms.jit.graph import Graph, Node, Version, View
from clarrays._transforms.jit.group import Group
from clarrays._transforms.jit.lowering import lower


class _Step(NamedTuple):
    run: Callable[..., Any]
    is_check: bool
    operands: list[Any]  # the scalars, with gaps for the rest; the results come last
    arrays: list[tuple[int, int, Layout, int]]  # a gap, and the slot, layout and offset that fill it
    numbers: list[tuple[int, int]]  # a gap, and the traced number that fills it
    allocates: list[tuple[int, Version]]
    overwrites: list[int]  # the operands that are changed in place
    writes_input: bool
    frees: list[int]


class Replay:
    """Buffers have numbered slots, the graph's inputs first."""

    def __init__(self, graph: Graph) -> None:
        self._slots = {version: slot for slot, version in enumerate(graph.inputs)}
        lowered = (lower(step) if isinstance(step, Group) else [step] for step in schedule(graph))
        self._steps = [self._step(step) for steps in lowered for step in steps]
        self._unwritten = self._new(graph.results.values())
        self.result_slots = {storage: self._slots[version] for storage, version in graph.results.items()}
        returned = set(graph.results.values())
        # A version goes back to the pool after its last use, for the next step to take.
        last_uses = {slot: step for step in self._steps for slot in (array[1] for array in step.arrays)}
        for version, slot in self._slots.items():
            if not version.is_input and version not in returned:
                last_uses[slot].frees.append(slot)

    def _new(self, versions: Any) -> list[tuple[int, Version]]:
        return [(self._slots.setdefault(x, len(self._slots)), x) for x in versions if x not in self._slots]

    def _step(self, step: Node) -> _Step:
        outs = step.outs
        operands = [*step.inputs, *outs]
        views = [(gap, x) for gap, x in enumerate(operands) if isinstance(x, View)]
        allocates = self._new(view.version for _, view in views)
        checker = step.checker
        return _Step(
            checker or step.plan.run,
            checker is not None,
            [None if isinstance(x, View) or type(x) is TracedNumber else x for x in operands],
            [(gap, self._slots[view.version], view.layout, view.offset) for gap, view in views],
            [(gap, x._place) for gap, x in enumerate(operands) if type(x) is TracedNumber],
            allocates,
            [len(step.inputs) + which for which, view in enumerate(outs) if view.version.is_mutable],
            any(view.version.is_input for view in outs),
            [],
        )

    def run(self, inputs: Sequence[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Any]:
        """`starts` has the byte at which each input begins in its storage. Returns every slot's storage."""
        spare = len(self._slots) - len(inputs)
        storages: list[Any] = [*inputs, *[None] * spare]
        starts = [*starts, *[0] * spare]
        waiting: list[Callable[[], None]] = []
        for step in self._steps:
            if step.writes_input:  # nothing that follows a failed check may reach the caller's arrays
                _finish(waiting)
            for slot, version in step.allocates:
                storages[slot] = storage_of(allocate(version.device, version.layout))
            operands = step.operands.copy()
            for gap, slot, layout, offset in step.arrays:
                start = starts[slot]
                operands[gap] = view_of(
                    storages[slot], layout, offset + start // layout.dtype.itemsize if start else offset
                )
            for gap, place in step.numbers:
                operands[gap] = numbers[place]
            for gap in step.overwrites:
                announce_write(operands[gap])
            if step.is_check:
                waiting.append(step.run(*operands))
            else:
                step.run(operands)
            del operands
            for slot in step.frees:
                storages[slot] = None
        _finish(waiting)
        for slot, version in self._unwritten:
            storages[slot] = storage_of(allocate(version.device, version.layout))
        return storages


def _finish(waiting: list[Callable[[], None]]) -> None:
    for finish in waiting:
        finish()
    waiting.clear()
