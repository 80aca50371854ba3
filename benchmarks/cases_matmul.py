"""Matrix products. Peers use full float32 precision."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.harness import Case, randoms
from clarrays._runtime.settings import is_portable


def _product(
    m: int, k: int, n: int, target: float, dtype: Any = np.float32, transposed: str = "", stack: int = 0
) -> Case:
    lead = (stack,) if stack else ()
    shapes = (k, m) if "a" in transposed else (m, k), (n, k) if "b" in transposed else (k, n)
    spelt = " @ ".join(f"{name}.T" if name in transposed else name for name in "ab")
    return Case(
        f"{np.dtype(dtype)} {spelt}, {f'{stack:,} of ' if stack else ''}{m} × {k} × {n}",
        partial(randoms, *(lead + shape for shape in shapes), dtype=dtype),
        lambda xp, a, b: (a.T if "a" in transposed else a) @ (b.T if "b" in transposed else b),
        {"cupy": []} if dtype is ca.bfloat16 else {},
        target=target,
        flops=2 * m * k * n * max(stack, 1),
        tolerance={np.float16: 1e-3, ca.bfloat16: 1e-2}.get(dtype, 1e-5),
    )


def cases() -> list[Case]:
    vectors = [
        Case("6000² matrix @ vector", partial(randoms, (6000, 6000), (6000,)), lambda xp, a, x: a @ x, target=0.9),
        Case("vector @ 6000² matrix", partial(randoms, (6000, 6000), (6000,)), lambda xp, a, x: x @ a, target=0.9),
    ]
    small = _product(24, 24, 24, 1.3, stack=30_000)
    if ca.default_device().kind == "cpu":
        return [_product(1024, 1024, 1024, 0.4, transposed=which) for which in ("", "a", "b")] + [small, *vectors]
    skinny = [
        (4000, 4000, 16),
        (16, 4000, 4000),
        (4000, 4000, 64),
        (100_000, 64, 64),
        (64, 100_000, 64),
        (4000, 32, 4000),
    ]
    return [
        *(_product(4000, 4000, 4000, 0.9, transposed=which) for which in ("", "a", "b", "ab")),
        _product(4001, 4003, 3999, 0.8),
        *(_product(side, side, side, 0.7) for side in (256, 512, 1024, 1500, 2048)),
        *(_product(*shape, 0.7) for shape in skinny),
        small,
        *vectors,
        _product(4000, 4000, 4000, 0.4 if is_portable() else 0.6, np.float64),
        *(_product(4000, 4000, 4000, 0.7, dtype) for dtype in (np.float16, ca.bfloat16)),
    ]
