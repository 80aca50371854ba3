"""Which matrix units a device has for a dtype, and how a product is cut into tiles for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clarrays._core.dtypes import BFLOAT16, FLOAT16, FLOAT64, DType, is_16_bit_float
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.racing import trusts


class Units(NamedTuple):
    """A kind of matrix units. Its template has the instruction and the layout that `matmul/slabs.mako` asks for."""

    name: str
    template: str
    lanes: int  # the work-items that run an instruction together
    words: int  # the registers in which one of them holds its share of `a`
    run: int = 4  # neighbouring columns of the result that one of them gets
    block: int = 8  # elements of a row that must lie together in local memory

    @property
    def rows(self) -> int:
        """Of `a`, in one instruction."""
        return min(self.lanes, 16)


class UnitTiling(NamedTuple):
    """For the kernel that all matrix units share: as `Tiling`, but the block is a wave's."""

    tile_m: int
    tile_n: int
    tile_k: int
    item_m: int
    item_n: int
    units: Units

    @property
    def group_size(self) -> int:
        return (self.tile_m // self.item_m) * (self.tile_n // self.item_n) * self.units.lanes

    @property
    def idle_depth(self) -> int:
        return 2 * self.tile_k


class WarpTiling(NamedTuple):
    """For NVIDIA's own kernel: as `UnitTiling`, but slabs pass through a ring of `stages` buffers."""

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
SPEED_BY_WARP_ROLE = {"huge": 1.05, "large": 1.0, "medium": 0.85, "narrow": 0.6}

UNITS = {
    units.name: units
    for units in [
        Units("rdna3", "amd/matmul", 32, words=8),
        Units("rdna4", "amd/matmul", 32, words=4),
        Units("cdna", "amd/matmul", 64, words=2),
        Units("arc-a", "intel/matmul", 8, words=8, block=16),
        Units("arc-b", "intel/matmul", 16, words=8, block=16),
        Units("nvidia", "nvidia/fragments", 32, words=4, run=2),
    ]
}
# By the lanes. These fit 32 KB of local memory, and spill no registers when compiled for AMD and Intel.
_SHARED = {
    8: {"large": (128, 128, 32, 32, 16), "medium": (64, 64, 32, 16, 16), "narrow": (128, 32, 32, 16, 16)},
    16: {"large": (128, 128, 32, 32, 32), "medium": (64, 64, 32, 16, 32), "narrow": (128, 32, 32, 16, 16)},
    32: {"large": (128, 128, 32, 32, 64), "medium": (64, 64, 32, 32, 32), "narrow": (128, 32, 32, 32, 32)},
    64: {"large": (128, 128, 32, 64, 64), "medium": (64, 64, 32, 32, 32), "narrow": (128, 32, 32, 32, 32)},
}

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


def matrix_units(device: Device, dtype: DType, use: str = "products") -> Units | None:
    """Those that products, convolutions or attention use for `dtype`. This alone decides whether they use any."""
    is_nvidias = bool(default_warp_tilings(device, dtype))
    units = UNITS.get("nvidia" if is_nvidias else device._capabilities.family)
    has_form = units and (is_16_bit_float(dtype) or (is_nvidias and use == "products"))
    return units if has_form and trusts(device, f"{use} on matrix units", dtype.name) else None


def unit_tilings(units: Units) -> dict[str, UnitTiling]:
    return {role: UnitTiling(*numbers, units) for role, numbers in _SHARED[units.lanes].items()}


def warp_tiling_sets(
    device: Device, dtype: DType, *, through_window: bool = False
) -> Sequence[Mapping[str, WarpTiling | UnitTiling]]:
    """As `tiling_sets`, for the matrix units. It is empty where there are none for `dtype`."""
    units = matrix_units(device, dtype, "convolutions" if through_window else "products")
    tuned = tuning_file.load(device, _parse)
    if not units:
        return []
    # NVIDIA's own kernel has its factors copied to local memory as they lie, which a window does not allow.
    if through_window or units.name != "nvidia":
        return [unit_tilings(units)]
    sets = default_warp_tilings(device, dtype)
    return [sets[-1] | tuned, *sets] if tuned and dtype != FLOAT64 else sets


def _parse(device: Device, content: Any) -> dict[str, WarpTiling]:
    stored = content.get("matrix_units", {}).items()
    return {role: HALF_CANDIDATES[role][HALF_CANDIDATES[role].index(WarpTiling(**numbers))] for role, numbers in stored}
