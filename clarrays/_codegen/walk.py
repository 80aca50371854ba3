"""Cuts an N-d space of strided operands into pieces for work-items: the host's half of `kernels/codegen/walk.mako`."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from clarrays._core.dtypes import INT32, INT64, DType
from clarrays._core.layout import Layout, Shape
from clarrays._core.sizes import lifted
from clarrays._runtime.capabilities import CPU_VECTOR_WIDTH, GROUP_SIZE
from clarrays._runtime.device import Device

# 32-bit indices serve below this; the margin is for work-items that a launch is padded with.
NARROW_LIMIT = 2**31 - 2**24

CPU_LANES = 256
_CPU_GROUP_SIZE = 64
_COALESCED_ITEMS = 32
_BUSY_ITEMS = 1024  # on each compute unit


def group_size(device: Device, lanes: int = 1) -> int:
    """A CPU's work-items that hold many lanes go alone, as PoCL keeps a whole group's private arrays on its stack."""
    if device._capabilities.is_serial:
        return 1 if lanes > CPU_VECTOR_WIDTH else min(_CPU_GROUP_SIZE, device.max_group_size)
    return GROUP_SIZE


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def next_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def division(divisor: int, wide: bool) -> tuple[int, int]:
    """The multiplier and shift for the kernels' `quotient` (Granlund and Montgomery's method)."""
    shift = log2(next_power_of_two(divisor))
    return (((1 << shift) - divisor) << (64 if wide else 32)) // max(divisor, 1) + 1, shift


def pack(fields: Iterable[int], wide: bool) -> bytes:
    """A struct of `index_t`."""
    mask = 2**64 - 1 if wide else 2**32 - 1
    unsigned = [field & mask for field in fields]
    packed: bytes = lifted(_packer(len(unsigned), wide), *unsigned)
    return packed


@cache
def _packer(count: int, wide: bool) -> Callable[..., bytes]:
    return struct.Struct(f"={count}{'Q' if wide else 'I'}").pack


def index_dtype(wide: bool) -> DType:
    return INT64 if wide else INT32


class Walk(NamedTuple):
    pieces: int
    struct: bytes
    steps: Shape  # from lane to lane, for each operand


class Axes(NamedTuple):
    """A shape, and every operand's strides along it."""

    shape: Shape
    strides: tuple[Shape, ...]

    @staticmethod
    def of(axes: Iterable[tuple[int, Sequence[int]]]) -> Axes:
        """From each axis's size, with every operand's stride along it."""
        sizes, strides = zip(*axes, strict=True)
        return Axes(sizes, tuple(zip(*strides, strict=True)))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_wide(self) -> bool:
        """Whether it takes 64-bit indices."""
        spans = (sum(abs(s) * (n - 1) for n, s in zip(self.shape, row, strict=True)) for row in self.strides)
        return max([self.size, *spans]) >= NARROW_LIMIT

    def taken(self, axes: Sequence[int]) -> Axes:
        return Axes(
            tuple(self.shape[axis] for axis in axes),
            tuple(tuple(row[axis] for axis in axes) for row in self.strides),
        )

    def merged(self) -> Axes:
        """The same elements in the same order, along as few axes as can be, but at least one."""
        sizes: list[int] = []
        columns: list[Shape] = []
        for axis, size in enumerate(self.shape):
            column = tuple(row[axis] for row in self.strides)
            if size == 1:
                continue
            if columns and columns[-1] == tuple(stride * size for stride in column):
                sizes[-1] *= size
                columns[-1] = column
            else:
                sizes.append(size)
                columns.append(column)
        if not sizes:
            return Axes((1,), ((0,),) * len(self.strides))
        return Axes(tuple(sizes), tuple(zip(*columns, strict=True)))

    def lane_axis(self, lanes: int, *, innermost: bool) -> int:
        """The innermost or outermost axis that is long enough to waste few lanes, else the longest."""
        enough = min(lanes, CPU_VECTOR_WIDTH) if innermost else 4 * lanes
        long_axes = [axis for axis, size in enumerate(self.shape) if size >= enough]
        if not long_axes:
            return self.shape.index(max(self.shape))
        return long_axes[-1] if innermost else long_axes[0]

    def run_length(self, axis: int, lanes: int, neighbours: int) -> int:
        """How far apart to put lanes along `axis`, so that `neighbours` work-items touch adjacent elements."""
        inner = math.prod(self.shape[axis + 1 :])
        # Lanes that are a multiple of 32 elements apart are all as well aligned as the first.
        run = max(
            next_power_of_two(ceil_div(neighbours, inner)),
            _COALESCED_ITEMS // lifted(math.gcd, inner, _COALESCED_ITEMS),
        )
        while run > 1 and run * lanes * (8 if run * inner > neighbours else 1) >= 2 * self.shape[axis]:
            run //= 2
        return run

    def walk(self, wide: bool, lanes: int = 1, lane_axis: int = -1, run: int = 1) -> Walk:
        """The struct that `declare` describes. Without a lane axis each piece is one element."""
        sizes = list(self.shape)
        lane_axis_size, steps = 0, [0] * len(self.strides)
        if lane_axis >= 0:
            lane_axis_size = sizes[lane_axis]
            sizes[lane_axis] = ceil_div(lane_axis_size, run * lanes) * run
            steps = [row[lane_axis] * run for row in self.strides]
        multipliers, shifts = zip(*(division(size, wide) for size in sizes), strict=True)
        pieces = math.prod(sizes)
        strides = (stride for row in self.strides for stride in row)
        fields = [
            pieces,
            lane_axis,
            lane_axis_size,
            log2(run),
            *sizes,
            *multipliers,
            *shifts,
            *strides,
            *steps,
        ]
        return Walk(pieces, pack(fields, wide), tuple(steps))

    def streaming_walk(self, device: Device, wide: bool, lanes: int) -> Walk:
        """The walk of a kernel that visits each element once."""
        if device._capabilities.is_serial:
            return self.walk(wide, lanes, self.lane_axis(lanes, innermost=True))
        axis = self.lane_axis(lanes, innermost=False)
        return self.walk(wide, lanes, axis, self.run_length(axis, lanes, GROUP_SIZE))


def any_is_wide(*layouts: Layout) -> bool:
    """Whether one of these takes 64-bit indices on its own."""
    return any(Axes(layout.shape, (layout.strides,)).is_wide for layout in layouts)


def streaming_lanes(device: Device, rank: int, itemsize: int) -> int:
    """Enough lanes for 16 bytes in flight, and twice that where there are coordinates to pay for."""
    if device._capabilities.is_serial:
        return CPU_LANES
    return min(max(16 // itemsize, 2) * (2 if rank > 1 else 1), 16)


def lanes_for_size(device: Device, lanes: int, size: int) -> int:
    """For a kernel that serves only one size: fewer lanes, if that many would leave much of a GPU idle."""
    while not device._capabilities.is_serial and lanes > 1 and size < lanes * _BUSY_ITEMS * device.compute_units:
        lanes //= 2
    return lanes


def launch_shape(device: Device, items: int, lanes: int = 1) -> tuple[int, int]:
    """The work-items and the size of a group, for a launch of at least `items`."""
    size = group_size(device, lanes)
    return round_up(items, size), size
