"""Runs bodies on real arrays, as fused replays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.bind import bind, plan_for
from clarrays._core.layout import Layout, contiguous
from clarrays._core.stack import run_in
from clarrays._core.trace import Trace
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._primitives.map.filling import ASSIGN, copied_as
from clarrays._runtime.launch_list import Place
from clarrays._transforms.control_flow.body import Body
from clarrays._transforms.jit.graph import Graph
from clarrays._transforms.jit.nodes import misalignment
from clarrays._transforms.jit.repeated import RepeatedReplay
from clarrays._transforms.jit.replay import streamlined
from clarrays._transforms.jit.stages import Stages, is_run_by_host, runnable

# Not the usual copy, so that `jit` never takes a row, which may start anywhere, for another copy of the same values.
_STORE = replace(ASSIGN)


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
        self._replay: Any
        if any(map(is_run_by_host, trace.steps)):
            self._replay = Stages(trace.steps, self._inputs + self._targets, ())
        else:
            self._replay = streamlined(
                partial(RepeatedReplay, Graph(trace.steps, self._inputs, self._targets, renews=True))
            )

    def __call__(self, arrays: Sequence[CLArray]) -> None:
        places = []
        for slot, (x, shift) in enumerate(zip(arrays, self._shifts, strict=True)):
            moves = slot < self._count or slot >= len(self._inputs)
            step = layout_of(x).strides[0] * x.itemsize if moves else 0
            start = _start(x) - shift + step * (self._length - 1) * self._reverse
            places.append(Place(storage_of(x).buffer, start, -step if self._reverse else step))
        if isinstance(self._replay, RepeatedReplay):
            self._repeat(self._replay, arrays, places)
            return
        storages = list(map(storage_of, arrays))
        for turn in range(self._length):
            self._replay.run(storages, [x.start + turn * x.step for x in places], ())

    def _repeat(self, replay: RepeatedReplay, arrays: Sequence[CLArray], places: list[Place]) -> None:
        slots = replay.result_slots
        exchanged = {slot: slots[storage] for slot, storage in enumerate(self._inputs) if storage in slots}
        spares = {slot: allocate(arrays[slot].device, self._inputs[slot].layout) for slot in exchanged}
        places += [Place(storage_of(spare).buffer, 0, 0) for spare in spares.values()]
        replay.repeat(self._length, places, exchanged)
        for slot, spare in spares.items() if self._length % 2 else ():
            plan_for(ASSIGN, [spare], [arrays[slot]]).run([spare, arrays[slot]])  # no transform may see this copy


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
