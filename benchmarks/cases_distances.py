"""Distances between all pairs of points. The peers are held to differences, as products lose digits."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from benchmarks.harness import Case, Form, randoms

_MODULES = {
    "clarrays": "clarrays.spatial.distance",
    "cupy": "cupyx.scipy.spatial.distance",
    "numpy": "scipy.spatial.distance",
}


def _case(function: str, metric: str, count: int, columns: int) -> Case:
    def form(module: str) -> Form:
        return lambda xp, *points: getattr(import_module(module), function)(*points, metric)

    def in_torch(xp: Any, *points: Any) -> Any:
        torch, p = import_module("torch"), 2 if metric == "euclidean" else 1
        return torch.cdist(*points, p, "donot_use_mm_for_euclid_dist") if points[1:] else torch.pdist(*points, p)

    forms: dict[str, list[Form]] = {"torch": [in_torch], "jax": []}
    forms |= {library: [form(module)] for library, module in _MODULES.items()}
    shapes = [(count, columns)] * (2 if function == "cdist" else 1)
    return Case(f"{function}, {metric}, {count} x {columns}", lambda: randoms(*shapes), forms["numpy"][0], forms)


CASES = [
    _case("cdist", "euclidean", 8000, 3),
    _case("cdist", "euclidean", 4000, 128),
    _case("cdist", "cityblock", 4000, 32),
    _case("pdist", "euclidean", 8000, 16),
]
