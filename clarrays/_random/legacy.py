"""The older functions of `numpy.random`, which draw from one generator for the whole process."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._core.traced_number import per_call
from clarrays._random.generator import Generator

_shared = Generator()
beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
random = random_sample = _shared.random
rayleigh = _shared.rayleigh
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf


def seed(seed: Any = None) -> None:
    """Reseed the generator that `rand`, `randn` and this module's other functions share.

    It then gives the numbers of `default_rng(seed)`, which are not NumPy's.
    """
    seed = seed.tolist() if isinstance(seed, CLArray) else deepcopy(seed)  # under `jit` it is read later

    def restart() -> None:
        _shared.__setstate__(Generator(seed).__getstate__())
        _shared._made_at = -1

    fresh = Generator(seed)  # refuses a bad seed now, also under `jit`
    per_call(restart)
    _shared._made_at = fresh._made_at  # in a loop's body, each step begins with this seed


def rand(*shape: int) -> CLArray:
    """An array of `shape` with uniform random floats in [0, 1)."""
    return random(shape or None)


def randn(*shape: int) -> CLArray:
    """An array of `shape` with normal random values of mean 0 and variance 1."""
    return standard_normal(shape or None)


def randint(low: Any, high: Any = None, size: ShapeLike | None = None, dtype: DTypeLike = int) -> CLArray:
    """Random integers in [low, high), or in [0, low) if `high` is None."""
    return _shared.integers(low, high, size, dtype)
