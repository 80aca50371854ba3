"""Factorisations: stacks of small matrices, single large ones, and the sizes between."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.harness import Case, Form


def _general(count: int, m: int, n: int, dtype: Any) -> list[np.ndarray]:
    """A diagonal keeps them well conditioned, and is shuffled so that elimination has rows to exchange."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((count, m, n), dtype) + (3 * n**0.5 * np.eye(m, n, dtype=dtype))[rng.permutation(m)]
    return [a if count > 1 else a[0]]


def _definite(count: int, m: int, n: int, dtype: Any) -> list[np.ndarray]:
    a = np.random.default_rng(0).standard_normal((count, n, n), dtype)
    a = a + a.mT + 6 * n**0.5 * np.eye(n, dtype=dtype)
    return [a if count > 1 else a[0]]


def _system(count: int, m: int, n: int, dtype: Any) -> list[np.ndarray]:
    (a,) = _general(count, m, n, dtype)
    return [a, a[..., :1] + 1]


_OPERATIONS: dict[str, tuple[Callable[..., list[np.ndarray]], Form]] = {
    "solve": (_system, lambda xp, a, b: xp.linalg.solve(a, b)),
    "cholesky": (_definite, lambda xp, a: xp.linalg.cholesky(a)),
    "qr": (_general, lambda xp, a: tuple(xp.linalg.qr(a))),
    "eigh": (_definite, lambda xp, a: tuple(xp.linalg.eigh(a))),
    "svd": (_general, lambda xp, a: tuple(xp.linalg.svd(a, full_matrices=False))),
}
# Vectors have no fixed sign. They are right if they are orthonormal, and rebuild the matrix with the right values.
_INVARIANTS: dict[str, Callable[..., list[np.ndarray]]] = {
    "qr": lambda q, r: [abs(r), q @ r, q.mT @ q],
    "eigh": lambda w, v: [w, v * w[..., None, :] @ v.mT, v.mT @ v],
    "svd": lambda u, s, vh: [s, u * s[..., None, :] @ vh, u.mT @ u, vh @ vh.mT],
}


def _case(name: str, count: int, m: int, n: int, target: float | None = None, dtype: str = "float32") -> Case:
    inputs, form = _OPERATIONS[name]
    title = f"{name}, {f'{count:,} of ' * (count > 1)}{m:,} × {n:,}{f', {dtype}' * (dtype != 'float32')}"
    # CuPy takes these stacks one matrix at a time.
    forms: dict[str, list[Form]] = {"cupy": []} if count > 1 and name in ("qr", "svd", "eigh") else {}
    arrays = partial(inputs, count, m, n, dtype)
    return Case(title, arrays, form, forms, target=target, tolerance=1e-3, invariants=_INVARIANTS.get(name))


def cases() -> list[Case]:
    large = 4000 if ca.default_device().kind == "gpu" else 2000
    return [
        _case("solve", 100_000, 12, 12, 3),
        _case("cholesky", 20_000, 30, 30, 3),
        _case("eigh", 20_000, 3, 3, 3),
        _case("qr", 1, 40_000, 200, 1),
        _case("cholesky", 1, large, large, 0.6),
        _case("solve", 1, large, large, 0.6, "float64"),
        _case("svd", 1, 2000, 500, 0.5),
        _case("eigh", 1, 1000, 1000, 0.4),
        *(
            _case(name, count, n, n)
            for name in ("solve", "cholesky")
            for count, n in [(1000, 60), (1000, 70), (1, 500)]
        ),
        *(_case(name, count, n, n) for name in ("qr", "eigh", "svd") for count, n in [(100, 30), (10, 70), (1, 300)]),
    ]
