"""Runs a loop that could not be rolled as eager code does. To fuse it would cost many times more than running it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.op import Op
from clarrays._core.plan import HostPlan, Plan
from clarrays._core.saved import announce_write
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage, new_storage
from clarrays._core.trace import Call, Check, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import layout_of, parts_of, storage_of
from clarrays._transforms.jit.long_traces.repeats import operands_of
from clarrays._transforms.jit.long_traces.rolled_loop import RolledLoop

# A network's trace is long because it has many weights. One that is longer than they explain comes from a loop.
_MOST_FUSED, _MOST_FUSED_FOR_AN_INPUT = 2000, 64
_SMALL = 1 << 14  # elements, for which a launch costs more than the work
# Evenly spaced lengths of axes, which show a loop whose shapes change. Each might need kernels of its own.
_FEWEST_SMALL_LENGTHS, _FEWEST_LENGTHS = 24, 128


def with_loops_unfused(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage]
) -> Sequence[Call | Check]:
    """With one step for each such stretch."""
    stretches, time = [], 0
    for is_rolled, group in itertools.groupby(steps, lambda x: isinstance(x, Call) and isinstance(x.op, RolledLoop)):
        run = list(group)
        if not is_rolled and (found := _loop_in(run, len(inputs))):
            stretches.append((time + found.start, time + found.stop))
        time += len(run)
    if not stretches:
        return steps
    used = list(map(storages_of, steps))
    last_use = {x: time for time, own in enumerate(used) for x in own} | dict.fromkeys(results, len(steps))
    existing, new, done = set(inputs), list[Call | Check](), 0
    for first, end in stretches:
        existing.update(*used[done:first])
        own = dict.fromkeys(itertools.chain.from_iterable(used[first:end]))
        outside = [x for x in own if x in existing or last_use[x] >= end]
        new += [*steps[done:first], _as_one_step(steps[first:end], outside, existing)]
        existing.update(outside)
        done = end
    return [*new, *steps[done:]]


def _loop_in(steps: Sequence[Call | Check], inputs: int) -> range:
    """The steps that are best left unfused, which mostly are none."""
    calls = {x.plan: x for x in steps if isinstance(x, Call)}
    shapes = {plan: [layout_of(x) for x in operands_of(call) if type(x) is CLArray] for plan, call in calls.items()}
    small = {plan for plan, own in shapes.items() if all(x.size <= _SMALL for x in own)}
    are_small = 2 * sum(isinstance(x, Check) or x.plan in small for x in steps) > len(steps)
    if are_small and len(steps) > _MOST_FUSED + _MOST_FUSED_FOR_AN_INPUT * inputs:
        return range(len(steps))
    lengths = sorted({length for own in shapes.values() for x in own for length in x.shape if length > 1})
    gaps = Counter(larger - smaller for smaller, larger in itertools.pairwise(lengths))
    gap, count = max(gaps.items(), key=lambda pair: pair[1], default=(0, 0))
    if count < (_FEWEST_SMALL_LENGTHS if are_small else _FEWEST_LENGTHS):
        return range(0)
    changing = {smaller for smaller, larger in itertools.pairwise(lengths) if larger - smaller == gap}
    plans = {plan for plan, own in shapes.items() if any(not changing.isdisjoint(x.shape) for x in own)}
    times = [time for time, x in enumerate(steps) if isinstance(x, Call) and x.plan in plans]
    return range(times[0], times[-1] + 1)


def _as_one_step(steps: Sequence[Call | Check], outside: Sequence[Storage], existing: Collection[Storage]) -> Call:
    """`outside` has the storages that other steps use too."""
    written = {storage_of(x) for step in steps if isinstance(step, Call) for x in step.results}
    numbers = {x._place: x for step in steps if isinstance(step, Call) for x in step.inputs if is_per_call(x)}
    reads = [x for x in outside if x in existing and x not in written]
    writes = [x for x in outside if x not in existing or x in written]
    inputs, results = ([view_of(x, x.layout, 0) for x in own] for own in (reads, writes))
    plan = _UnfusedPlan(steps, list(numbers), reads + writes)
    return Call(Op(), plan, [*numbers.values(), *inputs], results, [x in existing for x in writes])


class _UnfusedPlan(HostPlan):
    """Its operands are the numbers that have these `places`, and then all of each of the `storages`."""

    def __init__(self, steps: Sequence[Call | Check], places: Sequence[int], storages: Sequence[Storage]) -> None:
        self.device, self._count = storages_of(steps[0])[0].device, len(places)
        numbers = {place: which for which, place in enumerate(places)}
        # Each distinct operand has a cell, which a run fills in when its storage comes to be, and empties after it.
        self._cells: list[Any] = [None] * len(places)
        views: dict[Storage, dict[tuple[Any, int], int]] = {x: {} for x in storages}
        born: dict[Storage, int] = {}
        last_use: dict[Storage, int] = {}
        by_step = []
        for time, step in enumerate(steps):
            cells = []
            for x in operands_of(step):
                if type(x) is CLArray:
                    storage, layout, offset = parts_of(x)
                    if storage not in views:
                        views[storage], born[storage] = {}, time
                    cell, last_use[storage] = views[storage].setdefault((layout, offset), len(self._cells)), time
                    x = None
                else:
                    cell = numbers[x._place] if is_per_call(x) else len(self._cells)
                if cell == len(self._cells):
                    self._cells.append(x)
                cells.append(cell)
            by_step.append(cells)
        self._outside = [views[x] for x in storages]
        self._steps: list[tuple[Any, ...]] = [
            (step.plan, cells, [], [], list(itertools.compress(cells[len(step.inputs) :], step.were_given)))
            if isinstance(step, Call)
            else (_Checking(step), cells, [], [], ())
            for step, cells in zip(steps, by_step, strict=True)
        ]
        for storage, time in born.items():
            self._steps[time][2].append((storage.device, storage.layout, views[storage]))
            self._steps[last_use[storage]][3].extend(views[storage].values())

    def listed(self, inputs: Sequence[CLArray]) -> Plan | None:
        return None

    def run(self, operands: Sequence[Any]) -> None:
        run_in(None, self._run, operands)

    def _run(self, operands: Sequence[Any]) -> None:
        cells = [*operands[: self._count], *self._cells[self._count :]]
        for whole, views in zip(operands[self._count :], self._outside, strict=True):
            storage, own, start = parts_of(whole)
            for (layout, offset), cell in views.items():
                cells[cell] = view_of(storage, layout, offset + start * own.dtype.itemsize // layout.dtype.itemsize)
        for plan, used, made, finished, overwritten in self._steps:
            for device, own, views in made:
                storage = new_storage(device, own)
                for (layout, offset), cell in views.items():
                    cells[cell] = view_of(storage, layout, offset)
            for cell in overwritten:
                announce_write(cells[cell])
            plan.run([cells[cell] for cell in used])
            for cell in finished:
                cells[cell] = None


class _Checking:
    def __init__(self, check: Check) -> None:
        self._start = check.start

    def run(self, operands: Sequence[CLArray]) -> None:
        self._start(operands[0])()
