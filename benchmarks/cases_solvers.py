"""Iterative solvers on a square grid, with the five-point stencil in CSR. Each is one eager call."""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse

import clarrays as ca
from benchmarks.harness import Case, randoms

_MODULES = {"clarrays": "clarrays.sparse.linalg", "cupy": "cupyx.scipy.sparse.linalg", "numpy": "scipy.sparse.linalg"}


@cache
def stencil(side: int, drift: float, shift: float) -> Any:
    """Poisson's matrix. A `drift` makes it unsymmetric, and a `shift` makes it that of an implicit step in time."""
    line = scipy.sparse.diags_array([-1 - drift, 2 + shift / 2, -1 + drift], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line).tocsr()


def _solution(name: str, options: dict[str, Any], xp: Any, a: Any, b: Any) -> Any:
    return getattr(import_module(_MODULES[xp.__name__]), name)(a, b, **options)[0]


def _case(name: str, problem: str, side: int, dtype: Any, terms: tuple[float, float], **options: Any) -> Case:
    return Case(
        f"{name}, {problem}, {side * side:,} unknowns, {np.dtype(dtype)}",
        lambda: [stencil(side, *terms).astype(dtype), *randoms((side * side,), dtype=dtype)],
        partial(_solution, name, options),
        {"torch": [], "jax": []},
        target=2 if name == "cg" else None,
        rival="cupy" if name == "cg" else None,
        tolerance=1e-3 if dtype == np.float32 else 1e-5,
    )


def _extremes(name: str, xp: Any, a: Any) -> Any:
    options = {"return_eigenvectors" if name == "eigsh" else "return_singular_vectors": False}
    return xp.sort(getattr(import_module(_MODULES[xp.__name__]), name)(a, k=6, **options))


def _spectral_case(name: str, side: int) -> Case:
    """A random potential sets the largest values apart, which on the plain grid crowd together."""

    def operands() -> list[Any]:
        potential = np.random.default_rng(0).exponential(size=side * side)
        return [(stencil(side, 0, 0) + scipy.sparse.diags_array(potential)).tocsr()]

    title = f"{name}, the 6 largest, {side * side:,} rows, float64"
    return Case(title, operands, partial(_extremes, name), {"torch": [], "jax": []}, tolerance=1e-5)


def cases() -> list[Case]:
    """Most run to the end, as libraries count GMRES's iterations differently and BiCGStab's iterates are chaotic."""
    side = 300 if ca.default_device().kind == "cpu" else 1000
    return [
        *(_case("cg", "300 iterations of Poisson", side, x, (0, 0), maxiter=300) for x in (np.float64, np.float32)),
        *(_case(x, "drift and diffusion", side, np.float64, (0.1, 0.1), rtol=1e-8) for x in ("bicgstab", "gmres")),
        _case("minres", "implicit diffusion", side, np.float64, (0, 0.1), rtol=1e-12),
        *(_spectral_case(name, side) for name in ("eigsh", "svds")),
    ]
