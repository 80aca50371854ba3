"""Under `vmap`, a run of operations on small arrays becomes one kernel, in which a work-item takes an example."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.op import Op
from clarrays._core.plan import HostPlan, Plan, kept_property
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import offset_of, storage_of
from clarrays._fusion.graph import Graph
from clarrays._fusion.scheduler import schedule
from clarrays._loop_kernels.choice import best_placement
from clarrays._loop_kernels.kernel import LoopKernel
from clarrays._loop_kernels.lanes import combined_axes
from clarrays._loop_kernels.nest import Sweep, Task, Unfit, node_of
from clarrays._loop_kernels.placement import MOST_UNROLLED_TERMS, Home
from clarrays._replay.replay import Replay, replay_of

_FEWEST_KERNELS = 4  # that it must replace, as its ends no longer fuse with their neighbours
_MOST_STEPS = 1500  # in one kernel, which bounds a compiler's time


def with_small_steps_joined(
    steps: Sequence[Call | Check], inputs: Collection[Storage], results: Collection[Storage]
) -> list[Call | Check]:
    callers, joined = set(inputs), list[Call | Check]()
    last_use = {x: time for time, step in enumerate(steps) for x in storages_of(step)}
    last_use |= dict.fromkeys(results, len(steps))
    existing, time = set(inputs), 0
    for run, sweeps in _runs(steps, callers):
        time += len(run)
        used = dict.fromkeys(x for step in run for x in storages_of(step))
        written = {x.storage for sweep in sweeps for x in sweep.results}
        given = [x for x in used if x in existing and x not in written]
        kept = [x for x in used if x in written and (last_use[x] >= time or x in existing)]
        call = len(sweeps) >= _FEWEST_KERNELS and _as_one(run, sweeps, given, kept, [x for x in kept if x in existing])
        joined += [call] if call else run
        existing.update(used)
    return joined


def _runs(steps: Sequence[Call | Check], callers: set[Storage]) -> Iterator[tuple[list[Call | Check], list[Sweep]]]:
    """A run of steps that cannot be joined has no sweeps."""
    pairs = ((step, _small_sweep(step, callers)) for step in steps)
    for _, group in itertools.groupby(pairs, lambda pair: pair[1] and pair[1].views[0].storage.device):
        while run := list(itertools.islice(group, _MOST_STEPS)):
            yield [step for step, _ in run], [sweep for _, sweep in run if sweep]


def _small_sweep(step: Call | Check, callers: set[Storage]) -> Sweep | None:
    try:
        sweep = node_of(step)
    except Unfit:
        return None
    assert isinstance(sweep, Sweep)
    is_small = math.prod(sweep.form.shape[axis] for axis in combined_axes(sweep)) <= MOST_UNROLLED_TERMS
    return sweep if is_small and callers.isdisjoint(x.storage for x in sweep.results) else None


def _as_one(
    run: Sequence[Call | Check],
    sweeps: Sequence[Sweep],
    given: list[Storage],
    kept: list[Storage],
    updated: list[Storage],
) -> Call | None:
    numbers = {x._place: x for sweep in sweeps for x in sweep.inputs if is_per_call(x)}
    task = Task(sweeps[0].views[0].storage.device, sweeps, [*given, *numbers.values()], kept, updated)
    try:
        placement, _ = best_placement(task)
        in_registers = all(placement.homes[x] is Home.REGISTERS for x in placement.lanes.of_storages)
        if not in_registers or len(schedule(Graph(run, given + updated, kept))) < _FEWEST_KERNELS:
            return None
        kernel = run_in(None, LoopKernel, task, "small_steps")
    except Unfit:
        return None
    inputs = [*(view_of(x, x.layout, 0) for x in given), *numbers.values()]
    plan = kernel.listed or _CheckedPlan(kernel, task, run)
    return Call(Op(), plan, inputs, [view_of(x, x.layout, 0) for x in kept], [x in updated for x in kept])


class _CheckedPlan(HostPlan):
    """If the kernel gives up, the steps run as they would have without it."""

    def __init__(self, kernel: LoopKernel, task: Task, steps: Sequence[Call | Check]) -> None:
        self._kernel, self._task, self._steps, self.device = kernel, task, steps, task.device

    def listed(self, inputs: Sequence[CLArray]) -> Plan | None:
        return None

    @kept_property
    def _replay(self) -> Replay:
        return replay_of(Graph(self._steps, self._task.outside, ()))

    def run(self, operands: Sequence[Any]) -> None:
        if not run_in(None, self._kernel.run, operands):
            arrays = [x for x in operands if type(x) is CLArray]
            pairs = zip(self._task.inputs, operands, strict=False)
            numbers: Any = {own._place: x for own, x in pairs if is_per_call(own)}
            self._replay.run(list(map(storage_of, arrays)), [offset_of(x) * x.itemsize for x in arrays], numbers)
