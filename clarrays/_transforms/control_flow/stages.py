"""A trace that holds loops or branches. The host runs those, and the steps between them are replayed as usual."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from clarrays._core.array import CLArray, view_of
from clarrays._core.plan import HostPlan
from clarrays._core.saved import announce_write
from clarrays._core.storage import Storage, new_storage
from clarrays._core.trace import Call, Check, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import parts_of, storage_of
from clarrays._fusion.graph import Graph
from clarrays._replay.replay import RenewedReplay, Replay, replay_of
from clarrays._runtime.profile import note_stepwise
from clarrays._transforms.control_flow.small_steps import with_small_steps_joined

_Stage = Callable[[dict[Storage, tuple[Storage, int]], Sequence[Any]], None]


class Runnable(Protocol):
    result_slots: dict[Storage, int]

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        """See `Replay`."""


def runnable(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage], *, has_batches: bool = False
) -> Runnable:
    steps = with_small_steps_joined(live_steps(steps, [*inputs, *results]), inputs, results, has_batches)
    steps = with_loops_listed(steps)
    made = (
        Stages(steps, inputs, results) if any(map(is_run_by_host, steps)) else replay_of(Graph(steps, inputs, results))
    )
    reasons = [x.plan.why_stepwise for x in steps if isinstance(x, Call) and not is_run_by_host(x)]
    return _Explained(made, reasons) if any(reasons) else made


def with_loops_listed(steps: Iterable[Call | Check]) -> list[Call | Check]:
    """A loop of few launches takes its place among those around it."""

    def listed(step: Call | Check) -> Call | Check:
        if isinstance(step, Call) and is_run_by_host(step):
            return step._replace(plan=step.plan.listed(step.inputs) or step.plan)
        return step

    return list(map(listed, steps))


class _Explained:
    """Tells a profile why some of the listed loops are not one kernel."""

    def __init__(self, inner: Runnable, reasons: Sequence[str]) -> None:
        self._inner, self._reasons, self.result_slots = inner, set(filter(None, reasons)), inner.result_slots

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        for reason in self._reasons:
            note_stepwise(reason)
        return self._inner.run(inputs, starts, numbers)


def is_run_by_host(step: Call | Check) -> bool:
    return isinstance(step, Call) and isinstance(step.plan, HostPlan)


class Stages:
    """It is run as a `Replay` is. Values pass from stage to stage in real storages, each freed after its last use."""

    def __init__(self, steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage]) -> None:
        self._inputs, self._outputs = inputs, list(dict.fromkeys([*inputs, *results]))
        self.result_slots = {storage: slot for slot, storage in enumerate(self._outputs)}
        parts: list[list[Call | Check]] = []
        for by_host, run in itertools.groupby(live_steps(steps, self._outputs), is_run_by_host):
            found = list(run)
            parts += [[step] for step in found] if by_host else [found]
        used = [dict.fromkeys(storage for step in part for storage in storages_of(step)) for part in parts]
        last_use = {storage: time for time, storages in enumerate(used) for storage in storages}
        last_use |= dict.fromkeys(self._outputs, len(parts))
        self._stages: list[tuple[_Stage, list[Storage]]] = []
        existing = set(inputs)
        for time, (part, storages) in enumerate(zip(parts, used, strict=True)):
            given = [x for x in storages if x in existing]
            kept = [x for x in storages if x not in existing and last_use[x] > time]
            stage: _Stage
            if isinstance(part[0], Call) and is_run_by_host(part[0]):
                kept = [x for x in storages if x not in existing]
                stage = partial(_run_on_host, part[0], kept)
            else:
                stage = partial(_replay, replay_of(Graph(part, given, kept)), given, kept)
            existing.update(kept)
            self._stages.append((stage, [x for x in given + kept if last_use[x] == time]))
        self._never_written = [x for x in self._outputs if x not in existing]

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        real = dict(zip(self._inputs, zip(inputs, starts, strict=True), strict=True))
        for stage, finished in self._stages:
            stage(real, numbers)
            for storage in finished:
                del real[storage]
        _allocate(self._never_written, real)
        return [real[storage][0] for storage in self._outputs]


def live_steps(steps: Sequence[Call | Check], outputs: Iterable[Storage]) -> list[Call | Check]:
    wanted, live = set(outputs), []
    for step in reversed(steps):
        if isinstance(step, Check) or not wanted.isdisjoint(map(storage_of, step.results)):
            wanted.update(storages_of(step))
            live.append(step)
    return live[::-1]


def _allocate(storages: Iterable[Storage], real: dict[Storage, tuple[Storage, int]]) -> None:
    for x in storages:
        real[x] = new_storage(x.device, x.layout), 0


def _replay(
    replay: Replay | RenewedReplay,
    given: Sequence[Storage],
    kept: Sequence[Storage],
    real: dict[Storage, tuple[Storage, int]],
    numbers: Sequence[Any],
) -> None:
    storages = replay.run([real[x][0] for x in given], [real[x][1] for x in given], numbers)
    for x in kept:
        real[x] = storages[replay.result_slots[x]], 0


def _run_on_host(
    call: Call, new: Sequence[Storage], real: dict[Storage, tuple[Storage, int]], numbers: Sequence[Any]
) -> None:
    _allocate(new, real)

    def operand(x: Any) -> Any:
        if type(x) is not CLArray:
            return numbers[x._place] if is_per_call(x) else x
        traced, layout, offset = parts_of(x)
        storage, start = real[traced]
        return view_of(storage, layout, offset + start // layout.dtype.itemsize)

    operands = list(map(operand, (*call.inputs, *call.results)))
    for result in operands[len(call.inputs) :]:
        announce_write(result)
    call.plan.run(operands)
