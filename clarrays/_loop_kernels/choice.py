"""Weighs the ways to run some nodes as one kernel, against each other and against running them step by step."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from clarrays._codegen.walk import next_power_of_two, round_up
from clarrays._core.storage import Storage
from clarrays._loop_kernels.costs import length_of_code, time_as_one_kernel, time_step_by_step
from clarrays._loop_kernels.lanes import Lanes, possible_lanes
from clarrays._loop_kernels.nest import Node, Task, Unfit
from clarrays._loop_kernels.passes import pass_of
from clarrays._loop_kernels.placement import Placement, Style
from clarrays._loop_kernels.spares import Spare, spares_of
from clarrays._runtime.capabilities import CPU_VECTOR_WIDTH, GROUP_SIZE
from clarrays._runtime.device import Device

_MOST_REGISTERS = 64  # for one storage
_SMALLEST_TEAM, _WIDEST_PIECE = 32, 64
# In statements. A compiler takes about a second for the first, so a longer kernel must be that much faster.
_QUICK_CODE, _LONGEST_CODE = 1_000, 8_000
_RISK_OF_CANCELLING = 4  # times the time, as the kernel may then give up
_MOST_BYTES_OF_COPIES = 128 << 20


def best_placement(task: Task) -> tuple[Placement, list[Spare]]:
    device, nodes = task.device, task.nodes
    if not task.results:
        raise Unfit("it has no results")
    most, ranked = time_step_by_step(device, nodes), []
    for placement in _placements(device, nodes, set(task.outside)):
        length = length_of_code(placement)
        time = time_as_one_kernel(device, placement) * max(length / _QUICK_CODE, 1)
        if time <= most and length <= _LONGEST_CODE:
            ranked.append((time * (_RISK_OF_CANCELLING if placement.lanes.growing else 1), placement))
    for _, placement in sorted(ranked, key=lambda pair: pair[0]):
        spares = spares_of(placement, task)
        copies = sum(x.layout.nbytes - x.storage.layout.nbytes for x in spares)
        has_room = copies <= _MOST_BYTES_OF_COPIES and all(x.layout.nbytes <= device.max_buffer_bytes for x in spares)
        if has_room:
            return placement, spares
    raise Unfit("a step is too large for one work-group, or its lanes cannot be told apart")


def _placements(device: Device, nodes: Sequence[Node], outside: Collection[Storage]) -> Iterator[Placement]:
    for lanes in possible_lanes(nodes):
        passes = {sweep: pass_of(sweep, lanes) for sweep in lanes.of_sweeps}
        largest = max((max(x.size, x.terms) for x in passes.values()), default=1)
        for style in _styles(device, lanes, largest):
            with suppress(Unfit):
                yield Placement(nodes, lanes, passes, style, outside)


def _styles(device: Device, lanes: Lanes, largest: int) -> Iterator[Style]:
    if not device._capabilities.is_serial:
        yield Style(1, _MOST_REGISTERS)
        team = min(max(next_power_of_two(largest), _SMALLEST_TEAM), GROUP_SIZE)
        teams = dict.fromkeys([team, max(team // 4, _SMALLEST_TEAM)])
        yield from (Style(size, registers) for size in teams for registers in (4, 36) if largest > registers)
        return
    if lanes.shape:
        for_each_core = round_up(max(lanes.count // device.compute_units, 1), CPU_VECTOR_WIDTH)
        yield Style(1, _MOST_REGISTERS, min(for_each_core, round_up(lanes.shape[-1], CPU_VECTOR_WIDTH), _WIDEST_PIECE))
    yield from (Style(1, registers, has_stack=True) for registers in (CPU_VECTOR_WIDTH, _MOST_REGISTERS))
