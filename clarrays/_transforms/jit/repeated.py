"""A loop's step, replayed many times over with nothing between its launches but a few changed arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clarrays._core.trace import Check
from clarrays._core.views import storage_of
from clarrays._primitives.map.filling import filled
from clarrays._runtime.device import Device
from clarrays._runtime.launch_list import LaunchList, Place
from clarrays._runtime.launches import BufferOf
from clarrays._transforms.jit.bundling import Step, bundled
from clarrays._transforms.jit.graph import Graph
from clarrays._transforms.jit.nodes import Node, Version
from clarrays._transforms.jit.packing import packed
from clarrays._transforms.jit.replay import STATUS, Replay
from clarrays._transforms.jit.scratch import sharing

_TURNS_AT_ONCE = 256  # an even number. Other threads can use the device in between


class RepeatedReplay(Replay):
    """Its graph has one device, and `renews`. A renewed input and its result exchange their buffers at every turn."""

    def _given_statuses(self, graph: Graph) -> dict[Device, Any]:
        """One status serves all the turns, so it has a slot, after the others."""
        checked = (node.views[0].version.device for node in graph.nodes if node.check)
        return dict.fromkeys(checked, BufferOf(len(self._slots)))

    def _is_callers(self, version: Version) -> bool:
        return version in self._slots

    def _check(self, node: Node, check: Check, device: Device) -> Iterator[Step]:
        yield self._check_on_device(node.views[0], check, device)

    def _launch_list(self, device: Device, steps: Sequence[Step], is_streamlined: bool) -> LaunchList:
        if is_streamlined:
            return LaunchList(device, packed(sharing(bundled(device, steps), None), None))
        return LaunchList(device, sharing([launch for step in steps for launch in step.launches], None))

    def repeat(self, count: int, places: Sequence[Place], exchanged: Mapping[int, int]) -> None:
        """`places` has each slot's memory in the first turn. `exchanged` has each renewed input's result, by slot."""
        device = next(iter(self._statuses), None)
        if device:
            status = filled(device, STATUS.dtype, STATUS.shape, 0)
            places = [*places, Place(storage_of(status).buffer, 0, 0)]
        partners = {**exchanged, **{second: first for first, second in exchanged.items()}}
        odd = [places[partners.get(slot, slot)] for slot in range(len(places))]
        for first in range(0, count, _TURNS_AT_ONCE):
            for launches in self._lists:
                launches.repeat(range(first, min(first + _TURNS_AT_ONCE, count)), (places, odd))
        if device:
            number, element = status.tolist()
            if number:
                self._refusals[number - 1](element)
