"""Runs a loop that could not be rolled as eager code does. To fuse it would cost many times more than running it."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind
from clarrays._core.layout import Layout
from clarrays._core.op import Op
from clarrays._core.plan import HostPlan, Plan
from clarrays._core.saved import announce_write
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage, new_storage
from clarrays._core.trace import Call, Check, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import is_same_view, layout_of, offset_of, parts_of, storage_of
from clarrays._primitives.indexing.op import GATHER
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.map.op import Map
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
    shapes = {plan: _walked_layouts(call) for plan, call in calls.items()}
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
    margin = 3 * (times[-1] - times[0]) // count  # for the turns at its ends, in which axes may vanish
    return range(max(times[0] - margin, 0), min(times[-1] + margin + 1, len(steps)))


def _walked_layouts(call: Call) -> list[Layout]:
    """A gather's table is left out, as gathers from tables of any length fuse into one kernel."""
    return [layout_of(x) for x in list(operands_of(call))[call.op is GATHER :] if type(x) is CLArray]


def _as_one_step(steps: Sequence[Call | Check], outside: Sequence[Storage], existing: Collection[Storage]) -> Call:
    """`outside` has the storages that other steps use too."""
    written = {storage_of(x) for step in steps if isinstance(step, Call) for x in step.results}
    numbers = {x._place: x for step in steps if isinstance(step, Call) for x in step.inputs if is_per_call(x)}
    reads = [x for x in outside if x in existing and x not in written]
    writes = [x for x in outside if x not in existing or x in written]
    inputs, results = ([view_of(x, x.layout, 0) for x in own] for own in (reads, writes))
    plan = _UnfusedPlan(steps, list(numbers), reads + writes)
    return Call(Op(), plan, [*numbers.values(), *inputs], results, [x in existing for x in writes])


def _without_copies(steps: Sequence[Call | Check], outside: Iterable[Storage]) -> list[Call | Check]:
    """Maps can read `x[i]` from `x`, unless that changes before they do. And in `x[i] = a + b`, one can write there."""
    last_use: dict[Storage, int] = {}
    writes: defaultdict[Storage, list[int]] = defaultdict(list)
    needed = set(outside)  # in memory of their own
    for time, step in enumerate(steps):
        is_map = isinstance(step, Call) and isinstance(step.op, Map) and len(step.results) == 1
        for x in operands_of(step):
            if type(x) is CLArray:
                storage, layout, _ = parts_of(x)
                last_use[storage] = time
                if not is_map or layout.dtype is not storage.layout.dtype:
                    needed.add(storage)
        for x in step.results if isinstance(step, Call) else ():
            writes[storage_of(x)].append(time)
    elements: dict[Storage, CLArray] = {}
    sources: set[Storage] = set()  # which are now read later than `last_use` says

    def resolved(x: Any) -> Any:
        element = elements.get(storage_of(x)) if type(x) is CLArray else None
        return x if element is None else view_of(storage_of(element), layout_of(x), offset_of(element))

    kept: list[Call | Check] = []
    for time, step in enumerate(steps):
        if isinstance(step, Call) and isinstance(step.op, Map):
            inputs, copy = list(map(resolved, step.inputs)), storage_of(step.results[0])
            is_element = step.op is ASSIGN and type(source := inputs[0]) is CLArray and not copy.layout.shape
            if is_element and source.dtype is copy.layout.dtype and copy not in needed and len(writes[copy]) == 1:
                changes = writes[storage_of(source)]
                if bisect_left(changes, time) == bisect_left(changes, last_use[copy]):
                    elements[copy] = source
                    sources.add(storage_of(source))
                    continue
            step = Call(step.op, step.plan, inputs, step.results, step.were_given)
            if kept and isinstance(before := kept[-1], Call) and _only_stores(step, before):
                temporary = storage_of(inputs[0])
                if last_use[temporary] == time and temporary not in needed and temporary not in sources:
                    kept[-1] = before._replace(results=step.results, were_given=step.were_given)
                    continue
        kept.append(step)
    return kept


def _only_stores(step: Call, before: Call) -> bool:
    """Whether it copies the new result of the map `before` into a view of that shape and dtype."""
    if step.op is not ASSIGN or not step.were_given[0] or not isinstance(before.op, Map) or any(before.were_given):
        return False
    (source,), (target,), made = step.inputs, step.results, before.results[0]
    is_result = type(source) is CLArray and is_same_view(source, made) and storage_of(target) is not storage_of(made)
    return is_result and (made.shape, made.dtype) == (target.shape, target.dtype)


class _Instruction(NamedTuple):
    """A step whose operands are numbers of cells. Each distinct view or scalar has one."""

    step: Call | Check
    inputs: list[int]
    results: list[int]
    allocated: list[Storage]  # beforehand, as the step writes into them
    finished: list[int]  # the cells that it is the last to use


class _UnfusedPlan(HostPlan):
    """Its operands are the numbers that have these `places`, and then all of each of the `storages`."""

    def __init__(self, steps: Sequence[Call | Check], places: Sequence[int], storages: Sequence[Storage]) -> None:
        self.device, self._count, self._outside = storages_of(steps[0])[0].device, len(places), storages
        numbers = {place: cell for cell, place in enumerate(places)}
        self._cells: list[Any] = [None] * len(places)  # with only the constant scalars filled in
        self._views: dict[Storage, dict[tuple[Layout, int], int]] = {x: {} for x in storages}
        self._instructions: list[_Instruction] = []
        last_users: dict[Storage, _Instruction] = {}
        for step in _without_copies(steps, storages):
            count = 1 if isinstance(step, Check) else len(step.inputs)
            instruction = _Instruction(step, [], [], [], [])
            for position, x in enumerate(operands_of(step)):
                cell = len(self._cells)
                if type(x) is CLArray:
                    storage, layout, offset = parts_of(x)
                    if storage not in self._views:
                        self._views[storage] = {}
                        if position < count or len(step.results) > 1 or step.were_given[0]:  # type: ignore[union-attr]
                            instruction.allocated.append(storage)
                    cell, last_users[storage] = self._views[storage].setdefault((layout, offset), cell), instruction
                elif is_per_call(x):
                    cell = numbers[x._place]
                if cell == len(self._cells):
                    self._cells.append(None if type(x) is CLArray else x)
                (instruction.inputs if position < count else instruction.results).append(cell)
            self._instructions.append(instruction)
        for storage, instruction in last_users.items():
            instruction.finished.extend(self._views[storage].values())

    def listed(self, inputs: Sequence[CLArray]) -> Plan | None:
        return None

    def run(self, operands: Sequence[Any]) -> None:
        run_in(None, self._run, operands)

    def _run(self, operands: Sequence[Any]) -> None:
        cells, views = [*operands[: self._count], *self._cells[self._count :]], self._views
        content = cells.__getitem__

        def fill_in(traced: Storage, real: Storage, start: int = 0) -> None:
            for (layout, offset), cell in views[traced].items():
                cells[cell] = view_of(real, layout, offset + start // layout.dtype.itemsize)

        for traced, whole in zip(self._outside, operands[self._count :], strict=True):
            fill_in(traced, storage_of(whole), offset_of(whole) * whole.itemsize)
        for step, inputs, results, allocated, finished in self._instructions:
            for traced in allocated:
                fill_in(traced, new_storage(traced.device, traced.layout))
            if isinstance(step, Check):
                step.start(cells[inputs[0]])()
            elif (out := cells[results[0]]) is None:
                made = cells[results[0]] = bind(step.op, tuple(map(content, inputs)))
                if len(views[traced := storage_of(step.results[0])]) > 1:
                    fill_in(traced, storage_of(made))
            elif len(results) == 1 and step.were_given[0]:
                bind(step.op, tuple(map(content, inputs)), out)
            else:
                for cell in results:
                    announce_write(cells[cell])
                step.plan.run(list(map(content, inputs + results)))
            for cell in finished:
                cells[cell] = None
