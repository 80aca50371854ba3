"""Runs bodies on real arrays, as fused replays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.bind import bind
from clarrays._core.layout import Layout, contiguous
from clarrays._core.plan import Plan
from clarrays._core.stack import run_in
from clarrays._core.trace import Trace
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._fusion.graph import Graph
from clarrays._fusion.nodes import misalignment
from clarrays._fusion.scheduler import schedule
from clarrays._primitives.map.filling import ASSIGN, copied_as, copied_unseen
from clarrays._replay.repeated import ListedReplay, RepeatedReplay
from clarrays._replay.replay import Replay, streamlined
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import are_builds_deferred
from clarrays._runtime.launch_list import Place
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.racing import Renewed
from clarrays._transforms.control_flow.body import Body
from clarrays._transforms.control_flow.small_steps import with_small_steps_joined
from clarrays._transforms.control_flow.stages import Stages, is_run_by_host, runnable, with_loops_listed

# Not the usual copy, so that `jit` never takes a row, which may start anywhere, for another copy of the same values.
_STORE = replace(ASSIGN)

MOST_UNROLLED = 128  # launches. Each needs a kernel object of its own, which is slow to make


class Runner:
    """Runs a body once. Its results are written to given arrays."""

    def __init__(self, body: Body) -> None:
        trace = Trace()
        parameters = [_stand_in(trace, body, layout) for layout in body.layouts[: body.parameters]]
        targets = [_stand_in(trace, body, contiguous(x.layout.dtype, x.layout.shape)) for x in body.results]
        run_in(trace, lambda: [bind(_STORE, pair[:1], pair[1]) for pair in zip(body(parameters), targets, strict=True)])
        self._replay = runnable(trace.steps, list(map(storage_of, parameters + targets)), ())

    def __call__(self, arrays: Sequence[CLArray]) -> None:
        self._replay.run(list(map(storage_of, arrays)), list(map(_start, arrays)), ())


class LoopRunner:
    """Runs a body once for each row of some arrays, and writes its results to the rows of others."""

    def __init__(self, body: Body, xs: Sequence[Layout], length: int, reverse: bool, aligned: Sequence[bool]) -> None:
        self._length, self._reverse, self._count = length, reverse, len(xs)
        trace = Trace()
        rows = list(map(partial(_row_stand_in, trace, body), xs, aligned))
        shared = [_stand_in(trace, body, layout) for layout in body.layouts[len(xs) : body.parameters]]
        targets = [_stand_in(trace, body, contiguous(x.layout.dtype, x.layout.shape)) for x in body.results]

        def step() -> None:
            # A copy of a row is dropped if the row is aligned and dense, and else is mostly fused into its readers.
            results = body([*map(copied_as, rows, body.layouts), *shared])
            for result, target in zip(results, targets, strict=True):
                bind(_STORE, (result,), target)

        run_in(trace, step)
        self._shifts = [offset_of(x) * x.itemsize for x in (*rows, *shared, *targets)]
        self._inputs, self._targets = list(map(storage_of, rows + shared)), list(map(storage_of, targets))
        self._steps = with_loops_listed(with_small_steps_joined(trace.steps, self._inputs + self._targets, (), False))

    @cached_property
    def _graph(self) -> Graph | None:
        """None if the host has to step in during a turn."""
        if any(map(is_run_by_host, self._steps)):
            return None
        return Graph(self._steps, self._inputs, self._targets, renews=True)

    @cached_property
    def _replay(self) -> Renewed[RepeatedReplay] | Stages:
        if self._graph is None:
            return Stages(self._steps, self._inputs + self._targets, ())
        return streamlined(partial(RepeatedReplay, self._graph))

    def _walks(self, layouts: Iterable[Layout]) -> list[tuple[int, int]]:
        """For each operand, in bytes: where its stand-in begins in the first turn, and how far it moves in each."""
        walks = []
        for slot, (layout, shift) in enumerate(zip(layouts, self._shifts, strict=True)):
            moves = slot < self._count or slot >= len(self._inputs)
            step = layout.strides[0] * layout.dtype.itemsize if moves else 0
            walks.append((step * (self._length - 1) - shift, -step) if self._reverse else (-shift, step))
        return walks

    def _exchanged(self, replay: Replay) -> dict[int, int]:
        slots = replay.result_slots
        return {slot: slots[storage] for slot, storage in enumerate(self._inputs) if storage in slots}

    def __call__(self, arrays: Sequence[CLArray]) -> None:
        self.run_turns(self._length, arrays)

    def run_turns(self, count: int, arrays: Sequence[CLArray]) -> None:
        """A body with no rows and no results may be run any number of times."""
        walks = zip(arrays, self._walks(map(layout_of, arrays)), strict=True)
        places = [Place(storage_of(x).buffer, _start(x) + first, step) for x, (first, step) in walks]
        if isinstance(self._replay, Renewed):
            self._repeat(self._replay.current(runs=count), count, arrays, places)
            return
        storages = list(map(storage_of, arrays))
        for turn in range(count):
            self._replay.run(storages, [x.start + turn * x.step for x in places], ())

    def _repeat(self, replay: RepeatedReplay, count: int, arrays: Sequence[CLArray], places: list[Place]) -> None:
        exchanged = self._exchanged(replay)
        spares = {slot: allocate(arrays[slot].device, self._inputs[slot].layout) for slot in exchanged}
        places += [Place(storage_of(spare).buffer, 0, 0) for spare in spares.values()]
        replay.repeat(count, places, exchanged)
        for slot, spare in spares.items() if count % 2 else ():
            copied_unseen(spare, arrays[slot])

    def unrolled(self, device: Device, inputs: Sequence[Layout], results: Sequence[Layout]) -> Plan | None:
        """A plan that lists the launches of all the turns, which saves the host's work around a short loop."""
        graph = self._graph
        if graph is None or any(node.check for node in graph.nodes):
            return None
        inner = sum(node.plan.most_launches for node in graph.nodes if isinstance(node.plan, _UnrolledPlan))
        if (count := self._length * (len(schedule(graph)) + inner)) > MOST_UNROLLED:
            return None
        plan = _UnrolledPlan(device, inputs, results, partial(self._all_launches, device, graph, [*inputs, *results]))
        plan.most_launches = count
        return plan

    def _all_launches(
        self, device: Device, graph: Graph, layouts: Sequence[Layout], *operands: ArrayArgument
    ) -> Iterator[Launch]:
        step = ListedReplay(graph, is_streamlined=are_builds_deferred())
        exchanged = self._exchanged(step)
        places = [Place(x.buffer, *walk) for x, walk in zip(operands, self._walks(layouts), strict=True)]
        places += [Place(Scratch(layouts[slot].nbytes), 0, 0) for slot in exchanged]
        yield from step.launches_of_turns(self._length, places, exchanged)
        for slot, spare in exchanged.items() if self._length % 2 else ():
            copy = ASSIGN.plan(device, [layouts[slot]], [layouts[slot]])
            yield from copy.launches_on(ArrayArgument(places[spare].buffer), operands[slot])


class _UnrolledPlan(Plan):
    most_launches: int


def _start(x: CLArray) -> int:
    return offset_of(x) * x.itemsize


def _stand_in(trace: Trace, body: Body, layout: Layout) -> CLArray:
    return view_of(trace.new_storage(body.device, layout), layout, 0)


def are_rows_aligned(xs: CLArray) -> bool:
    layout = layout_of(xs)
    return not (misalignment(offset_of(xs), layout) or misalignment(layout.strides[0], layout))


def _row_stand_in(trace: Trace, body: Body, xs: Layout, is_aligned: bool) -> CLArray:
    """It starts at an offset that shows whether every row is aligned."""
    row = xs.permuted(range(1, len(xs.shape)))
    offset = -row.lowest + (not is_aligned)
    return view_of(trace.new_storage(body.device, contiguous(xs.dtype, (offset + row.highest + 1,))), row, offset)


def is_true(flag: CLArray) -> bool:
    """The one small read that a condition costs."""
    host = np.empty((), flag.dtype)
    flag.device._queue.download(storage_of(flag).buffer, _start(flag), host)
    return bool(host)
