"""The steps that each call of a jitted function runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.bind import announce_write
from clarrays._core.layout import Layout
from clarrays._core.storage import Storage
from clarrays._core.traced_number import TracedNumber
from clarrays._transforms.jit.fusion import schedule
from clarrays._transforms.jit.graph import Buffer, Graph, Node, View
from clarrays._transforms.jit.group import Group
from clarrays._transforms.jit.lowering import Fused, lower


class _Step(NamedTuple):
    run: Callable[..., Any]
    is_check: bool
    operands: list[Any]  # the scalars, with gaps for the rest; an `out` comes last
    arrays: list[tuple[int, int, Layout, int]]  # a gap, and the slot, layout and offset that fill it
    numbers: list[tuple[int, int]]  # a gap, and the traced number that fills it
    has_out: bool
    allocates: list[tuple[int, Buffer]]
    overwrites: list[int]  # the operands that are changed in place
    writes_input: bool
    makes: int | None  # the slot for the array that `run` returns
    frees: list[int]


class Replay:
    """Buffers have numbered slots, the graph's inputs first."""

    def __init__(self, graph: Graph) -> None:
        self._slots = {buffer: slot for slot, buffer in enumerate(graph.inputs)}
        lowered = (lower(step) if isinstance(step, Group) else [step] for step in schedule(graph))
        self._steps = [self._step(step) for steps in lowered for step in steps]
        self._unwritten = self._new(graph.results.values())
        self.result_slots = {storage: self._slots[buffer] for storage, buffer in graph.results.items()}
        returned = set(graph.results.values())
        # A buffer goes back to the pool after its last use, for the next step to take.
        last_uses = {slot: step for step in self._steps for slot in [*(array[1] for array in step.arrays), step.makes]}
        for buffer, slot in self._slots.items():
            if not buffer.is_input and buffer not in returned:
                last_uses[slot].frees.append(slot)

    def _new(self, buffers: Any) -> list[tuple[int, Buffer]]:
        return [(self._slots.setdefault(x, len(self._slots)), x) for x in buffers if x not in self._slots]

    def _step(self, step: Node | Fused) -> _Step:
        outs = step.outs if isinstance(step, Fused) else [step.out] if step.out and step.has_out else []
        operands = [*step.inputs, *outs]
        views = [(gap, x) for gap, x in enumerate(operands) if isinstance(x, View)]
        allocates = self._new(view.buffer for _, view in views)
        made = step.out.buffer if isinstance(step, Node) and step.out and not step.has_out else None
        checker = step.checker if isinstance(step, Node) else None
        return _Step(
            checker or step.plan.run,
            checker is not None,
            [None if isinstance(x, View) or type(x) is TracedNumber else x for x in operands],
            [(gap, self._slots[view.buffer], view.layout, view.offset) for gap, view in views],
            [(gap, x._place) for gap, x in enumerate(operands) if type(x) is TracedNumber],
            isinstance(step, Node) and step.has_out,
            allocates,
            [len(step.inputs) + which for which, view in enumerate(outs) if view.buffer.is_mutable],
            any(view.buffer.is_input for view in outs),
            None if made is None else self._slots.setdefault(made, len(self._slots)),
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
            for slot, buffer in step.allocates:
                storages[slot] = allocate(buffer.device, buffer.layout)._storage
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
            elif step.makes is None:
                out: CLArray | None = operands.pop() if step.has_out else None
                step.run(operands, out)
            else:
                storages[step.makes] = step.run(operands, None)._storage
            operands = out = None  # type: ignore[assignment]
            for slot in step.frees:
                storages[slot] = None
        _finish(waiting)
        for slot, buffer in self._unwritten:
            storages[slot] = allocate(buffer.device, buffer.layout)._storage
        return storages


def _finish(waiting: list[Callable[[], None]]) -> None:
    for finish in waiting:
        finish()
    waiting.clear()
