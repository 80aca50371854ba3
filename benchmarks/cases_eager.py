"""Eager code on small arrays, whose time is all the host's."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.harness import Case, Form, randoms


def _row_updates(xp: Any, a: Any, b: Any) -> Any:
    """The inner loop of an elimination. No multiplier is written to, so repeated calls grow `a` only linearly."""
    for i in range(10):
        for k in range(30, 40):
            j = k - 10 + i
            a[i, :j] -= a[i, k + 10] * b[k, :j]
    return a


def _case(name: str, shapes: list[tuple[int, ...]], form: Form, in_place: bool = False) -> Case:
    return Case(name, partial(randoms, *shapes), form, {"jax": []}, target=1, rival="cupy", in_place=in_place)


CASES = [
    _case("a[i, :j] -= a[i, k] * b[k, :j], 100 times", [(10, 50), (50, 50)], _row_updates, in_place=True),
    _case("mean, 300 elements", [(300,)], lambda xp, a: a.mean()),
    _case("mean(axis=0), 30 × 50", [(30, 50)], lambda xp, a: a.mean(axis=0)),
]
