"""Sorting and selection, in float32."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.harness import Case, randoms


def _sort(name: str, shape: tuple[int, ...], target: float | None = None) -> Case:
    return Case(
        name,
        partial(randoms, shape),
        lambda xp, x: xp.sort(x),
        {"torch": [lambda torch, x: x.sort().values]},
        target,
        rival="cupy" if target else None,
    )


def _largest(xp: Any, x: Any, k: int) -> Any:
    return xp.sort(xp.partition(x, -k)[..., -k:])[..., ::-1]


def _top_k(name: str, shape: tuple[int, ...], k: int) -> Case:
    """Ours and PyTorch's find the indices too."""
    return Case(
        name,
        partial(randoms, shape),
        partial(_largest, k=k),
        {"clarrays": [lambda ca, x: ca.top_k(x, k)[0]], "torch": [lambda torch, x: x.topk(k).values]},
        target=1,
        rival="torch",
    )


def _median(name: str, shape: tuple[int, ...]) -> Case:
    """The rows' length is odd, as PyTorch takes no mean of two."""
    return Case(
        name, partial(randoms, shape), lambda xp, x: xp.median(x, -1), {"torch": [lambda torch, x: x.median(-1).values]}
    )


CASES = [
    _sort("sort, 18 M", (18_000_000,), target=0.5),
    _sort("sort, 18,000 rows of 1000", (18_000, 1000)),
    _sort("sort, 600,000 rows of 30", (600_000, 30)),
    Case(
        "argsort, 18 M",
        partial(randoms, (18_000_000,)),
        lambda xp, x: xp.argsort(x, stable=True),
        {"cupy": [lambda cupy, x: cupy.argsort(x)]},
    ),
    _top_k("top 100 of 18 M", (18_000_000,), 100),
    _top_k("top 50, 360 rows of 50,000", (360, 50_000), 50),
    _top_k("top 10, 18,000 rows of 1000", (18_000, 1000), 10),
    Case(
        "partition, 18 M",
        partial(randoms, (18_000_000,)),
        lambda xp, x: xp.partition(x, 6_000_000)[6_000_000],
        {"torch": [lambda torch, x: x.kthvalue(6_000_001).values]},
    ),
    _median("median, 18 M", (18_000_001,)),
    _median("median, 3600 rows of 5001", (3600, 5001)),
]
