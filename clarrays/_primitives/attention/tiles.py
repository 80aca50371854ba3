"""The tiles that attention is cut into, and which of them a device can hold."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from clarrays._core.dtypes import DType
from clarrays._primitives.attention.source import Source
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.families import Family

WIDEST = 256  # of a head that the kernels take
_NARROW = 64  # the widest head that takes the first of a tile's speeds
TUNED_WIDTHS = {"narrow": _NARROW, "wide": 128}  # the heads that those speeds are measured on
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
    shares_buffer: bool = False  # the gradient keeps a tile of queries or of the result's gradient, not both at once

    @property
    def group_size(self) -> int:
        return self.down * self.across

    @property
    def name(self) -> str:
        """In a tuning file."""
        return f"{self.queries}x{self.keys} by {self.down}x{self.across}{', sharing' * self.shares_buffer}"

    def speed(self, source: Source) -> float:
        return self.speeds[source.larger_width > _NARROW]

    def local_elements(self, source: Source, is_backward: bool) -> int:
        queries, keys, qk_width, v_width = self.queries, self.keys, source.qk_padded, source.v_padded
        if is_backward:
            of_query = max(qk_width, v_width) + 4 if self.shares_buffer else qk_width + v_width + 8
            return (qk_width + v_width) * (keys + 4) + keys * (queries + 4) + queries * (of_query + 3)
        return queries * (qk_width + keys + self.across + 8) + max(qk_width * (keys + 4), keys * (v_width + 4))

    def totals(self, source: Source, is_backward: bool) -> int:
        """Of a work-item."""
        if is_backward:
            for_keys = self.keys * (source.qk_padded + source.v_padded)
            return (for_keys + self.queries * (self.keys + max(self.keys, source.qk_padded) // 2)) // self.group_size
        return self.queries * (self.keys + source.v_padded) // self.group_size


# The fastest on an H100 for each amount of local memory, with their speeds there for heads of 64 and 128. A tile that
# cannot hold the wider has one speed twice. The last is for when nothing else fits, and its speed only ranks it last.
FORWARD = [
    Tiles(128, 128, 16, 16, (0.92, 1.0), unrolled=4),
    Tiles(128, 64, 16, 8, (1.0, 1.0), unrolled=4),
    Tiles(64, 64, 8, 16, (0.9, 0.92), unrolled=4),
    Tiles(64, 64, 16, 8, (0.95, 0.91), unrolled=4),
    Tiles(64, 32, 8, 8, (0.86, 0.86)),
    Tiles(64, 32, 16, 8, (0.85, 0.85)),
    Tiles(32, 64, 8, 16, (0.78, 0.8)),
    Tiles(32, 32, 8, 8, (0.81, 0.79)),
    Tiles(32, 16, 8, 8, (0.71, 0.68)),
    Tiles(16, 16, 8, 8, (0.55, 0.55)),
    Tiles(8, 8, 8, 8, (0.05, 0.05)),
]
BACKWARD = [
    Tiles(64, 128, 16, 16, (1.0, 1.0), unrolled=4),
    Tiles(64, 64, 8, 16, (0.95, 0.95), unrolled=4),
    Tiles(64, 64, 16, 16, (0.86, 1.0), unrolled=4),
    Tiles(32, 64, 8, 16, (0.87, 0.87)),
    Tiles(32, 32, 8, 8, (0.74, 0.74)),
    Tiles(32, 32, 8, 16, (0.66, 0.74)),
    Tiles(32, 16, 8, 8, (0.58, 0.5)),
    Tiles(16, 32, 8, 8, (0.63, 0.63)),
    Tiles(16, 16, 8, 8, (0.41, 0.46)),
    Tiles(8, 8, 8, 8, (0.05, 0.05)),
]
# The largest tiles on which AMD's and Intel's cards spill nothing and hold a quarter of their waves: the result's for
# narrow and wide heads, and then the gradient's. Each is the queries, the keys and `shares_buffer`, for a whole group.
_ROOMY = [(64, 64, False), (64, 32, False), (32, 64, True), (32, 32, True)]
_ARC = [(64, 64, False), (32, 32, False), (32, 64, True), (32, 32, True)]
_BY_FAMILY: dict[Family, list[tuple[int, int, bool]]] = {
    "rdna2": _ROOMY,
    "rdna3": _ROOMY,
    "rdna4": _ROOMY,
    "cdna": [(32, 32, False), (32, 16, False), (32, 32, True), (16, 16, True)],
    "xe-lp": [(64, 64, False), (32, 16, False), (32, 16, False), (32, 16, True)],
    "arc-a": _ARC,
    "arc-b": _ARC,
}
_OF_OTHERS = 0.25  # the share of its speed that any other tile is thought to have there, until it is measured
_CPU = [Tiles(64, 64, 1, 1), Tiles(32, 32, 1, 1, (0.8, 0.8)), Tiles(16, 16, 1, 1, (0.5, 0.5))]


def fitting(device: Device, total: DType, source: Source, is_backward: bool, *, surely: bool = False) -> list[Tiles]:
    """Those that may fit the device, or `surely` do, with their speeds on it if it was tuned."""
    tuned = tuning_file.load(device, _parse) or {}
    narrow, wide = tuned.get("backward" if is_backward else "forward", [{}, {}])
    return [
        tiles._replace(speeds=(narrow.get(tiles.name, tiles.speeds[0]), wide.get(tiles.name, tiles.speeds[1])))
        for tiles in _fitting(device, total, source, is_backward, surely)
    ]


def contest_of(source: Source, is_backward: bool) -> tuple[str, ...]:
    """The entry of the tuning that has the speeds of its tiles."""
    return "attention", "backward" if is_backward else "forward", "wide" if source.larger_width > _NARROW else "narrow"


def _parse(device: Device, content: Any) -> dict[str, list[dict[str, float]]]:
    found = {way: [own.get(kind, {}) for kind in TUNED_WIDTHS] for way, own in content.get("attention", {}).items()}
    if not all(
        0 < speed < sys.float_info.max for kinds in found.values() for speeds in kinds for speed in speeds.values()
    ):
        raise ValueError("a speed of attention is not a positive number")
    return found


def _fitting(device: Device, total: DType, source: Source, is_backward: bool, surely: bool) -> list[Tiles]:
    if source.larger_width > WIDEST:
        return []
    if device._capabilities.is_serial:  # the totals, and tiles on their way in, take about as much again
        return [x for x in _CPU if 2 * x.local_elements(source, is_backward) * total.itemsize <= _CPU_STACK_BYTES]
    has_more, choices = device._capabilities.ptx_level >= 80 and not surely, BACKWARD if is_backward else FORWARD
    if family := device._capabilities.family:
        choices = _for_family(family, source, is_backward, choices)
    return [
        tiles
        for tiles in choices
        if tiles.local_elements(source, is_backward) * total.itemsize
        <= (_NVIDIA_LOCAL_BYTES if has_more else device.local_memory_bytes)
        and tiles.totals(source, is_backward) * total.itemsize <= 4 * _MOST_TOTALS
    ]


def _for_family(family: Family, source: Source, is_backward: bool, others: list[Tiles]) -> list[Tiles]:
    queries, keys, shares_buffer = _BY_FAMILY[family][2 * is_backward + (source.larger_width > _NARROW)]
    slowed = (x._replace(speeds=(_OF_OTHERS * x.speeds[0], _OF_OTHERS * x.speeds[1])) for x in others)
    return [Tiles(queries, keys, 16, 16, unrolled=1, shares_buffer=shares_buffer), *slowed]


def has_kernels(device: Device, total: DType, qk_width: int, v_width: int) -> bool:
    source = Source(qk_width, v_width)
    return all(fitting(device, total, source, is_backward, surely=True) for is_backward in (False, True))
