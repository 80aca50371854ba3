"""A run of operations with few elements in each lane becomes one kernel, in which a work-item takes a lane.

That serves small arrays under `vmap`, and large arrays with a short axis, such as the components of a field.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, view_of
from clarrays._core.kept import kept_property
from clarrays._core.op import Op
from clarrays._core.plan import HostPlan, Plan
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import offset_of, storage_of
from clarrays._fusion.graph import Graph
from clarrays._fusion.group import Group
from clarrays._fusion.nodes import Node
from clarrays._fusion.scheduler import cost_of, schedule
from clarrays._loop_kernels.choice import best_placement
from clarrays._loop_kernels.kernel import LoopKernel
from clarrays._loop_kernels.lanes import combined_axes
from clarrays._loop_kernels.nest import Sweep, Task, Unfit, node_of
from clarrays._loop_kernels.placement import MOST_UNROLLED_TERMS, Home
from clarrays._replay.replay import RenewedReplay, Replay, replay_of

_FEWEST_KERNELS = 3  # that it must replace, as its ends no longer fuse with their neighbours
_WORTHWHILE = 0.8  # of the cost without it
_LARGE = 1 << 16  # elements. Smaller arrays outside `vmap` have few lanes, and would not repay the compiling
MOST_JOINED_STEPS = 1500  # in one kernel, which bounds a compiler's time


class _Joined(NamedTuple):
    steps: Sequence[Call | Check]
    task: Task

    def as_call(self, plan: Plan | None = None) -> Call:
        task = self.task
        inputs, results = (
            [view_of(x, x.layout, 0) if isinstance(x, Storage) else x for x in own]
            for own in (task.inputs, task.results)
        )
        return Call(Op(), plan, inputs, results, [x in task.updated for x in task.results])

    def built(self) -> Sequence[Call | Check]:
        try:
            kernel = run_in(None, LoopKernel, self.task, "small_steps")
        except Unfit:
            return self.steps
        return [self.as_call(kernel.listed or _CheckedPlan(kernel, self.task, self.steps))]


def with_small_steps_joined(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage], has_batches: bool
) -> Sequence[Call | Check]:
    sizes = (x.size for step in steps if isinstance(step, Call) for x in step.results)
    if not has_batches and max(sizes, default=0) < _LARGE:
        return steps
    parts = list(_parts(steps, inputs, results, 0 if has_batches else _LARGE))
    if not any(isinstance(x, _Joined) for x in parts):
        return steps
    joined = [x.as_call() if isinstance(x, _Joined) else x for x in parts]
    cost, before = (cost_of(schedule(Graph(each, inputs, results))) for each in (joined, steps))
    saved_at_most = sum(cost_of(_scheduled(x)) for x in parts if isinstance(x, _Joined))
    if before - cost < (1 - _WORTHWHILE) * saved_at_most:
        return steps
    return [step for x in parts for step in (x.built() if isinstance(x, _Joined) else [x])]


def _parts(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage], least_size: int
) -> Iterator[Call | Check | _Joined]:
    last_use = {x: time for time, step in enumerate(steps) for x in storages_of(step)}
    last_use |= dict.fromkeys(results, len(steps))
    existing, time = set(inputs), 0
    for run, sweeps in _runs(steps, set(inputs)):
        time += len(run)
        used = dict.fromkeys(x for step in run for x in storages_of(step))
        if len(sweeps) < _FEWEST_KERNELS or max(math.prod(x.form.shape) for x in sweeps) < least_size:
            yield from run
        else:
            written = {x.storage for sweep in sweeps for x in sweep.results}
            numbers = {x._place: x for sweep in sweeps for x in sweep.inputs if is_per_call(x)}
            given = [*(x for x in used if x in existing and x not in written), *numbers.values()]
            kept = [x for x in used if x in written and (last_use[x] >= time or x in existing)]
            joined = _Joined(
                run, Task(next(iter(used)).device, sweeps, given, kept, [x for x in kept if x in existing])
            )
            yield from [joined] if len(_scheduled(joined)) >= _FEWEST_KERNELS and _fits_registers(joined.task) else run
        existing.update(used)


def _runs(steps: Sequence[Call | Check], callers: set[Storage]) -> Iterator[tuple[list[Call | Check], list[Sweep]]]:
    """A run of steps that cannot be joined has no sweeps."""
    pairs = ((step, _small_sweep(step, callers)) for step in steps)
    for _, group in itertools.groupby(pairs, lambda pair: pair[1] and pair[1].views[0].storage.device):
        while run := list(itertools.islice(group, MOST_JOINED_STEPS)):
            yield [step for step, _ in run], [sweep for _, sweep in run if sweep]


def _small_sweep(step: Call | Check, callers: set[Storage]) -> Sweep | None:
    """None if the step takes a long total, writes to the caller's array, or shifts elements along a long axis."""
    try:
        sweep = node_of(step)
    except Unfit:
        return None
    assert isinstance(sweep, Sweep)
    is_short = math.prod(sweep.form.shape[axis] for axis in combined_axes(sweep)) <= MOST_UNROLLED_TERMS
    own = (x for x in sweep.views if x.storage not in callers)
    axes = ((x.storage.layout.size, *axis) for x in own for axis in zip(x.shape, x.strides, strict=True))
    is_cut = any(size > MOST_UNROLLED_TERMS and stride and whole % (size * stride) for whole, size, stride in axes)
    return sweep if is_short and not is_cut and callers.isdisjoint(x.storage for x in sweep.results) else None


def _scheduled(joined: _Joined) -> list[Group | Node]:
    task = joined.task
    return schedule(Graph(joined.steps, [x for x in task.outside if x in task.given], task.results))


def _fits_registers(task: Task) -> bool:
    try:
        placement, _ = best_placement(task)
    except Unfit:
        return False
    return placement.style.team == 1 and all(placement.homes[x] is Home.REGISTERS for x in placement.lanes.of_storages)


class _CheckedPlan(HostPlan):
    """If the kernel gives up, the steps run as they would have without it."""

    def __init__(self, kernel: LoopKernel, task: Task, steps: Sequence[Call | Check]) -> None:
        self._kernel, self._task, self._steps, self.device = kernel, task, steps, task.device

    def listed(self, inputs: Sequence[CLArray]) -> Plan | None:
        return None

    @kept_property
    def _replay(self) -> Replay | RenewedReplay:
        return replay_of(Graph(self._steps, self._task.outside, ()))

    def run(self, operands: Sequence[Any]) -> None:
        if not run_in(None, self._kernel.run, operands):
            arrays = [x for x in operands if type(x) is CLArray]
            pairs = zip(self._task.inputs, operands, strict=False)
            numbers: Any = {own._place: x for own, x in pairs if is_per_call(own)}
            self._replay.run(list(map(storage_of, arrays)), [offset_of(x) * x.itemsize for x in arrays], numbers)
