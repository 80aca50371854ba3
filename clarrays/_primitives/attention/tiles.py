"""The tiles that attention is cut into, and which of them a device can hold."""

from __future__ import annotations

from typing import NamedTuple

from clarrays._core.dtypes import DType
from clarrays._primitives.attention.source import Source
from clarrays._runtime.device import Device

WIDEST = 256  # of a head that the kernels take
_NARROW = 64
_MOST_TOTALS = 128  # registers that a work-item may fill with them
_CPU_STACK_BYTES = 2**18
# NVIDIA's driver reports 48 KB, but builds a kernel with as much as the card has. This is the most that any has.
_NVIDIA_LOCAL_BYTES = 227 * 1024


class Tiles(NamedTuple):
    """The queries and keys of a tile of scores, and the grid of work-items that share it."""

    queries: int
    keys: int
    down: int
    across: int
    speeds: tuple[float, float] = (1, 1)  # on a full device, relative to the others: for narrow heads, and for wide
    unrolled: int = 2  # steps of a product's loop

    @property
    def group_size(self) -> int:
        return self.down * self.across

    def speed(self, source: Source) -> float:
        return self.speeds[max(source.qk_width, source.v_width) > _NARROW]

    def local_elements(self, source: Source, is_backward: bool) -> int:
        queries, keys, qk_width, v_width = self.queries, self.keys, source.qk_padded, source.v_padded
        if is_backward:
            return (qk_width + v_width) * (keys + queries + 4) + keys * (queries + 4) + 11 * queries
        return queries * (qk_width + keys + self.across + 8) + max(qk_width * (keys + 4), keys * (v_width + 4))

    def totals(self, source: Source, is_backward: bool) -> int:
        """Of a work-item."""
        if is_backward:
            for_keys = self.keys * (source.qk_padded + source.v_padded)
            return (for_keys + self.queries * (self.keys + max(self.keys, source.qk_padded) // 2)) // self.group_size
        return self.queries * (self.keys + source.v_padded) // self.group_size


_SMALL = [Tiles(32, 32, 8, 8, (0.6, 0.6)), Tiles(16, 16, 8, 8, (0.25, 0.25)), Tiles(8, 8, 8, 8, (0.1, 0.1))]
FORWARD = [
    Tiles(128, 64, 16, 8),
    Tiles(128, 64, 16, 16, (0.9, 0.9)),
    Tiles(64, 64, 8, 16, (0.88, 0.88)),
    Tiles(64, 32, 16, 8, (0.7, 0.7)),
    *_SMALL,
]
BACKWARD = [
    Tiles(64, 64, 8, 16),
    Tiles(64, 64, 16, 16, (0.75, 0.75)),
    Tiles(32, 64, 8, 16, (0.7, 0.7)),
    Tiles(32, 32, 8, 16, (0.45, 0.45)),
    *_SMALL,
]
_CPU = [Tiles(64, 64, 1, 1), Tiles(32, 32, 1, 1, (0.8, 0.8)), Tiles(16, 16, 1, 1, (0.5, 0.5))]


def fitting(device: Device, total: DType, source: Source, is_backward: bool, *, surely: bool = False) -> list[Tiles]:
    """Those that may fit the device, or `surely` do."""
    if max(source.qk_width, source.v_width) > WIDEST:
        return []
    if device._capabilities.is_serial:  # the totals, and tiles on their way in, take about as much again
        return [x for x in _CPU if 2 * x.local_elements(source, is_backward) * total.itemsize <= _CPU_STACK_BYTES]
    has_more = device._capabilities.ptx_level >= 80 and not surely
    return [
        tiles
        for tiles in (BACKWARD if is_backward else FORWARD)
        if tiles.local_elements(source, is_backward) * total.itemsize
        <= (_NVIDIA_LOCAL_BYTES if has_more else device.local_memory_bytes)
        and tiles.totals(source, is_backward) * total.itemsize <= 4 * _MOST_TOTALS
    ]


def has_kernels(device: Device, total: DType, qk_width: int, v_width: int) -> bool:
    source = Source(qk_width, v_width)
    return all(fitting(device, total, source, is_backward, surely=True) for is_backward in (False, True))
