"""`python -m clarrays bench`: the speed of each family of kernels on one device, as a table for a report."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tqdm import tqdm

import clarrays as ca
from clarrays._core.dtypes import FLOAT32
from clarrays._primitives.matmul.tilings import tilings
from clarrays._runtime import findings, tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.ranking import nominal_speed
from clarrays._tuning.search import seconds_per_call


class _Case(NamedTuple):
    family: str
    work: str
    call: Callable[[], Any]
    nbytes: int = 0  # the least that it must read and write
    flops: float = 0


def _cases(device: Device, side: int) -> Iterator[Callable[[], _Case]]:
    """Each makes its own arrays, so that they are freed before the next. The largest have `side`² elements."""
    rng, size = ca.random.default_rng(0), side * side

    def drawn(*shape: int, dtype: str = "float32") -> ca.CLArray:
        return rng.standard_normal(shape, ca.float32).astype(dtype, copy=False)

    def streaming(family: str, work: str, function: Callable[..., Any], passes: int, flops: float = 0) -> _Case:
        x = drawn(side, side)
        return _Case(family, f"{work}, {side} × {side}", lambda: function(x), passes * x.nbytes, flops)

    def indexing(work: str, function: Callable[..., Any]) -> _Case:
        x, places = drawn(size // 4), rng.integers(0, size // 4, size // 4, ca.int32)
        return _Case("indexing", f"{work}, {x.size:,} random places", lambda: function(x, places), 3 * x.nbytes)

    def product(dtype: str) -> _Case:
        x = drawn(side // 2, side // 2, dtype=dtype)
        return _Case("products", f"{dtype}, {len(x)}³", lambda: x @ x, flops=2 * len(x) ** 3)

    def convolution(dtype: str) -> _Case:
        x, w = drawn(max(size >> 20, 1), 64, 64, 64, dtype=dtype), drawn(3, 3, 64, 64, dtype=dtype)
        work = f"{dtype}, 3 × 3 on {' × '.join(map(str, x.shape))}"
        return _Case("convolution", work, lambda: ca.nn.conv(x, w, padding=1), flops=2 * x.size * 9 * 64)

    def attention(dtype: str) -> _Case:
        x = drawn(max(side // 128, 1), side // 4, 64, dtype=dtype)
        work = f"{dtype}, {len(x)} heads of {x.shape[1]} × 64"
        return _Case("attention", work, lambda: ca.nn.attention(x, x, x), flops=4 * x.size * x.shape[1])

    def cholesky() -> _Case:
        x = ca.eye(side // 4, dtype=ca.float32) + 1
        return _Case("factorisations", f"cholesky, {len(x)}²", lambda: ca.linalg.cholesky(x), flops=len(x) ** 3 / 3)

    def sparse_product() -> _Case:
        rows = size // 64
        columns = (ca.arange(rows)[:, None] + 7 * ca.arange(16)).ravel() % rows
        matrix = ca.sparse.csr_array((drawn(16 * rows), columns, 16 * ca.arange(rows + 1)), (rows, rows))
        x = drawn(rows)
        return _Case("sparse", f"{rows:,} rows of 16 by a vector", lambda: matrix @ x, 136 * rows, 32 * rows)

    yield lambda: streaming("maps", "x + 1", lambda x: x + 1, 2)
    yield lambda: streaming("maps", "transposed copy", lambda x: x.T.copy("C"), 2)
    yield lambda: streaming("reductions", "sums of rows", lambda x: x.sum(axis=1), 1)
    yield lambda: streaming("reductions", "sums of columns", lambda x: x.sum(axis=0), 1)
    yield lambda: streaming("scans", "cumsum", lambda x: x.cumsum(), 2)
    yield lambda: streaming("sorts", "sort", lambda x: ca.sort(x, axis=None), 2)
    yield lambda: streaming("fft", "rfft of rows", ca.fft.rfft, 2, 2.5 * size * math.log2(side))
    yield lambda: indexing("x[i]", lambda x, places: x[places])
    yield lambda: indexing("add.at", lambda x, places: ca.add.at(ca.zeros_like(x), places, x))
    for dtype in ("float32", "float16", "bfloat16", *["float64"] * device.has_float64):
        yield lambda dtype=dtype: product(dtype)  # type: ignore[misc]
    for layer in (convolution, attention):
        for dtype in ("float32", "float16"):
            yield lambda layer=layer, dtype=dtype: layer(dtype)  # type: ignore[misc]
    yield from (cholesky, sparse_product)


def _row(case: _Case) -> str:
    case.call()
    with ca.profile() as profile:
        case.call()
    seconds, slowest = seconds_per_call(case.call), max(profile.kernels, key=lambda run: run.seconds)
    rates = (f"{amount / seconds / 1e9:,.1f}" if amount else "" for amount in (case.nbytes, case.flops))
    return f"| {' | '.join([case.family, case.work, slowest.name, f'{seconds * 1e3:.3f}', *rates])} |"


def bench(device: Device, description: str, side: int | None = None) -> None:
    """Sizes suit the device's speed and memory, unless a `side` is given."""
    if side is None:
        side = 8192 if nominal_speed(device) > 5e12 else 4096 if device.kind == "gpu" else 1024
        while 64 * side * side > device.memory_bytes:
            side //= 2
    with ca.use_device(device):
        rows = [_row(make()) for make in tqdm(list(_cases(device, side)), "timing", leave=False)]
    tuning = "from `tune`" if tuning_file.exists(device) else "the defaults, and the winners of any races"
    print(f"{description}\nFamily: {device._capabilities.family or 'none'}. Tilings: {tuning}.")
    print(f"Large float32 products: {tilings(device, FLOAT32)['large']}")
    for form, verdict in (findings.get(device, ("forms",)) or {}).items():
        print(f"The vendor's {form}: {verdict}")
    print("\n| Family | Work | Main kernel | ms | GB/s | GFLOP/s |\n|---|---|---|---|---|---|", *rows, sep="\n")
