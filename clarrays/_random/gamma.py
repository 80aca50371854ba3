"""The distributions that are made from gamma values. Their gradients hold each such value at its quantile."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._random.distribution import continuous
from clarrays._random.domains import NOT_NEGATIVE, POSITIVE
from clarrays._random.source import Source

# The derivatives of the logarithms of an element's first and second gamma values.
FIRST_SLOPE, _SECOND_SLOPE = (
    continuous(
        f"{which}_gamma_gradient", f"log_gamma_slope_random(stream_part($stream, {part}), a)", {"a": NOT_NEGATIVE}
    )
    for part, which in enumerate(["first", "second"])
)

_STANDARD_GAMMA = continuous(
    "standard_gamma",
    "gamma_random($stream, shape)",
    {"shape": NOT_NEGATIVE},
    slopes={"shape": lambda again, x, shape: x * again(FIRST_SLOPE, shape)},
)
_GAMMA = continuous(
    "gamma",
    "gamma_random($stream, shape) * scale",
    {"shape": NOT_NEGATIVE, "scale": NOT_NEGATIVE},
    slopes={
        "shape": lambda again, x, shape, scale: x * again(FIRST_SLOPE, shape),
        "scale": lambda again, x, shape, scale: again(_STANDARD_GAMMA, shape),
    },
)
_BETA = continuous(
    "beta",
    "beta_random($stream, a, b)",
    {"a": POSITIVE, "b": POSITIVE},
    slopes={
        "a": lambda again, x, a, b: x * (1 - x) * again(FIRST_SLOPE, a),
        "b": lambda again, x, a, b: x * (x - 1) * again(_SECOND_SLOPE, b),
    },
)
_CHISQUARE = continuous(
    "chisquare",
    "2 * gamma_random($stream, 0.5 * df)",
    {"df": POSITIVE},
    slopes={"df": lambda again, x, df: x / 2 * again(FIRST_SLOPE, df / 2)},
)
_STANDARD_T = continuous(
    "standard_t",
    "standard_t_random($stream, df)",
    {"df": POSITIVE},
    slopes={"df": lambda again, x, df: x / 2 * (1 / df - again(FIRST_SLOPE, df / 2) / 2)},
)
_F = continuous(
    "f",
    "f_random($stream, gamma_draw($stream, 0.5 * dfnum), dfnum, dfden)",
    {"dfnum": POSITIVE, "dfden": POSITIVE},
    slopes={
        "dfnum": lambda again, x, dfnum, dfden: x * (again(FIRST_SLOPE, dfnum / 2) / 2 - 1 / dfnum),
        "dfden": lambda again, x, dfnum, dfden: x * (1 / dfden - again(_SECOND_SLOPE, dfden / 2) / 2),
    },
)
_NONCENTRAL_CHISQUARE = continuous(
    "noncentral_chisquare",
    "2 * gamma_draw_value(noncentral_draw($stream, df, nonc))",
    {"df": POSITIVE, "nonc": NOT_NEGATIVE},
)
_NONCENTRAL_F = continuous(
    "noncentral_f",
    "f_random($stream, noncentral_draw($stream, dfnum, nonc), dfnum, dfden)",
    {"dfnum": POSITIVE, "dfden": POSITIVE, "nonc": NOT_NEGATIVE},
)


class GammaFamily(Source):
    def standard_gamma(
        self, shape: Any, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: Any = None
    ) -> CLArray:
        """Gamma random values, whose mean and variance are both `shape`."""
        return self._sample(_STANDARD_GAMMA, size, shape, dtype=dtype, out=out)

    def gamma(self, shape: Any, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Gamma random values of mean `shape * scale`."""
        return self._sample(_GAMMA, size, shape, scale)

    def beta(self, a: Any, b: Any, size: ShapeLike | None = None) -> CLArray:
        """Beta random values between 0 and 1, of mean `a / (a + b)`."""
        return self._sample(_BETA, size, a, b)

    def chisquare(self, df: Any, size: ShapeLike | None = None) -> CLArray:
        """Chi-square random values with `df` degrees of freedom."""
        return self._sample(_CHISQUARE, size, df)

    def standard_t(self, df: Any, size: ShapeLike | None = None) -> CLArray:
        """Random values from Student's t distribution with `df` degrees of freedom."""
        return self._sample(_STANDARD_T, size, df)

    def f(self, dfnum: Any, dfden: Any, size: ShapeLike | None = None) -> CLArray:
        """Ratios of two chi-square random values, each divided by its degrees of freedom."""
        return self._sample(_F, size, dfnum, dfden)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: ShapeLike | None = None) -> CLArray:
        """Noncentral chi-square random values, of mean `df + nonc`."""
        return self._sample(_NONCENTRAL_CHISQUARE, size, df, nonc)

    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: ShapeLike | None = None) -> CLArray:
        """As `f`, with a numerator from `noncentral_chisquare`."""
        return self._sample(_NONCENTRAL_F, size, dfnum, dfden, nonc)
