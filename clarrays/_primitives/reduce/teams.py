"""How one pass of `kernels/reduce/reduce.mako` shares its work among teams of work-items."""

from __future__ import annotations

from typing import NamedTuple

from clarrays._codegen.walk import Axes, Walk, ceil_div, division, launch_shape, log2, next_power_of_two, pack, round_up
from clarrays._core.dtypes import DType, is_inexact
from clarrays._core.layout import Shape
from clarrays._runtime.capabilities import CPU_VECTOR_WIDTH, GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.queue import COUNTERS

_ITEMS_PER_COMPUTE_UNIT = 2048  # that a GPU needs to hide the latency of its memory
_COALESCED_ITEMS = 32
# Rounding errors grow with the longest chain of additions, so a work-item sums a few blocks of a few steps.
_STEPS_PER_BLOCK, _MOST_STEPS = 8, 64
_MOST_EXACT_STEPS = 1 << 14  # where nothing rounds. With more, one group could hold the device for too long
# A work-item takes this many steps in about the time of another launch.
_STEPS_WORTH_A_PASS = 16
_STEPS_WORTH_A_FINISH = 4
# Of the groups that contend for a word, one succeeds at a time: beyond this, another pass is faster.
_MOST_ATOMIC_SPLITS = 32
# The last group to finish combines the splits' results if each member has this few to fetch, and they are this few.
_MOST_FINISHING_STEPS, _MOST_PUBLISHED = 16, 1 << 16
_CPU_LANES = 64
_CPU_STEPS_PER_BLOCK = 16
# Down a column, a CPU reads one cache line a step, and must come back for the next before it is evicted.
_CPU_ROW_STEPS, _CPU_COLUMN_STEPS = 256, 32


class Style(NamedTuple):
    """What all passes of a reduction have in common."""

    wide: bool
    lanes: int
    rounds: bool  # a floating-point sum
    steps_per_block: int
    atomic: bool
    state_words: int
    shared_axis: int | None = None  # a short kept axis to put the lanes along, so that they share costly work

    @staticmethod
    def of(device: Device, total: DType, wide: bool, locates: bool, adds: bool, atomic: bool) -> Style:
        rounds = adds and is_inexact(total)
        if device._capabilities.is_serial:
            return Style(wide, _CPU_LANES, rounds, _CPU_STEPS_PER_BLOCK if rounds else 0, atomic, 0)
        state_bytes = 2 * max(total.itemsize, 8 if wide else 4) if locates else total.itemsize
        lanes = min(8, 64 // state_bytes)  # 16 KB of local memory at most
        return Style(wide, lanes, rounds, _STEPS_PER_BLOCK if rounds else 0, atomic, ceil_div(state_bytes, 4))


class Pass(NamedTuple):
    lanes_are_kept: bool
    lane_steps: Shape
    sizes: tuple[int, int]
    structs: tuple[bytes, ...]
    splits: int
    # How the splits' results meet, if not in a further pass.
    adds_atomically: bool
    last_finishes: bool

    @property
    def rows(self) -> int:
        """Of partial results. It is 1 where the pass writes the result itself."""
        return 1 if self.adds_atomically or self.last_finishes else self.splits


class _Teams(NamedTuple):
    slots: Walk
    steps: Walk
    splits: int
    lanes_are_kept: bool
    size: int = 1
    adjacent: bool = True  # whether neighbouring work-items are in one team, or in neighbouring ones


def plan_pass(device: Device, kept: Axes, reduced: Axes, style: Style) -> Pass:
    teams = (
        _lone_items(kept, reduced, style)
        if device._capabilities.is_serial
        else _gpu_teams(device, kept, reduced, style)
    )
    steps_per_split = round_up(ceil_div(teams.steps.pieces, teams.splits), teams.size)
    splits = ceil_div(teams.steps.pieces, steps_per_split) if steps_per_split else 1
    slots_per_group = device._capabilities.largest_team // teams.size
    blocks = ceil_div(teams.slots.pieces, slots_per_group)
    is_few = (
        splits <= _MOST_FINISHING_STEPS * teams.size and splits * kept.size <= _MOST_PUBLISHED and blocks <= COUNTERS
    )
    last_finishes = splits > 1 and is_few and not device._capabilities.is_serial
    atomically = style.atomic and not last_finishes and 1 < splits <= _MOST_ATOMIC_SPLITS
    shifts = (0, log2(teams.size)) if teams.adjacent else (log2(slots_per_group), 0)
    fields = [
        teams.size,
        *shifts,
        blocks,
        *division(blocks, style.wide),
        splits,
        steps_per_split,
        kept.size,
        atomically,
        last_finishes,
    ]
    items = blocks * splits * device._capabilities.largest_team
    structs = teams.slots.struct, teams.steps.struct, pack(fields, style.wide)
    lane_steps = (teams.slots if teams.lanes_are_kept else teams.steps).steps
    return Pass(
        teams.lanes_are_kept,
        lane_steps,
        launch_shape(device, items, style.lanes),
        structs,
        splits,
        atomically,
        last_finishes,
    )


def _runs_along_reduced(kept: Axes, reduced: Axes, shortest: int) -> bool:
    """Whether the input's fastest axis of any length is a reduced one."""

    def pace(axes: Axes) -> tuple[bool, int]:
        lengths = zip(axes.shape, axes.strides[0], strict=True)
        return min((False, abs(stride)) if size >= shortest else (True, -size) for size, stride in lengths)

    return pace(reduced) <= pace(kept)


def _lone_items(kept: Axes, reduced: Axes, style: Style) -> _Teams:
    lanes, wide = style.lanes, style.wide
    if reduced.size and _runs_along_reduced(kept, reduced, 2 * CPU_VECTOR_WIDTH):
        steps = reduced.walk(wide, lanes, reduced.lane_axis(lanes, innermost=True))
        return _Teams(kept.walk(wide), steps, ceil_div(steps.pieces, _CPU_ROW_STEPS), False)
    slots = kept.walk(wide, lanes, kept.lane_axis(lanes, innermost=True))
    return _Teams(slots, reduced.walk(wide), max(ceil_div(reduced.size, _CPU_COLUMN_STEPS), 1), True)


def _gpu_teams(device: Device, kept: Axes, reduced: Axes, style: Style) -> _Teams:
    lanes, wide = style.lanes, style.wide
    enough_items = device.compute_units * _ITEMS_PER_COMPUTE_UNIT
    adjacent = kept.size == 1 or (reduced.shape[-1] >= lanes and abs(reduced.strides[0][-1]) < abs(kept.strides[0][-1]))
    # Lanes along the kept axes read longer rows, but leave fewer work-items.
    lanes_are_kept = reduced.size < lanes or (
        not adjacent and kept.size >= _COALESCED_ITEMS * lanes and kept.size * reduced.size >= enough_items * lanes
    )
    if style.shared_axis is not None:
        lanes_are_kept, adjacent = True, True
        slots, step_count = kept.walk(wide, lanes, style.shared_axis), reduced.size
    elif lanes_are_kept:
        axis = kept.lane_axis(lanes, innermost=kept.shape[-1] >= _COALESCED_ITEMS * lanes)
        enough_items //= 2  # each holds a state for every lane, so half as many are resident
        slots = kept.walk(wide, lanes, axis, kept.run_length(axis, lanes, _COALESCED_ITEMS))
        step_count = reduced.size
    else:
        slots, step_count = kept.walk(wide), ceil_div(reduced.size, lanes)

    largest = GROUP_SIZE if adjacent else GROUP_SIZE // min(next_power_of_two(slots.pieces), _COALESCED_ITEMS)
    size = min(largest, next_power_of_two(step_count))
    # Merging a team costs as much as several steps, so teams shrink while there are enough of them.
    smallest, fewest_steps = (_COALESCED_ITEMS, 2) if adjacent else (1, _STEPS_WORTH_A_PASS)
    while size > smallest and step_count < fewest_steps * size and slots.pieces * size // 2 >= enough_items:
        size //= 2

    if lanes_are_kept:
        steps = reduced.walk(wide)
    else:
        axis = reduced.lane_axis(lanes, innermost=reduced.shape[-1] >= 4 * lanes)
        steps = reduced.walk(wide, lanes, axis, reduced.run_length(axis, lanes, min(size, _COALESCED_ITEMS)))
    chain = ceil_div(steps.pieces, size)
    fewest_splits = max(ceil_div(chain, _MOST_STEPS if style.rounds else _MOST_EXACT_STEPS), 1)
    splits = fewest_splits
    room = enough_items // round_up(slots.pieces * size, GROUP_SIZE)
    leaves_most_idle = 4 * slots.pieces * size <= device.compute_units * GROUP_SIZE and chain <= _STEPS_WORTH_A_PASS
    if (size == GROUP_SIZE or leaves_most_idle) and chain > _STEPS_WORTH_A_FINISH:
        # The splits need no further pass, but each group takes a while to report. So beyond two on each compute unit,
        # there are more only as long as each gets several steps.
        splits = max(splits, min(room, chain, max(room // 4, chain // _STEPS_WORTH_A_FINISH)))
    elif chain > _STEPS_WORTH_A_PASS:
        splits = max(splits, min(room, chain // 2))
    if style.atomic and size < GROUP_SIZE and fewest_splits <= _MOST_ATOMIC_SPLITS:
        splits = min(splits, _MOST_ATOMIC_SPLITS)
    return _Teams(slots, steps, splits, lanes_are_kept, size, adjacent)
