"""From the kernels of a graph to the list of launches that each call of a jitted function runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.dtypes import INT64
from clarrays._core.layout import contiguous
from clarrays._core.saved import announce_write
from clarrays._core.stack import Result
from clarrays._core.storage import Storage, new_storage
from clarrays._core.trace import Check
from clarrays._core.traced_number import is_per_call
from clarrays._fusion.graph import Graph
from clarrays._fusion.group import Group
from clarrays._fusion.lowering import lower
from clarrays._fusion.nodes import Node, Version, View
from clarrays._fusion.scheduler import schedule
from clarrays._primitives.indexing.check_range import check_range_launch
from clarrays._primitives.map.filling import clearing
from clarrays._replay.bundling import Step, bundled
from clarrays._replay.packing import packed
from clarrays._replay.scratch import borrowing, sharing
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import deferring_builds, first_working
from clarrays._runtime.launch_list import LaunchList, Reading
from clarrays._runtime.launches import ArrayArgument, BufferOf, OffsetOf, ScalarOf, Scratch

STATUS = contiguous(INT64, (2,))  # the number of the first check that failed, and the element that it found


def replay_of(graph: Graph) -> Replay:
    return streamlined(partial(Replay, graph))


def streamlined(make: Callable[..., Result]) -> Result:
    """With kernels rewritten for the fewest launches and arguments. If the driver refuses one, with the plain ones."""
    rewritten = partial(deferring_builds, partial(make, is_streamlined=True))
    return first_working([rewritten], partial(make, is_streamlined=False))


class Replay:
    """The graph's inputs and results have numbered slots, the inputs first. All else is scratch memory."""

    def __init__(self, graph: Graph, *, is_streamlined: bool) -> None:
        self._slots = {
            version: slot for slot, version in enumerate(dict.fromkeys([*graph.inputs, *graph.results.values()]))
        }
        self.result_slots = {storage: self._slots[version] for storage, version in graph.results.items()}
        self._new = [(version.device, version.layout) for version in list(self._slots)[len(graph.inputs) :]]
        self._scratch: dict[Version, Scratch] = {}
        self._written: dict[View, None] = {}  # in the inputs
        self._checks_of_inputs: dict[tuple[View, range], Check] = {}
        self._refusals: list[Callable[[int], Any]] = []  # by the number of a check on the device, from 1
        self._statuses = self._given_statuses(graph)
        steps: defaultdict[Device, list[Step]] = defaultdict(list)
        for scheduled in schedule(graph):
            for node in lower(scheduled) if isinstance(scheduled, Group) else [scheduled]:
                device = node.views[0].version.device if node.check else node.plan.device
                steps[device] += self._check(node, node.check, device) if node.check else [self._step(node, device)]
        self._lists = [
            self._launch_list(device, each, is_streamlined)
            for device, each in steps.items()
            if any(step.launches for step in each)
        ]

    def _given_statuses(self, graph: Graph) -> dict[Device, Any]:
        """For each device, the argument that its checks leave a failure in. Any other is added at its first check."""
        return {}

    def _is_callers(self, version: Version) -> bool:
        """Whether the caller provides its memory, which may then start anywhere in a buffer."""
        return version.is_input

    def _launch_list(self, device: Device, steps: Sequence[Step], is_streamlined: bool) -> LaunchList:
        launches = bundled(device, steps) if is_streamlined else [launch for step in steps for launch in step.launches]
        results = [version for version in self._slots if not version.is_input and version.device is device]
        status = self._statuses.get(device)
        launches = borrowing({self._slots[version]: version.layout.nbytes for version in results}, launches, status)
        launches = sharing(launches, status)
        reading = status and Reading(max(n for n, launch in enumerate(launches, 1) if launch.writes(status)), status)
        return LaunchList(device, packed(launches, status) if is_streamlined else launches, reading)

    def _argument(self, view: View) -> ArrayArgument:
        version = view.version
        if not version.layout.size or not view.layout.size:
            return ArrayArgument(None)
        if self._is_callers(version):
            slot = self._slots[version]
            return ArrayArgument(BufferOf(slot), OffsetOf(slot, view.layout.dtype.itemsize, view.offset))
        if version in self._slots:
            return ArrayArgument(BufferOf(self._slots[version]), view.offset)
        return ArrayArgument(self._scratch.setdefault(version, Scratch(version.layout.nbytes)), view.offset)

    def _step(self, node: Node, device: Device) -> Step:
        operands: list[Any] = [*node.inputs, *node.outs]
        own_scratch: dict[Scratch, Scratch] = {}  # other nodes may have the same plan

        def filled(x: Any) -> Any:
            if isinstance(x, BufferOf):
                return self._argument(operands[x.operand]).buffer
            if isinstance(x, OffsetOf):
                return self._argument(_shifted(operands[x.operand], x)).offset
            if isinstance(x, ScalarOf):
                number = operands[x.operand]
                return ScalarOf(number._place, x.pack) if is_per_call(number) else x.pack(number)
            return own_scratch.setdefault(x, Scratch(x.nbytes)) if isinstance(x, Scratch) else x

        launches = [
            launch._replace(arguments=tuple(map(filled, launch.arguments)))
            for launch in node.plan.launches_for_replay()
        ]
        reads: list[Hashable] = [view.version for view in node.views]
        written = [view for view in node.outs if self._is_callers(view.version)]
        self._written.update(dict.fromkeys(written))
        if written and (status := self._statuses.get(device)):  # nothing after a failed check may reach the caller
            launches = [launch._replace(kernel=launch.kernel.wrapped("unless")).on(status) for launch in launches]
            reads.append(status)
        return Step(
            launches,
            reads,
            [view.version for view in node.outs],
            sum(view.version.layout.nbytes for view in [*node.views, *node.outs] if view.version not in self._slots),
        )

    def _check(self, node: Node, check: Check, device: Device) -> Iterator[Step]:
        (view,) = node.views
        if view.version.is_input and not any(written.version is view.version for written in self._written):
            self._checks_of_inputs.setdefault((view, check.allowed), check)
            return
        if device not in self._statuses:
            status = self._statuses[device] = Scratch(STATUS.nbytes)
            yield Step(list(clearing(device, STATUS, ArrayArgument(status))), [], [status], STATUS.nbytes)
        yield self._check_on_device(view, check, device)

    def _check_on_device(self, view: View, check: Check, device: Device) -> Step:
        self._refusals.append(check.refuse)
        status, number = self._statuses[device], len(self._refusals)
        launch = check_range_launch(device, view.layout, self._argument(view), check.allowed, number, status)
        return Step([launch], [view.version], [status], STATUS.nbytes)

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        """`starts` has the byte at which each input begins in its storage. Returns every slot's storage."""
        waiting = []
        if self._checks_of_inputs:  # these remember their answers, so an unchanged index costs no launch and no wait
            waiting = [
                check.start(self._real(view, inputs, starts)) for (view, _), check in self._checks_of_inputs.items()
            ]
        for view in self._written:
            while waiting:
                waiting.pop(0)()
            if inputs[self._slots[view.version]].watchers:
                announce_write(self._real(view, inputs, starts))
        storages = inputs + [new_storage(device, layout) for device, layout in self._new]
        buffers = [storage.buffer for storage in storages]
        for launches in self._lists:
            number, element = launches.run(buffers, starts, numbers) or (0, 0)
            if number:
                waiting.append(partial(self._refusals[number - 1], element))
                break
        for finish in waiting:
            finish()
        return storages

    def _real(self, view: View, inputs: Sequence[Storage], starts: Sequence[int]) -> CLArray:
        slot = self._slots[view.version]
        return view_of(inputs[slot], view.layout, view.offset + starts[slot] // view.layout.dtype.itemsize)


def _shifted(view: View, wanted: OffsetOf) -> View:
    """The element of an operand that a launch starts from. Only an unrolled loop wants any but the first."""
    if not wanted.itemsize:
        return view
    start = view.offset * view.layout.dtype.itemsize // wanted.itemsize + wanted.shift
    return View(view.version, contiguous(np.dtype(f"V{wanted.itemsize}"), (1,)), start)
