"""How the work-items of a factorisation's kernel share its matrices."""

from __future__ import annotations

from typing import NamedTuple

from clarrays._codegen.walk import next_power_of_two
from clarrays._core.dtypes import DType
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device

_LOCAL_BYTES = 28 * 1024  # of the 32 KB that every GPU has, which leaves room for a team's other arrays
_CPU_BYTES = 64 * 1024
_LONGEST_SIDE = 64  # that a small kernel steps along. Beyond it, blocks that use products are faster
_SMALLEST_CAPACITY, _SMALLEST_TEAM = 256, 8


class Form(NamedTuple):
    team: int  # the work-items that share a matrix, or a part of one
    group: int
    capacity: int = 0  # the elements that a team keeps in private or local memory. With 0 it works in global memory
    longest: int = 0  # the most columns that it can have there
    fixed: tuple[tuple[str, int], ...] = ()  # sizes that are constants in the kernel

    @property
    def is_unrolled(self) -> bool:
        return bool(self.fixed)


def single_items(device: Device) -> Form:
    """For kernels whose work-items never wait for each other. Small groups spread a few of them over the device."""
    return Form(1, device._capabilities.choose(cpu=16, gpu=64))


def whole_group(device: Device, size: int = GROUP_SIZE) -> Form:
    team = device._capabilities.choose(cpu=1, gpu=size)
    return Form(team, team)


def small_form(
    device: Device, dtype: DType, rows: int, columns: int, registers: int, spreads: bool = False, **sizes: int
) -> Form | None:
    """For a kernel that keeps `rows` × `columns` elements for each matrix. None if they are too many.

    If they take no more than `registers` words, a GPU gets a kernel for just these `sizes`, with a work-item to each.
    A team has a work-item for each column, or several if it `spreads`, and those need some local memory each.
    """
    elements = rows * (columns | 1)
    if columns > 2 * _LONGEST_SIDE or min(rows, columns) > _LONGEST_SIDE:
        return None
    if device._capabilities.is_serial:
        capacity = _CPU_BYTES // dtype.itemsize
        return Form(1, 1, capacity, 2 * _LONGEST_SIDE) if elements <= capacity else None
    if rows * columns * dtype.itemsize <= 4 * registers:
        return Form(1, single_items(device).group, elements, columns, tuple(sizes.items()))
    most = (_LOCAL_BYTES - spreads * 2 * GROUP_SIZE * dtype.itemsize) // dtype.itemsize
    if elements > most:
        return None
    # Few capacities mean few programs. Those between the powers of two keep more teams on a compute unit.
    capacity = max(next_power_of_two(elements), _SMALLEST_CAPACITY)
    capacity = min(capacity * 3 // 4 if elements <= capacity * 3 // 4 else capacity, most)
    longest = max(next_power_of_two(columns), _SMALLEST_TEAM)
    team = min(longest * longest // 8 if spreads else min(longest, _LONGEST_SIDE), GROUP_SIZE)
    teams = min(max(most // (2 * (capacity + 4 * team)), 1), max(GROUP_SIZE // 2 // team, 1))
    return Form(team, team * teams, capacity, longest)
