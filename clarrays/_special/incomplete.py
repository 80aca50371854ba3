"""The regularised incomplete gamma and beta functions."""

from __future__ import annotations

from typing import Any

from clarrays._core.array import CLArray
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import logical_and
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._special.gamma import trigamma
from clarrays._special.records import refused, special


# A density's derivative is the density times a quotient by x. Near x = 0, where that is 0 / 0 or underflows too soon,
# the density with a - 1 for a serves. Each formula gets harmless arguments where the other one serves.
def _gamma_density_slope(a: Any, x: Any, density: CLArray) -> CLArray:
    lowers = logical_and(a >= 1, x < 1)
    lowered = _gamma_density(where(lowers, a - 1, 1), where(lowers, x, 1)) - density
    x = where(lowers | (density == 0), 1, x)
    return where(lowers, lowered, density * ((a - x - 1) / x))


def _gamma_density_shape_slope(a: Any, x: Any, density: CLArray) -> CLArray:
    return density * _log_less_digamma(*(where(density == 0, 1, each) for each in (x, a)))


_log_less_digamma = special(
    "gamma_score", "log(x) - digamma(y).", "log_less_digamma(x, y)", lambda g, x: g / x, lambda g, y: -g * trigamma(y)
)
_gamma_density: Ufunc = special(
    "gammainc_x_slope",
    "The derivative of `gammainc` in x.",
    "gamma_density(x, y)",
    lambda g, x, y, out: g * _gamma_density_shape_slope(x, y, out),
    lambda g, x, y, out: g * _gamma_density_slope(x, y, out),
)
_shape_slope = special(
    "gammainc_a_slope",
    "The derivative of `gammainc` in a.",
    "gamma_shape_slope(x, y)",
    refused("gammainc and gammaincc have no second derivative in a"),
    lambda g, x, y: g * _gamma_density_shape_slope(x, y, _gamma_density(x, y)),
)
gammainc = special(
    "gammainc",
    "P(a, x), the distribution function of the gamma distribution with shape a.",
    "incomplete_gamma(x, y, 0)",
    lambda g, x, y: g * _shape_slope(x, y),
    lambda g, x, y: g * _gamma_density(x, y),
)
gammaincc = special(
    "gammaincc",
    "Q(a, x) = 1 - gammainc(a, x), without the cancellation.",
    "incomplete_gamma(x, y, 1)",
    lambda g, x, y: -g * _shape_slope(x, y),
    lambda g, x, y: -g * _gamma_density(x, y),
)


def _beta_density_slope(a: Any, b: Any, x: Any, density: CLArray) -> CLArray:
    def pull(own: Any, distance: Any, lowered: tuple[Any, Any]) -> CLArray:
        """The density times (own - 1) / distance, for the parameter of one end and the distance from that."""
        lowers = logical_and(own >= 1, distance * (a + b) < 0.5)
        near = (a + b - 1) * _beta_density(*(where(lowers, each, 0.5) for each in (*lowered, x)))
        return where(lowers, near, density * ((own - 1) / where(lowers | (density == 0), 1, distance)))

    return pull(a, x, (a - 1, b)) - pull(b, 1 - x, (a, b - 1))


_NO_SHAPE_GRADIENTS = [refused(f"betainc has no gradient for {name}") for name in "ab"]
_beta_density: Ufunc = special(
    "betainc_x_slope",
    "The derivative of `betainc` in x.",
    "beta_density(x, y, z)",
    *_NO_SHAPE_GRADIENTS,
    lambda g, x, y, z, out: g * _beta_density_slope(x, y, z, out),
)
betainc = special(
    "betainc",
    "I(a, b, x), the distribution function of the beta distribution. It has gradients only in x.",
    "incomplete_beta(x, y, z)",
    *_NO_SHAPE_GRADIENTS,
    lambda g, x, y, z: g * _beta_density(x, y, z),
)
