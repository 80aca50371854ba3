"""A replay's checks of indices on the device. A failure is left in a status, which the host reads only at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from clarrays._core.dtypes import INT64
from clarrays._core.layout import contiguous
from clarrays._core.trace import Check
from clarrays._fusion.nodes import View
from clarrays._primitives.indexing.check_range import check_range_launch
from clarrays._primitives.map.filling import clearing
from clarrays._replay.bundling import Step
from clarrays._runtime.device import Device
from clarrays._runtime.launch_list import Reading
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch

STATUS = contiguous(INT64, (2,))  # the number of the first check that failed, and the element that it found


class DeviceChecks:
    """`statuses` has the argument for each device's status. Any that is not given is added at its first check."""

    def __init__(self, statuses: dict[Device, Any]) -> None:
        self.statuses = statuses
        self._refusals: list[Callable[[int], Any]] = []  # by the number of a check, from 1

    def steps(self, check: Check, view: View, argument: ArrayArgument) -> Iterator[Step]:
        device = view.version.device
        if device not in self.statuses:
            status = self.statuses[device] = Scratch(STATUS.nbytes)
            yield Step(list(clearing(device, STATUS, ArrayArgument(status))), [], [status], STATUS.nbytes)
        self._refusals.append(check.refuse)
        status, number = self.statuses[device], len(self._refusals)
        launch = check_range_launch(device, view.layout, argument, check.allowed, number, status)
        yield Step([launch], [view.version], [status], STATUS.nbytes)

    def guarded(self, step: Step, device: Device) -> Step:
        """It does nothing if one of the checks so far has failed."""
        if not (status := self.statuses.get(device)):
            return step
        launches = [launch._replace(kernel=launch.kernel.wrapped("unless")).on(status) for launch in step.launches]
        return step._replace(launches=launches, reads=[*step.reads, status])

    def reading(self, launches: Sequence[Launch], device: Device) -> Reading | None:
        """Of the status, as soon as the last check has run."""
        if not (status := self.statuses.get(device)):
            return None
        return Reading(max(done for done, launch in enumerate(launches, 1) if launch.writes(status)), status)

    def refuse(self, number: int, element: int) -> None:
        """Raise the error for a status."""
        self._refusals[number - 1](element)
