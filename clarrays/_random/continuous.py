"""The continuous distributions of one variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.slopes import divide_or_zero
from clarrays._random.distribution import Distribution, Relation, continuous
from clarrays._random.domains import NOT_NEGATIVE, POSITIVE, REAL, Domain
from clarrays._random.parameters import as_parameter
from clarrays._random.source import Source

_EXPONENTIAL = "positive_exponential_random($bits.x)"

_UNIT = continuous("random", "unit_random($bits.x)", {})
_STANDARD_NORMAL = continuous("standard_normal", "normal_random($bits)", {})
_STANDARD_EXPONENTIAL = continuous("standard_exponential", "exponential_random($bits.x)", {})
_STANDARD_CAUCHY = continuous("standard_cauchy", "cauchy_random($bits.x)", {})


def _located(name: str, standard: str, scales: Domain = NOT_NEGATIVE) -> Distribution:
    slopes = {"loc": lambda *_: 1.0, "scale": lambda again, *_: again(family, 0.0, 1.0)}
    family: Distribution = continuous(name, f"{standard} * scale + loc", {"loc": REAL, "scale": scales}, slopes=slopes)
    return family


def _scaled(name: str, standard: str) -> Distribution:
    slopes = {"scale": lambda again, *_: again(family, 1.0)}
    family: Distribution = continuous(name, f"{standard} * scale", {"scale": NOT_NEGATIVE}, slopes=slopes)
    return family


_UNIFORM = _located("uniform", "unit_random($bits.x)", REAL)
_NORMAL = _located("normal", "normal_random($bits)")
_LAPLACE = _located("laplace", "laplace_random($bits)")
_LOGISTIC = _located("logistic", "logistic_random($bits.x)")
_GUMBEL = _located("gumbel", f"-positive_log({_EXPONENTIAL})")
_SCALED_EXPONENTIAL = _scaled("exponential", "exponential_random($bits.x)")
_RAYLEIGH = _scaled("rayleigh", f"sqrt(2 * {_EXPONENTIAL})")

_LOGNORMAL = continuous(
    "lognormal",
    "exp(normal_random($bits) * sigma + mean)",
    {"mean": REAL, "sigma": NOT_NEGATIVE},
    slopes={"mean": lambda again, x, *_: x, "sigma": lambda again, x, *_: x * again(_STANDARD_NORMAL)},
)
_PARETO = continuous(
    "pareto",
    f"expm1({_EXPONENTIAL} / a)",
    {"a": POSITIVE},
    slopes={"a": lambda again, x, a: -(1 + x) * again(_STANDARD_EXPONENTIAL) / a / a},
)
_POWER = continuous(
    "power",
    f"exp(-{_EXPONENTIAL} / a)",
    {"a": POSITIVE},
    slopes={"a": lambda again, x, a: x * again(_STANDARD_EXPONENTIAL) / a / a},
)
_WEIBULL = continuous(
    "weibull",
    f"a == 0 ? 0 : exp(positive_log({_EXPONENTIAL}) / a)",
    {"a": NOT_NEGATIVE},
    slopes={"a": lambda again, x, a: divide_or_zero(x * again(_GUMBEL, 0.0, 1.0), a * a)},
)
_WALD = continuous("wald", "wald_random($bits, mean, scale)", {"mean": POSITIVE, "scale": POSITIVE})
_VONMISES = continuous(
    "vonmises",
    "vonmises_random($stream, mu, kappa)",
    {"mu": REAL, "kappa": NOT_NEGATIVE},
    slopes={"mu": lambda *_: 1.0},
)


def _triangular_slope(which: int) -> Callable[..., Any]:
    def slope(again: Any, x: CLArray, left: Any, mode: Any, right: Any) -> Any:
        rises = (x < mode) | (mode == right)
        end = where(rises, left, right)  # x - end is the root of a constant times (mode - end) (other end - end)
        for_mode, for_other = divide_or_zero(x - end, 2 * (mode - end)), abs(x - end) / (2 * (right - left))
        return for_mode if which == 1 else where(rises == (which == 0), 1 - for_mode - for_other, for_other)

    return slope


_TRIANGULAR = continuous(
    "triangular",
    "triangular_random($bits.x, left, mode, right)",
    {"left": REAL, "mode": REAL, "right": REAL},
    slopes={name: _triangular_slope(which) for which, name in enumerate(["left", "mode", "right"])},
    relation=Relation(
        "left <= mode && mode <= right && left < right",
        lambda left, mode, right: (left > mode) | (mode > right) | (left == right),
    ),
)


class Continuous(Source):
    _widths = NOT_NEGATIVE  # what `uniform` takes for `high - low`

    def random(self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        """Uniform random floats in [0, 1)."""
        return self._sample(_UNIT, size, dtype=dtype, out=out)

    def standard_normal(
        self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: Any = None
    ) -> CLArray:
        """Normal random values of mean 0 and variance 1."""
        return self._sample(_STANDARD_NORMAL, size, dtype=dtype, out=out)

    def standard_exponential(
        self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, method: str = "zig", out: Any = None
    ) -> CLArray:
        """Exponential random values of mean 1. Both of NumPy's methods give the same ones here."""
        if method not in ("zig", "inv"):
            raise ValueError(f"standard_exponential: the method must be 'zig' or 'inv', not {method!r}")
        return self._sample(_STANDARD_EXPONENTIAL, size, dtype=dtype, out=out)

    def standard_cauchy(self, size: ShapeLike | None = None) -> CLArray:
        """Cauchy random values, half of which lie between -1 and 1."""
        return self._sample(_STANDARD_CAUCHY, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Uniform random floats between `low` and `high`, which may be arrays."""
        device = self._place(low, high)
        low, high = (
            x if isinstance(x, float) else float(x) if isinstance(x, int) else asarray(x, float, device=device)
            for x in (low, high)
        )
        width = high - low
        refuse_if(np.logical_not(abs(width) < np.inf), "uniform: high - low must be finite", OverflowError)
        return self._sample(_UNIFORM, size, low, as_parameter("uniform", "high - low", width, self._widths, device))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Normal random values of mean `loc` and standard deviation `scale`, which may be arrays."""
        if np.iscomplexobj(loc):  # the noise is real
            loc = on_its_side(loc)
            return self._sample(_NORMAL, size, loc.real, scale) + 1j * loc.imag
        return self._sample(_NORMAL, size, loc, scale)

    def exponential(self, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Exponential random values of mean `scale`, which may be an array."""
        return self._sample(_SCALED_EXPONENTIAL, size, scale)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Random values whose distance from `loc`, to either side, is exponential with the mean `scale`."""
        return self._sample(_LAPLACE, size, loc, scale)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Random values with the distribution function `expit((x - loc) / scale)`."""
        return self._sample(_LOGISTIC, size, loc, scale)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Random values with the distribution function `exp(-exp((loc - x) / scale))`."""
        return self._sample(_GUMBEL, size, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Random values whose logarithm is normal, with this mean and standard deviation."""
        return self._sample(_LOGNORMAL, size, mean, sigma)

    def rayleigh(self, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """The lengths of random vectors of two normal values, each of standard deviation `scale`."""
        return self._sample(_RAYLEIGH, size, scale)

    def pareto(self, a: Any, size: ShapeLike | None = None) -> CLArray:
        """Lomax random values, which exceed x with the probability `(1 + x) ** -a`."""
        return self._sample(_PARETO, size, a)

    def power(self, a: Any, size: ShapeLike | None = None) -> CLArray:
        """Random values between 0 and 1 with the distribution function `x ** a`."""
        return self._sample(_POWER, size, a)

    def weibull(self, a: Any, size: ShapeLike | None = None) -> CLArray:
        """Random values that exceed x with the probability `exp(-x ** a)`."""
        return self._sample(_WEIBULL, size, a)

    def triangular(self, left: Any, mode: Any, right: Any, size: ShapeLike | None = None) -> CLArray:
        """Random values whose density rises in a line from `left` to `mode`, and falls in one to `right`."""
        return self._sample(_TRIANGULAR, size, left, mode, right)

    def wald(self, mean: Any, scale: Any, size: ShapeLike | None = None) -> CLArray:
        """Inverse Gaussian random values, of variance `mean ** 3 / scale`."""
        return self._sample(_WALD, size, mean, scale)

    def vonmises(self, mu: Any, kappa: Any, size: ShapeLike | None = None) -> CLArray:
        """Random angles between -pi and pi, whose density is proportional to `exp(kappa * cos(x - mu))`."""
        return self._sample(_VONMISES, size, mu, kappa)
