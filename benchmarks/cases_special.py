"""Special functions, on arguments between 0.01 and 20, or on probabilities."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.harness import Case, Form, randoms

_MODULES = {
    "clarrays": "clarrays.special",
    "cupy": "cupyx.scipy.special",
    "torch": "torch.special",
    "jax": "jax.scipy.special",
    "numpy": "scipy.special",
}


def special_forms(call: Callable[..., Any]) -> dict[str, list[Form]]:
    """For each library, `call` with its module of special functions in place of its namespace."""

    def form(module: str) -> Form:
        return lambda xp, *arrays: call(import_module(module), *arrays)

    return {library: [form(module)] for library, module in _MODULES.items()}


def positive_randoms(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    (x,) = randoms(shape, dtype=dtype)
    return x * 20 + 5.01


def _case(
    name: str, millions: int, dtype: str, call: Callable[..., Any], target: float, **own: Callable[..., Any]
) -> Case:
    forms = special_forms(call) | {library: special_forms(other)[library] for library, other in own.items()}
    return Case(
        f"{name}, {millions} M {dtype}",
        lambda: [positive_randoms((millions * 1_000_000,), dtype)],
        forms["numpy"][0],
        forms,
        target,
    )


def _gamma_arguments() -> list[np.ndarray]:
    a = positive_randoms((9_000_000,))
    return [a, a[::-1].copy()]


def _case_on(name: str, inputs: Callable[[], list[np.ndarray]], call: Callable[..., Any], target: float) -> Case:
    forms = special_forms(call)
    return Case(name, inputs, forms["numpy"][0], forms, target)


CASES = [
    _case("gammaln", 36, "float32", lambda special, x: special.gammaln(x), 1.1),
    _case("digamma", 36, "float32", lambda special, x: special.digamma(x), 2),
    _case("digamma", 36, "float64", lambda special, x: special.digamma(x), 1.3),
    _case(
        "trigamma",
        9,
        "float32",
        lambda special, x: special.polygamma(1, x),
        1.3,
        cupy=lambda special, x: special.zeta(np.float32(2), x),
    ),
    _case_on("gammainc, 9 M float32", _gamma_arguments, lambda special, a, x: special.gammainc(a, x), 1),
    _case_on(
        "ndtri, 36 M float32", lambda: [positive_randoms((36_000_000,)) / 20.02], lambda special, p: special.ndtri(p), 1
    ),
    _case("i0e", 36, "float32", lambda special, x: special.i0e(x), 1),
]
