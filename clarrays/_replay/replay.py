"""From the kernels of a graph to the list of launches that each call of a jitted function runs."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from clarrays._core.saved import announce_write
from clarrays._core.storage import Storage, new_storage
from clarrays._core.trace import Check
from clarrays._fusion.graph import Graph
from clarrays._fusion.group import Group
from clarrays._fusion.lowering import lower
from clarrays._fusion.nodes import Node, Version, View
from clarrays._fusion.scheduler import schedule
from clarrays._replay.bundling import Step, bundled
from clarrays._replay.checks import DeviceChecks
from clarrays._replay.packing import packed
from clarrays._replay.scratch import borrowing, sharing
from clarrays._replay.slots import Slots
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import deferring_builds, first_working
from clarrays._runtime.launch_list import LaunchList
from clarrays._runtime.launches import Launch
from clarrays._runtime.racing import Renewed

_Replay = TypeVar("_Replay", bound="Replay")


def replay_of(graph: Graph) -> Replay | RenewedReplay:
    replay = streamlined(partial(Replay, graph))
    return replay.first if replay.is_fixed else RenewedReplay(replay)


def streamlined(make: Callable[..., _Replay]) -> Renewed[_Replay]:
    """With kernels wrapped for the fewest launches and arguments. If the driver refuses one, with the plain ones."""
    wrapped = partial(deferring_builds, partial(make, is_streamlined=True))
    return Renewed(partial(first_working, [wrapped], partial(make, is_streamlined=False)), lambda x: x.contested)


class RenewedReplay:
    """It is run as a `Replay` is, and takes up the winners of races."""

    def __init__(self, replay: Renewed[Replay]) -> None:
        self._replay, self.result_slots = replay, replay.first.result_slots

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        return self._replay.current(runs=1).run(inputs, starts, numbers)


class Replay:
    """It allocates the graph's results in each run."""

    _ARE_RESULTS_GIVEN = False

    def __init__(self, graph: Graph, *, is_streamlined: bool) -> None:
        self._slots = Slots(graph, are_results_given=self._ARE_RESULTS_GIVEN)
        self.result_slots = {storage: self._slots.numbers[version] for storage, version in graph.results.items()}
        self._new = [(version.device, version.layout) for version in list(self._slots.numbers)[len(graph.inputs) :]]
        self._written: dict[View, None] = {}  # in the caller's memory
        self._checks_of_inputs: dict[tuple[View, range], Check] = {}
        self._device_checks = DeviceChecks(self._given_statuses(graph))
        steps: defaultdict[Device, list[Step]] = defaultdict(list)
        for scheduled in schedule(graph):
            for node in lower(scheduled) if isinstance(scheduled, Group) else [scheduled]:
                device = node.views[0].version.device if node.check else node.plan.device
                steps[device] += self._check(node.check, *node.views) if node.check else [self._step(node, device)]
        self.contested = [x for each in steps.values() for step in each for x in step.launches if x.contest]
        self._lists = [
            self._launch_list(device, each, is_streamlined)
            for device, each in steps.items()
            if any(step.launches for step in each)
        ]

    def _given_statuses(self, graph: Graph) -> dict[Device, Any]:
        return {}

    def _step(self, node: Node, device: Device) -> Step:
        reads, writes = [view.version for view in node.views], [view.version for view in node.outs]
        nbytes = sum(version.layout.nbytes for version in reads + writes if version not in self._slots.numbers)
        step = Step(self._slots.launches_of(node), reads, writes, nbytes)
        written = [view for view in node.outs if self._slots.is_given(view.version)]
        self._written.update(dict.fromkeys(written))
        # Nothing after a failed check may reach the caller.
        return self._device_checks.guarded(step, device) if written else step

    def _check(self, check: Check, view: View) -> Iterable[Step]:
        if self._is_checked_beforehand(view.version):
            self._checks_of_inputs.setdefault((view, check.allowed), check)
            return []
        return self._device_checks.steps(check, view, self._slots.argument(view))

    def _is_checked_beforehand(self, version: Version) -> bool:
        return version.is_input and not any(written.version is version for written in self._written)

    def _launch_list(self, device: Device, steps: Sequence[Step], is_streamlined: bool) -> LaunchList:
        launches = launches_in(device, steps, is_streamlined)
        results = {
            slot: version.layout.nbytes
            for version, slot in self._slots.numbers.items()
            if not version.is_input and version.device is device
        }
        status = self._device_checks.statuses.get(device)
        launches = sharing(borrowing(results, launches, status), status)
        reading = self._device_checks.reading(launches, device)
        return LaunchList(device, packed(launches, status) if is_streamlined else launches, reading)

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        """`starts` has the byte at which each input begins in its storage. Returns every slot's storage."""
        waiting = []
        if self._checks_of_inputs:  # these remember their answers, so an unchanged index costs no launch and no wait
            waiting = [
                check.start(self._slots.array(view, inputs, starts))
                for (view, _), check in self._checks_of_inputs.items()
            ]
        for view in self._written:
            while waiting:
                waiting.pop(0)()
            if inputs[self._slots.numbers[view.version]].watchers:
                announce_write(self._slots.array(view, inputs, starts))
        storages = inputs + [new_storage(device, layout) for device, layout in self._new]
        buffers = [storage.buffer for storage in storages]
        for launches in self._lists:
            number, element = launches.run(buffers, starts, numbers) or (0, 0)
            if number:
                waiting.append(partial(self._device_checks.refuse, number, element))
                break
        for finish in waiting:
            finish()
        return storages


def launches_in(device: Device, steps: Sequence[Step], is_streamlined: bool) -> list[Launch]:
    if not is_streamlined:
        return [launch for step in steps for launch in step.launches]
    return bundled(device, map(_alone_if_long, steps))


def _alone_if_long(step: Step) -> Step:
    """A launch is cut as if its groups had equal work, which those of a bundle have not. No large step is bundled."""
    is_long = any(launch.kernel.may_be_cut(launch.items, launch.work) for launch in step.launches)
    return step._replace(nbytes=sys.maxsize) if is_long else step
