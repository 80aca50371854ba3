"""A loop's step, replayed many times over with nothing between its launches but a few changed arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clarrays._core.views import storage_of
from clarrays._fusion.graph import Graph
from clarrays._fusion.nodes import Version
from clarrays._primitives.map.filling import filled
from clarrays._replay.bundling import Step
from clarrays._replay.checks import STATUS
from clarrays._replay.packing import packed
from clarrays._replay.replay import Replay, launches_in
from clarrays._replay.scratch import sharing
from clarrays._runtime.device import Device
from clarrays._runtime.launch_list import LaunchList, Place
from clarrays._runtime.launches import BufferOf, Launch, OffsetOf

_TURNS_AT_ONCE = 256  # an even number. Other threads can use the device in between


class RepeatedReplay(Replay):
    """Its graph has one device, and `renews`. A renewed input and its result exchange their buffers at every turn."""

    _ARE_RESULTS_GIVEN = True

    def _given_statuses(self, graph: Graph) -> dict[Device, Any]:
        """One status serves all the turns, so it has a slot, after the others."""
        checked = (node.views[0].version.device for node in graph.nodes if node.check)
        return dict.fromkeys(checked, BufferOf(len(self._slots.numbers)))

    def _is_checked_beforehand(self, version: Version) -> bool:
        return False

    def _launch_list(self, device: Device, steps: Sequence[Step], is_streamlined: bool) -> LaunchList:
        launches = sharing(launches_in(device, steps, is_streamlined), None)
        return LaunchList(device, packed(launches, None) if is_streamlined else launches)

    def repeat(self, count: int, places: Sequence[Place], exchanged: Mapping[int, int]) -> None:
        """`places` has each slot's memory in the first turn. `exchanged` has each renewed input's result, by slot."""
        device = next(iter(self._device_checks.statuses), None)
        if device:
            status = filled(device, STATUS.dtype, STATUS.shape, 0)
            places = [*places, Place(storage_of(status).buffer, 0, 0)]
        odd = _in_odd_turns(places, exchanged)
        for first in range(0, count, _TURNS_AT_ONCE):
            for launches in self._lists:
                launches.repeat(range(first, min(first + _TURNS_AT_ONCE, count)), (places, odd))
        if device:
            number, element = status.tolist()
            if number:
                self._device_checks.refuse(number, element)


class ListedReplay(RepeatedReplay):
    """It has no checks, and is not run itself. Its launches become part of a plan."""

    _launches: Sequence[Launch] = ()

    def _launch_list(self, device: Device, steps: Sequence[Step], is_streamlined: bool) -> Any:
        self._launches = sharing(launches_in(device, steps, is_streamlined), None)

    def launches_of_turns(self, count: int, places: Sequence[Place], exchanged: Mapping[int, int]) -> Iterator[Launch]:
        """As `repeat`, where each place's buffer is an operand of the plan, or its scratch."""

        def filled_in(turn: int, own: Sequence[Place], x: Any) -> Any:
            if not isinstance(x, BufferOf | OffsetOf):
                return x
            buffer, start, step = own[x.operand]
            if isinstance(x, BufferOf):
                return buffer
            shift = (start + turn * step) // x.itemsize + x.shift
            return OffsetOf(buffer.operand, x.itemsize, shift) if isinstance(buffer, BufferOf) else shift

        by_parity = places, _in_odd_turns(places, exchanged)
        for turn in range(count):
            for launch in self._launches:
                yield launch._replace(
                    arguments=tuple(filled_in(turn, by_parity[turn % 2], x) for x in launch.arguments)
                )


def _in_odd_turns(places: Sequence[Place], exchanged: Mapping[int, int]) -> list[Place]:
    partners = {**exchanged, **{second: first for first, second in exchanged.items()}}
    return [places[partners.get(slot, slot)] for slot in range(len(places))]
