"""Which matrix units a device has for a dtype, and how a product is cut into tiles for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clarrays._core.dtypes import BFLOAT16, FLOAT16, FLOAT64, DType
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device


class WarpTiling(NamedTuple):
    """For matrix units: as `Tiling`, but the block is a warp's, and slabs pass through a ring of `stages` buffers."""

    tile_m: int
    tile_n: int
    tile_k: int
    item_m: int
    item_n: int
    stages: int

    @property
    def group_size(self) -> int:
        return (self.tile_m // self.item_m) * (self.tile_n // self.item_n) * 32

    @property
    def idle_depth(self) -> int:
        return 2 * self.tile_k


SHORTEST_FOR_WARPS = 32  # a result with a side this short gains nothing from the matrix units
SPEED_BY_WARP_ROLE = {"huge": 1.05, "large": 1.0, "medium": 0.85}
_HALVES = {"large": WarpTiling(128, 128, 32, 64, 64, 3), "medium": WarpTiling(64, 64, 32, 32, 32, 4)}
_LARGER_HALVES = {"huge": WarpTiling(128, 256, 32, 64, 64, 4), "large": WarpTiling(128, 128, 64, 64, 64, 3)}
# NVIDIA's driver reports 48 KB of local memory, but builds a kernel with as much as the card has. So these sets, which
# take 96 and 48 KB, are tried in turn.
_HALF_SETS = [_HALVES | _LARGER_HALVES, _HALVES]
# What tuning may put in their place.
HALF_CANDIDATES = {
    "huge": [WarpTiling(*tile, 32, 64, 64, stages) for tile in ((128, 256), (256, 128)) for stages in (3, 4)],
    "large": [WarpTiling(128, 128, k, 64, n, stages) for k in (32, 64) for n in (64, 32) for stages in (3, 4)],
    "medium": [WarpTiling(64, 64, k, 32, 32, stages) for k in (32, 64) for stages in (3, 4)],
}
# With the compute capability that each needs.
_MATRIX_UNITS = {
    FLOAT16: (80, _HALF_SETS),
    BFLOAT16: (80, _HALF_SETS),
    FLOAT64: (90, [{"large": WarpTiling(128, 128, 8, 64, 32, 3), "medium": WarpTiling(64, 64, 8, 32, 32, 4)}]),
}


def default_warp_tilings(device: Device, dtype: DType) -> Sequence[dict[str, WarpTiling]]:
    capability, sets = _MATRIX_UNITS.get(dtype, (0, []))
    return sets if device._capabilities.ptx_level >= capability else []


def warp_tiling_sets(device: Device, dtype: DType) -> Sequence[Mapping[str, WarpTiling]]:
    """As `tiling_sets`, for the matrix units. It is empty where there are none for `dtype`."""
    sets, tuned = default_warp_tilings(device, dtype), tuning_file.load(device, _parse)
    return [sets[-1] | tuned, *sets] if sets and tuned and dtype != FLOAT64 else sets


def _parse(device: Device, content: Any) -> dict[str, WarpTiling]:
    stored = content.get("matrix_units", {}).items()
    return {role: HALF_CANDIDATES[role][HALF_CANDIDATES[role].index(WarpTiling(**numbers))] for role, numbers in stored}
