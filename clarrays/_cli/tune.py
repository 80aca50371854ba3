"""`python -m clarrays tune`: finds the fastest tilings of the matrix product on one device."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import clarrays as ca
from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, DType
from clarrays._primitives.matmul.op import tiled_product
from clarrays._primitives.matmul.tilings import TUNED_DTYPES, Tiling, cpu_width, default_tilings, save_tuned
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.programs import DriverError

_TIMED_SECONDS = 0.05
_MARGIN = 0.98  # a candidate must beat the default by more than the noise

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


class _Search(NamedTuple):
    dtype: DType
    role: str
    shape: tuple[int, int, int, int]
    candidates: list[Tiling]  # the default first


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


def _searches(device: Device, most_candidates: int | None) -> Iterator[_Search]:
    for dtype in TUNED_DTYPES:
        if dtype == FLOAT64 and not device.has_float64:
            continue
        for role, default in default_tilings(device, dtype).items():
            shape = (1, 768, 512, 768) if device._capabilities.is_serial else _gpu_shape(device, role)
            fitting = (tiling for tiling in _candidates(device, dtype, role) if tiling.fits(device, dtype))
            yield _Search(dtype, role, shape, list(dict.fromkeys([default, *fitting]))[:most_candidates])


def _seconds(call: Callable[[], CLArray]) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        ca.synchronize()
        return (time.perf_counter() - start) / calls

    calls = max(int(_TIMED_SECONDS / 3 / batch(1)), 1)
    return min(batch(calls) for _ in range(3))


def _timings(search: _Search, progress: tqdm) -> dict[Tiling, float]:
    """The time of each candidate that builds and gives the right result."""
    stack, m, k, n = search.shape
    rng = np.random.default_rng(0)
    # Small whole numbers, so that every order of summation is exact.
    hosts = [rng.integers(-3, 4, shape, np.int8).astype(search.dtype) for shape in [(stack, m, k), (stack, k, n)]]
    a, b, expected = map(ca.asarray, [*hosts, hosts[0] @ hosts[1]])
    # These transposed views are not a whole number of tiles, so they test the kernel's other paths.
    ragged = b.mT[:2, 1:, 1:], a.mT[:2, 1:, 3:]
    expected_ragged = ca.asarray(hosts[1].mT[:2, 1:, 1:] @ hosts[0].mT[:2, 1:, 3:])
    seconds = {}
    for tiling in search.candidates:
        multiply = partial(tiled_product, tiling, search.dtype)
        try:
            checks = [((a, b), expected), (ragged, expected_ragged)]
            if all((multiply(*given, ca.full_like(right, np.nan)) == right).all() for given, right in checks):
                seconds[tiling] = _seconds(partial(multiply, a, b))
            else:
                progress.write(f"skipped {tiling}: its result is wrong on this driver")
        except DriverError:
            progress.write(f"skipped {tiling}: this driver cannot build or launch it")
        progress.update()
    return seconds


def tune(device: Device, most_candidates: int | None = None) -> None:
    """Time the candidate tilings, and report and store the fastest. An interrupted search stores nothing."""
    tuning_file.path(device).parent.mkdir(parents=True, exist_ok=True)  # fails now rather than after the search
    searches = list(_searches(device, most_candidates))
    winners: dict[str, dict[str, Tiling]] = {}
    total = sum(len(search.candidates) for search in searches)
    with ca.use_device(device), tqdm(total=total, desc=device.name, unit="tiling") as progress:
        for search in searches:
            if seconds := _timings(search, progress):
                default = search.candidates[0]
                best = min(seconds, key=lambda tiling: seconds[tiling] * (_MARGIN if tiling == default else 1))
                winners.setdefault(search.dtype.name, {})[search.role] = best
                gain = f", {seconds[default] / seconds[best]:.2f}× the default" if default in seconds else ""
                rate = 2 * np.prod(search.shape, dtype=float) / seconds[best] / 1e9
                progress.write(f"{search.dtype} {search.role}: {rate:,.0f} GFLOP/s{gain}, with {best}")
    save_tuned(device, winners)
    print(f"Stored in {tuning_file.path(device)}")
