"""Sorting, in float32."""

from __future__ import annotations

from functools import partial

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
]
