"""How a matrix product is cut into tiles: the user's tuned choice, else the vendor's, else the default."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from clarrays._core.dtypes import FLOAT32, FLOAT64, DType, computed_as, is_complex, is_real_float
from clarrays._runtime import tuning_file
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.families import INTELS_FAMILIES, NVIDIA, Family

_CPU_STACK_BYTES = 2**18


class Tiling(NamedTuple):
    """A group's tile of the result, the depth of a slab, and a work-item's block of the tile."""

    tile_m: int
    tile_n: int
    tile_k: int
    item_m: int
    item_n: int
    slices: int = 1  # copies of the tile's work-items, which share out the depth
    reads_ahead: bool = False  # from local memory, which takes more registers

    @property
    def group_size(self) -> int:
        return (self.tile_m // self.item_m) * (self.tile_n // self.item_n) * self.slices

    @property
    def idle_depth(self) -> int:
        """The depth that takes as long as filling and draining a tile: two slabs, or storing a large block."""
        return max(2 * self.tile_k, self.item_m * self.item_n // 4)

    def mirrored(self) -> Tiling:
        return self._replace(tile_m=self.tile_n, tile_n=self.tile_m, item_m=self.item_n, item_n=self.item_m)

    def width(self, total: DType) -> int:
        """Of the vectors that a GPU reads local memory in."""
        return 1 if is_complex(total) else min(16 // total.itemsize, 4, self.item_m, self.item_n)

    def fits(self, device: Device, total: DType) -> bool:
        """Whether the template for this kind of device can be built with these numbers."""
        *numbers, reads_ahead = self
        if type(reads_ahead) is not bool or not all(type(number) is int and 0 < number <= 512 for number in numbers):
            return False
        if self.tile_m % self.item_m or self.tile_n % self.item_n or self.item_m * self.item_n > 512:
            return False
        if device._capabilities.is_serial:
            private = (self.tile_m * self.tile_n + self.tile_k * self.item_n) * total.itemsize
            return self.item_n % cpu_width(total) == 0 and private <= _CPU_STACK_BYTES
        shares = self.item_n * self.group_size if self.slices > 1 else 0
        local = (2 * self.tile_k * (self.tile_m + self.tile_n + 2 * self.width(total)) + shares) * total.itemsize
        return (
            all(number & (number - 1) == 0 for number in numbers)
            and self.group_size <= min(GROUP_SIZE, self.tile_k * min(self.tile_m, self.tile_n))
            and self.tile_k >= max(2 * self.slices, self.width(total))
            and local <= device.local_memory_bytes
        )


def cpu_width(total: DType) -> int:
    """Of the vectors that a CPU multiplies."""
    return 64 // total.itemsize if is_real_float(total) else 1


# What a GPU's tiling achieves on a full device, relative to the largest, by the name of its role.
SPEED_BY_ROLE = {
    "large": 1.0,
    "shallow": 0.87,
    "medium": 0.85,
    "square": 0.8,
    "small": 0.65,
    "little": 0.6,
    "narrow": 0.35,
    "tiny": 0.33,
    "stacked": 0.5,
}

# By the bytes of an element. These fit 32 KB of local memory, and spill no registers when compiled for AMD.
# Reading ahead halves the registers on AMD, whose compiler otherwise reads a whole slab before it multiplies.
_GPU = {
    4: {
        "large": Tiling(128, 64, 8, 8, 8, reads_ahead=True),
        "medium": Tiling(128, 64, 8, 8, 8, 2, reads_ahead=True),
        "square": Tiling(64, 64, 8, 8, 4, reads_ahead=True),
        "small": Tiling(64, 32, 32, 8, 4, 4, reads_ahead=True),
        "little": Tiling(32, 32, 32, 4, 4, 4, reads_ahead=True),
        "narrow": Tiling(32, 16, 64, 4, 4, 8),
        "tiny": Tiling(16, 16, 64, 4, 2, 8),
        "stacked": Tiling(32, 32, 8, 4, 4),
    },
    8: {
        "large": Tiling(64, 64, 8, 4, 4, reads_ahead=True),
        "small": Tiling(32, 32, 16, 4, 4, 4),
        "narrow": Tiling(32, 16, 16, 4, 2, 4),
        "stacked": Tiling(32, 32, 8, 4, 4),
    },
    16: {"large": Tiling(64, 32, 8, 4, 2), "small": Tiling(16, 16, 16, 2, 2, 4)},
}
# Where those do not fit. Intel's work-items have at most 128 registers, and CDNA has little local memory for a wave.
_INTEL = {
    4: {"large": Tiling(128, 64, 8, 8, 4, reads_ahead=True), "medium": Tiling(64, 64, 16, 8, 4, 2, reads_ahead=True)},
    8: {"large": Tiling(64, 64, 8, 4, 4)},
}
_BY_FAMILY: dict[Family, dict[int, dict[str, Tiling]]] = {
    **dict.fromkeys(INTELS_FAMILIES, _INTEL),
    "cdna": {8: {"stacked": Tiling(32, 32, 8, 4, 2)}},
}
_NVIDIA = {
    4: {
        "large": Tiling(128, 128, 8, 16, 8, reads_ahead=True),
        "shallow": Tiling(128, 64, 8, 8, 8, reads_ahead=True),
        "medium": Tiling(128, 64, 16, 8, 8, 2, reads_ahead=True),
        "square": Tiling(64, 64, 16, 8, 4, reads_ahead=True),
        "small": Tiling(64, 32, 32, 8, 4, 4),
        "little": Tiling(32, 32, 32, 4, 4, 4),
        "stacked": Tiling(32, 32, 8, 4, 8),
    },
    8: {"large": Tiling(128, 128, 8, 8, 8), "medium": Tiling(64, 64, 8, 8, 4)},
}
# For a convolution with few output channels, such as the gradient for a colour image. The narrowest comes first.
FEW_COLUMNS = Tiling(128, 4, 16, 4, 4, 2), Tiling(128, 16, 16, 8, 4, 2)
# Those take too much local memory for their few work-items to fill AMD's and Intel's cards.
_LEAN_FEW_COLUMNS = Tiling(32, 4, 16, 2, 4, 4, reads_ahead=True), Tiling(128, 16, 16, 4, 4, 2)

TUNED_DTYPES = FLOAT32, FLOAT64


def default_tilings(device: Device, total: DType) -> dict[str, Tiling]:
    if device._capabilities.is_serial:
        # Twelve of the widest vectors hold the totals, or of half that width where the registers are.
        vectors = 2 if device._capabilities.simd_width >= 16 else 1
        return {"large": Tiling(96, 128, 128, 6, max(vectors * cpu_width(total), 4))}
    size = max(total.itemsize, 4)
    is_nvidia = device._capabilities.tuned_for == NVIDIA and is_real_float(total)
    return _GPU[size] | (_NVIDIA[size] if is_nvidia else _BY_FAMILY.get(device._capabilities.family, {}).get(size, {}))


def known_tilings(total: DType, role: str) -> list[Tiling]:
    """Those that serve a role on some GPU."""
    by_roles = (table.get(total.itemsize, {}) for table in (_NVIDIA, _GPU, *_BY_FAMILY.values()))
    return [by_role[role] for by_role in by_roles if role in by_role]


def tilings(device: Device, dtype: DType) -> dict[str, Tiling]:
    total = computed_as(dtype)
    return default_tilings(device, total) | _tuned(device).by_dtype.get(total.name, {})


def tiling_sets(device: Device, dtype: DType) -> Iterator[dict[str, Tiling]]:
    """The sets of tilings by role, from the fastest to the plainest."""
    total = computed_as(dtype)
    yield tilings(device, dtype)
    yield default_tilings(device, total)
    if not device._capabilities.is_serial:
        yield _GPU[max(total.itemsize, 4)]


def default_few_column_tilings(device: Device) -> tuple[Tiling, ...]:
    return _LEAN_FEW_COLUMNS if device._capabilities.family else FEW_COLUMNS


def few_column_tilings(device: Device, dtype: DType) -> Iterator[Tiling]:
    """The narrowest first."""
    total, tuned = computed_as(dtype), _tuned(device).few_columns
    defaults = default_few_column_tilings(device)
    chosen = (tuned.get(default.tile_n, default) if total == FLOAT32 else default for default in defaults)
    return (tiling for tiling in chosen if tiling.fits(device, total))


class _Tuned(NamedTuple):
    by_dtype: dict[str, dict[str, Tiling]]
    few_columns: dict[int, Tiling]


def _tuned(device: Device) -> _Tuned:
    return tuning_file.load(device, _parse) or _Tuned({}, {})


def _parse(device: Device, content: Any) -> _Tuned:
    found = _Tuned({}, {})
    for total in TUNED_DTYPES:
        for role, numbers in content.get("matmul", {}).get(total.name, {}).items():
            tiling = found.by_dtype.setdefault(total.name, {})[role] = Tiling(**numbers)
            if role not in SPEED_BY_ROLE or not tiling.fits(device, total):
                raise ValueError(f"{role!r}: {tiling} does not suit this device")
    for columns, numbers in content.get("few_columns", {}).items():
        tiling = found.few_columns[int(columns)] = Tiling(**numbers)
        if tiling.tile_n != int(columns) or not tiling.fits(device, FLOAT32):
            raise ValueError(f"{tiling} does not suit {columns} columns on this device")
    return found
