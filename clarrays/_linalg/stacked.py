"""The base of the factorisations as operations. Each is an algorithm in array code, traced once into a plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind_all
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Trace
from clarrays._core.views import broadcast_view, offset_of, parts_of, storage_of
from clarrays._primitives.map.filling import conformed
from clarrays._replay.scratch import sharing
from clarrays._runtime.device import Device
from clarrays._runtime.launch_list import LaunchList
from clarrays._runtime.launches import ArrayArgument, BufferOf, Launch, OffsetOf, ScalarOf, Scratch
from clarrays._runtime.programs import built_together
from clarrays._runtime.selection import use_device


class Stacked(Op):
    """Its operands are stacks of one shape, of matrices unless `core_ranks` says otherwise. They are not empty."""

    core_ranks: tuple[int, ...] = (2, 2)
    result_count = 1

    def __call__(self, *arrays: CLArray) -> Sequence[CLArray]:
        return bind_all(self, arrays, [None] * self.result_count)

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        """The results, for stacks with one leading axis. An operand may start anywhere, so a product needs a copy."""
        raise NotImplementedError

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        return run_in(None, _ListedPlan, self, device, inputs)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return self(*(broadcast_view(x, (call.size, *x.shape[1:])) for x in call.inputs))


class _ListedPlan(Plan):
    """The launches of an algorithm's steps, in turn. Unlike `jit` it fuses none, so no size needs a build."""

    def __init__(self, op: Stacked, device: Device, inputs: Sequence[Layout]) -> None:
        trace, stack = Trace(), inputs[0].shape[: -op.core_ranks[0]]
        spans = (contiguous(x.dtype, (x.highest - x.lowest + 1,)) for x in inputs)
        given = [view_of(trace.new_storage(device, span), x, -x.lowest) for x, span in zip(inputs, spans, strict=True)]

        def run() -> list[CLArray]:
            with use_device(device):
                results = op.algorithm(*(x.reshape(math.prod(stack), *x.shape[len(stack) :]) for x in given))
            return [conformed(x, contiguous(x.dtype, x.shape)) for x in results]

        results = run_in(trace, run)
        assert not trace.captured
        self._steps, self._given = trace.steps, given
        self._places = {storage_of(x): place for place, x in enumerate([*given, *results])}
        super().__init__(device, inputs, [contiguous(x.dtype, stack + x.shape[1:]) for x in results], self._launches_on)

    def _launches_on(self, *operands: ArrayArgument) -> list[Launch]:
        return sharing(built_together(partial(self._launches_of_steps, operands)), None)

    def _launches_of_steps(self, operands: Sequence[ArrayArgument]) -> list[Launch]:
        temporaries: dict[Storage, Scratch] = {}

        def argument(x: CLArray) -> ArrayArgument:
            storage, _, offset = parts_of(x)
            if (place := self._places.get(storage)) is None:
                return ArrayArgument(temporaries.setdefault(storage, Scratch(storage.layout.nbytes)), offset)
            if place >= len(self._given):  # a new array starts where its buffer does
                return ArrayArgument(operands[place].buffer, offset)
            start = offset_of(self._given[place]) * self._given[place].itemsize // x.itemsize
            return ArrayArgument(operands[place].buffer, OffsetOf(place, x.itemsize, offset - start))

        def filled_in(own: Sequence[Any], x: Any) -> Any:
            if isinstance(x, BufferOf | OffsetOf):
                return argument(own[x.operand])[isinstance(x, OffsetOf)]
            return x.pack(own[x.operand]) if isinstance(x, ScalarOf) else x

        launches = []
        for step in self._steps:
            assert isinstance(step, Call)
            fill = partial(filled_in, [*step.inputs, *step.results])
            launches += [x._replace(arguments=tuple(map(fill, x.arguments))) for x in step.plan.launches_for_replay()]
        return launches

    def _runner(self) -> Callable[[Sequence[Any]], None]:
        launches = LaunchList(self.device, self.launches)

        def run(operands: Sequence[CLArray]) -> None:
            buffers = [storage_of(x).buffer for x in operands]
            launches.run(buffers, [offset_of(x) * x.itemsize for x in operands], ())

        return run
