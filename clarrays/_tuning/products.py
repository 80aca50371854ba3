"""The searches for the tilings of the matrix product."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import product

import numpy as np

import clarrays as ca
from clarrays._core.dtypes import FLOAT16, FLOAT64, DType, computed_as
from clarrays._primitives.matmul.forms import AnyTiling
from clarrays._primitives.matmul.matrix_units import HALF_CANDIDATES, default_warp_tilings
from clarrays._primitives.matmul.op import tiled_product
from clarrays._primitives.matmul.tilings import (
    TUNED_DTYPES,
    Tiling,
    cpu_width,
    default_tilings,
    known_tilings,
)
from clarrays._runtime.device import Device
from clarrays._tuning.search import Search, seconds_per_call

# By role: the tiles to try, and a shape that the role serves, as (stack, m, k, n), for a GPU of 128 compute units.
_GPU_ROLES = {
    "large": ([(256, 128), (128, 128), (128, 64), (64, 64)], (1, 4096, 2048, 4096)),
    "shallow": ([(128, 64)], (1, 131072, 64, 64)),
    "medium": ([(128, 64), (64, 64)], (1, 1024, 1024, 1024)),
    "square": ([(64, 64)], (1, 1536, 1536, 1536)),
    "small": ([(64, 32), (32, 32)], (1, 512, 512, 512)),
    "little": ([(32, 32)], (1, 256, 1024, 512)),
    "tiny": ([(16, 16)], (1, 64, 1024, 512)),
    "narrow": ([(64, 16), (32, 16)], (1, 4096, 1024, 16)),
    "stacked": ([(32, 32)], (32768, 28, 28, 28)),
}


class _Product(Search):
    def __init__(
        self, place: tuple[str, ...], candidates: Iterable[AnyTiling], dtype: DType, shape: tuple[int, int, int, int]
    ) -> None:
        super().__init__(place, candidates, 2 * math.prod(shape))
        self._dtype, self._shape = dtype, shape

    def contenders(self, count: int) -> list[AnyTiling]:
        """Those that serve the role on some other card come first, and then a spread of the rest."""
        known = [x for x in self.candidates[1:] if x in known_tilings(self._dtype, self.place[-1])]
        spread = self.candidates[:: -max(len(self.candidates) // count, 1)]
        return list(dict.fromkeys([self.candidates[0], *known, *spread]))[:count]

    @cached_property
    def _checks(self) -> list[list[ca.CLArray]]:
        """Pairs of factors, each with its product. The first is the one to time."""
        (stack, m, k, n), rng = self._shape, np.random.default_rng(0)
        # Small whole numbers, so that every order of summation is exact.
        shapes = (stack, m, k), (stack, k, n)
        x, y = (rng.integers(-3, 4, shape, np.int8).astype(computed_as(self._dtype)) for shape in shapes)
        hosts = x, y, x @ y, y.mT[:2, 1:, 1:] @ x.mT[:2, 1:, 3:]
        a, b, whole, ragged = (ca.asarray(host).astype(self._dtype, copy=False) for host in hosts)
        # These transposed views are not a whole number of tiles, so they test the kernel's other paths.
        return [[a, b, whole], [b.mT[:2, 1:, 1:], a.mT[:2, 1:, 3:], ragged]]

    def seconds(self, candidate: AnyTiling) -> float | None:
        multiply = partial(tiled_product, candidate, self._dtype)
        is_right = all((multiply(a, b, ca.full_like(right, np.nan)) == right).all() for a, b, right in self._checks)
        return seconds_per_call(partial(multiply, *self._checks[0][:2])) if is_right else None


def _candidates(device: Device, dtype: DType, role: str) -> Iterator[Tiling]:
    if device._capabilities.is_serial:
        for tile_m, tile_k, (rows, vectors) in product((96, 192), (128, 256), ((6, 1), (6, 2), (12, 2), (6, 4))):
            yield Tiling(tile_m, 128, tile_k, rows, vectors * cpu_width(dtype))
        return
    slices = (1,) if role in ("large", "shallow", "stacked") else (1, 2, 4, 8)
    for tile, depth, item, count in product(_GPU_ROLES[role][0], (8, 16), ((4, 4), (8, 4), (8, 8), (16, 8)), slices):
        tiling = Tiling(*tile, depth * count, *item, count)
        if tiling.group_size >= (32 if role == "stacked" else 128) and item[0] * item[1] * dtype.itemsize <= 512:
            yield from (tiling, tiling._replace(reads_ahead=True))


def _gpu_shape(device: Device, role: str) -> tuple[int, int, int, int]:
    """The role's shape, scaled down for a smaller GPU so that no launch trips the driver's watchdog."""
    (stack, m, k, n), share = _GPU_ROLES[role][1], min(device.compute_units / 128, 1)
    return (max(int(stack * share), 1), m, k, n) if stack > 1 else (1, max(int(m * share) // 128, 1) * 128, k, n)


def searches(device: Device) -> Iterator[Search]:
    for dtype in TUNED_DTYPES:
        if dtype == FLOAT64 and not device.has_float64:
            continue
        for role, default in default_tilings(device, dtype).items():
            shape = (1, 768, 512, 768) if device._capabilities.is_serial else _gpu_shape(device, role)
            known = () if device._capabilities.is_serial else known_tilings(dtype, role)
            fitting = (x for x in (*known, *_candidates(device, dtype, role)) if x.fits(device, dtype))
            yield _Product(("matmul", dtype.name, role), [default, *fitting], dtype, shape)
    for by_role in default_warp_tilings(device, FLOAT16)[:1]:
        for role, usual in by_role.items():
            shape = _gpu_shape(device, "medium" if role == "medium" else "large")
            yield _Product(("matrix_units", role), [usual, *HALF_CANDIDATES[role]], FLOAT16, shape)
