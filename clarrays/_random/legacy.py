"""The older functions of `numpy.random`, which draw from one generator for the whole process."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._core.traced_number import per_call
from clarrays._random.generator import Generator

_shared = Generator()
choice, exponential, normal, uniform = _shared.choice, _shared.exponential, _shared.normal, _shared.uniform
random, standard_normal = _shared.random, _shared.standard_normal
permutation, shuffle = _shared.permutation, _shared.shuffle


def seed(seed: Any = None) -> None:
    """Reseed the generator that `rand`, `randn` and this module's other functions share.

    It then gives the numbers of `default_rng(seed)`, which are not NumPy's.
    """
    seed = seed.tolist() if isinstance(seed, CLArray) else seed

    def restart() -> None:
        _shared.__setstate__(Generator(seed).__getstate__())

    Generator(seed)  # refuses a bad seed now, also under `jit`
    per_call(restart)


def rand(*shape: int) -> CLArray:
    """An array of `shape` with uniform random floats in [0, 1)."""
    return random(shape)


def randn(*shape: int) -> CLArray:
    """An array of `shape` with normal random values of mean 0 and variance 1."""
    return standard_normal(shape)


def randint(low: Any, high: Any = None, size: ShapeLike | None = None, dtype: DTypeLike = int) -> CLArray:
    """Random integers in [low, high), or in [0, low) if `high` is None."""
    return _shared.integers(low, high, size, dtype)
