"""`RandomState`, and the older functions of `numpy.random`, which draw from one of those for the whole process."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._core.stack import innermost_scope, next_depth
from clarrays._core.traced_number import per_call
from clarrays._random.domains import REAL
from clarrays._random.generator import Generator

_BIT_GENERATOR = "Philox4x32"


class RandomState(Generator):
    """A `Generator` that also has the older methods of `numpy.random.RandomState`, such as `rand` and `seed`.

    It gives the numbers of `default_rng(seed)`, which are not NumPy's.
    """

    __module__ = "clarrays.random"

    _widths = REAL  # the older `uniform` takes its ends in either order

    random_sample = Generator.random

    def seed(self, seed: Any = None) -> None:
        """Start again with the numbers of `default_rng(seed)`, which are not NumPy's."""
        seed = seed.tolist() if isinstance(seed, CLArray) else deepcopy(seed)  # under `jit` it is read later
        Generator(seed)  # refuses a bad seed now, also under `jit`
        self._start_from(lambda: Generator(seed).__getstate__(), is_fixed=seed is not None)

    def get_state(self, legacy: bool = True) -> dict[str, Any]:
        """The place in the stream, for `set_state`. It is always a dict, as NumPy's is for all but MT19937."""
        scope = innermost_scope()
        if scope and any(repetition.depth > self._made_at for repetition in scope.repetitions):
            raise TypeError("get_state: the state differs in each step of a loop and each example; get it outside")
        return {"bit_generator": _BIT_GENERATOR, "state": self.__getstate__()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Go back to what `get_state` returned. A state of NumPy's own generators is a `ValueError`."""
        if not isinstance(state, dict) or state.get("bit_generator") != _BIT_GENERATOR:
            raise ValueError("set_state: needs a state from get_state of clarrays, whose generator is not NumPy's")
        numbers = {name: int(np.uint64(state["state"][name])) for name in ("key", "draws", "children")}
        self._start_from(lambda: numbers, is_fixed=True)

    def _start_from(self, state: Callable[[], dict[str, int]], *, is_fixed: bool) -> None:
        def restart() -> None:
            self._restart(**state())
            self._made_at = -1

        if not is_fixed:
            self._made_in = None
        if self._differs_by_call:
            per_call(restart)
        else:
            restart()
        self._made_at = next_depth() if is_fixed else -1  # in a loop's body, each step begins with this state

    def rand(self, *shape: int) -> CLArray:
        """An array of `shape` with uniform random floats in [0, 1)."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> CLArray:
        """An array of `shape` with normal random values of mean 0 and variance 1."""
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: ShapeLike | None = None, dtype: DTypeLike = int) -> CLArray:
        """Random integers in [low, high), or in [0, low) if `high` is None."""
        return self.integers(low, high, size, dtype)

    def random_integers(self, low: Any, high: Any = None, size: ShapeLike | None = None) -> CLArray:
        """Random integers in [low, high], or in [1, low] if `high` is None."""
        low, high = (1, low) if high is None else (low, high)
        return self.integers(low, high, size, endpoint=True)

    def tomaxint(self, size: ShapeLike | None = None) -> CLArray:
        """Random integers from 0 to the largest int64."""
        return self.integers(2**63, size=size)


_shared = RandomState()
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
get_state = _shared.get_state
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
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = random_sample = ranf = sample = _shared.random
random_integers = _shared.random_integers
rayleigh = _shared.rayleigh
seed = _shared.seed
set_state = _shared.set_state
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
