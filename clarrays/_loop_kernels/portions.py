"""Cuts a kernel's turns and lanes into launches that hold no device for long."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from clarrays._codegen.walk import ceil_div, round_up
from clarrays._core.dtypes import FLOAT64, real_part
from clarrays._loop_kernels.costs import work
from clarrays._loop_kernels.nest import Conditional, Repeat, Unfit
from clarrays._loop_kernels.placement import Placement
from clarrays._runtime.device import Device
from clarrays._runtime.pacing import FLOAT64_SLOWDOWN, MOST_WORK, MOST_WORK_OF_AN_ITEM

# The additions in one launch. A card's FLOP/s count two for each, and a CPU is bounded only so that Ctrl-C works.
_MOST_WORK_OF_AN_ITEM, _MOST_WORK_ON_A_GPU, _MOST_WORK_ON_A_CORE = MOST_WORK_OF_AN_ITEM, MOST_WORK / 2, 5e8
_ROOM_FOR_WHILES = 8  # times their guessed work
_LANES_IN_A_GROUP = 64  # few, so that few lanes still spread over the device


class Portions:
    """A piece is one lane, or on a CPU the adjacent ones that a work-item takes."""

    def __init__(self, device: Device, placement: Placement) -> None:
        top, shape, (self._team, _, width, _) = placement.top, placement.lanes.shape, placement.style
        self.is_open_ended = isinstance(top, Conditional)
        self.all_turns = top.length if isinstance(top, Repeat) else 1
        self.group = self._team if self._team > 1 or device._capabilities.is_serial else _LANES_IN_A_GROUP
        self._pieces = math.prod(shape[:-1]) * ceil_div(shape[-1], width) if shape else 1
        turn = max(work(placement, [x for block in top.blocks for x in block] if top else placement.nodes), 1)
        turn *= _ROOM_FOR_WHILES if placement.has_nested_while else 1
        if turn > _MOST_WORK_OF_AN_ITEM:
            raise Unfit("a single step would hold the device for too long")
        has_float64 = any(real_part(x.layout.dtype) == FLOAT64 for x in placement.homes)
        on_gpu = _MOST_WORK_ON_A_GPU / (FLOAT64_SLOWDOWN if has_float64 else 1)
        most = device._capabilities.choose(cpu=_MOST_WORK_ON_A_CORE * device.compute_units, gpu=on_gpu)
        most /= self._team * width
        self._pieces_at_once = round_up(max(int(min(most / turn, self._pieces)), 1), _LANES_IN_A_GROUP)
        # The work of one work-item in a launch.
        self.allowance = max(min(most / min(self._pieces_at_once, self._pieces), _MOST_WORK_OF_AN_ITEM), turn)
        self._turns_at_once = int(self.allowance / turn)

    @property
    def launches(self) -> float:
        if self.is_open_ended:
            return math.inf
        return ceil_div(self.all_turns, self._turns_at_once) * ceil_div(self._pieces, self._pieces_at_once)

    def of_turns(self) -> Iterator[tuple[int, int]]:
        """Each one's beginning and end."""
        count = self._turns_at_once
        if self.is_open_ended:
            return ((begin, begin + count) for begin in itertools.count(0, count))
        return ((begin, min(begin + count, self.all_turns)) for begin in range(0, self.all_turns, count))

    def of_lanes(self) -> Iterator[tuple[int, int]]:
        """Each one's first piece, and its work-items."""
        for first in range(0, self._pieces, self._pieces_at_once):
            yield first, round_up(min(self._pieces_at_once, self._pieces - first) * self._team, self.group)
