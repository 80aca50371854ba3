"""Random draws. Each library has its own stream, so their results are not compared."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from benchmarks.harness import Case, Form, randoms

_MANY, _SOME, _CATEGORIES = 36_000_000, 16_000_000, 16
_ROWS = _SOME // _CATEGORIES


@cache
def _generator(xp: Any) -> Any:
    return xp.random.default_rng(0)


def _between(low: float, high: float, dtype: str = "float64", count: int = _SOME) -> np.ndarray:
    (x,) = randoms((count,), dtype=dtype)
    return (x + 0.25) * (high - low) + low


def _case(
    name: str,
    inputs: Callable[[], Sequence[np.ndarray]],
    draw: Callable[..., Any],
    *,
    torch: Callable[..., Any],
    jax: Callable[..., Any],
    older_cupy: Callable[..., Any] | None = None,
    jax_bits: Sequence[str] = ("threefry2x32",),
) -> Case:
    """`draw` takes a generator, and serves CuPy's older functions too unless those need `older_cupy`."""

    def by_generator(xp: Any, seed: Any, *arrays: Any) -> Any:
        return draw(_generator(xp), *arrays)

    def by_key(bits: str) -> Form:
        def form(xp: Any, seed: Any, *arrays: Any) -> Any:
            from jax import random

            return jax(random, random.key(seed[0], impl=bits), *arrays)  # a constant key could be folded away

        return form

    forms: dict[str, list[Form]] = {
        "cupy": [by_generator, lambda xp, seed, *arrays: (older_cupy or draw)(xp.random, *arrays)],
        "torch": [lambda xp, seed, *arrays: torch(xp, *arrays)],
        "jax": list(map(by_key, jax_bits)),
    }
    return Case(name, lambda: [np.zeros(1, np.int64), *inputs()], by_generator, forms, target=1, tolerance=math.inf)


def _trials() -> list[np.ndarray]:
    """The counts of trials as integers, and as the floats that PyTorch and JAX take; then the probabilities."""
    n = _between(1, 1000).round()
    return [n.astype(np.int64), n, _between(0, 1)[::-1].copy()]


_BOTH = ("threefry2x32", "rbg")

CASES = [
    _case(
        "random, 36 M float32",
        list,
        lambda rng: rng.random(_MANY, np.float32),
        torch=lambda torch: torch.rand(_MANY, device="cuda"),
        jax=lambda random, key: random.uniform(key, (_MANY,), np.float32),
        jax_bits=_BOTH,
    ),
    _case(
        "standard_normal, 36 M float32",
        list,
        lambda rng: rng.standard_normal(_MANY, np.float32),
        torch=lambda torch: torch.randn(_MANY, device="cuda"),
        jax=lambda random, key: random.normal(key, (_MANY,), np.float32),
        jax_bits=_BOTH,
    ),
    _case(
        "integers, 36 M int64",
        list,
        lambda rng: rng.integers(0, 1000, _MANY, np.int64),
        older_cupy=lambda random: random.randint(0, 1000, _MANY, np.int64),
        torch=lambda torch: torch.randint(1000, (_MANY,), device="cuda"),
        jax=lambda random, key: random.randint(key, (_MANY,), 0, 1000, np.int64),
        jax_bits=_BOTH,
    ),
    _case(
        "gamma of shape 2.5, 16 M float64",
        lambda: [np.array([2.5])],
        lambda rng, _: rng.standard_gamma(2.5, _SOME),
        torch=lambda torch, shape: torch._standard_gamma(shape.expand(_SOME)),
        jax=lambda random, key, _: random.gamma(key, 2.5, (_SOME,), np.float64),
    ),
    _case(
        "gamma of shapes 0.1 to 10, 16 M float32",
        lambda: [_between(0.1, 10, "float32")],
        lambda rng, shape: rng.standard_gamma(shape, (_SOME,), np.float32),
        torch=lambda torch, shape: torch._standard_gamma(shape),
        jax=lambda random, key, shape: random.gamma(key, shape, dtype=np.float32),
    ),
    _case(
        "beta of parameters 0.1 to 10, 16 M float64",
        lambda: [_between(0.1, 10), _between(0.1, 10)[::-1].copy()],
        lambda rng, a, b: rng.beta(a, b, (_SOME,)),
        torch=lambda torch, a, b: torch.distributions.Beta(a, b, validate_args=False).sample(),
        jax=lambda random, key, a, b: random.beta(key, a, b, dtype=np.float64),
    ),
    _case(
        "poisson of means 0 to 100, 16 M",
        lambda: [_between(0, 100)],
        lambda rng, lam: rng.poisson(lam, (_SOME,)),
        torch=lambda torch, lam: torch.poisson(lam),
        jax=lambda random, key, lam: random.poisson(key, lam),
    ),
    _case(
        "binomial of 1 to 1000 trials, 16 M",
        _trials,
        lambda rng, n, _, p: rng.binomial(n, p, (_SOME,)),
        torch=lambda torch, _, n, p: torch.binomial(n, p),
        jax=lambda random, key, _, n, p: random.binomial(key, n, p),
    ),
    _case(
        "dirichlet, 1 M × 16 float64",
        lambda: [_between(0.1, 10, count=_CATEGORIES)],
        lambda rng, alpha: rng.dirichlet(alpha, (_ROWS,)),
        torch=lambda torch, alpha: torch.distributions.Dirichlet(alpha, validate_args=False).sample((_ROWS,)),
        jax=lambda random, key, alpha: random.dirichlet(key, alpha, (_ROWS,), np.float64),
    ),
]
