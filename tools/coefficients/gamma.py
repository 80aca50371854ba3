"""The polynomials and constants of the gamma family, and of the logarithm, exponential and sine beneath it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp

from tools.coefficients.writing import Fit, c_function, constant, even, literal, polynomial

# Terms of the Euler-Maclaurin tail, and of the direct sum before it. With M and N of them, the error is at most
# about (M / (pi e N))^2M, whatever the order.
ZETA_TERMS = {"float32": (5, 5), "float64": (9, 10)}


def _digamma_root() -> Any:
    return mp.findroot(mp.digamma, 1.46)


def _scaled_erfc(w: Any) -> Any:
    z = 3 * (1 + w) / (1 - w)
    return mp.erfc(z) * mp.exp(z * z) * (z + 3)


def stirling_series(z: Any) -> Any:
    return z * (mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)


def _near(function: Callable[[Any], Any]) -> tuple[Callable[[Any], Any], tuple[Any, Any]]:
    """On [1, 4], in a variable that puts the pole at 0 and the singularity at infinity equally far away."""
    return lambda w: function(2 * (1 + w) / (1 - w)), (-mp.mpf(1) / 3, mp.mpf(1) / 3)


def _far(function: Callable[[Any], Any]) -> tuple[Callable[[Any], Any], tuple[Any, Any]]:
    return lambda y: function(1 / mp.sqrt(y)), (0, mp.mpf(1) / 16)


def fits() -> list[Fit]:
    root = _digamma_root()
    return [
        # Stirling's series multiplies a logarithm by as much as 171.
        Fit(
            "atanh_fit",
            "(2 atanh(s) - 2s) / s^3, for x = s^2",
            *even(lambda s: 2 * (mp.atanh(s) - s) / s**3, 0.1716),
            0.9,
        ),
        Fit("log1p_fit", "(log(1 + x) - x) / x^2", lambda f: (mp.log1p(f) - f) / f**2, (-0.2929, 0.4143), 0.5),
        Fit("exp_fit", "(exp(x) - 1) / x, for |x| < 0.36", lambda r: mp.expm1(r) / r, (-0.36, 0.36), 0.4),
        Fit(
            "erfc_fit",
            "erfc(z) exp(z^2) (z + 3), for x = (z - 3) / (z + 3) and z in [0, 28]",
            _scaled_erfc,
            (-1, 0.81),
            1.6,
        ),
        Fit("sine_fit", "sin(pi t) / (pi t), for x = t^2 <= 1/4", *even(mp.sincpi, 0.5), 1.6),
        Fit(
            "cotangent_fit",
            "(pi cot(pi t) - 1/t) / t, for x = t^2 <= 1/4",
            *even(lambda t: (mp.pi * mp.cot(mp.pi * t) - 1 / t) / t, 0.5),
            0.25,
        ),
        Fit(
            "rgamma_fit",
            "(1 / gamma(1 + x) - 1) / x, for |x| <= 1/2",
            lambda t: (mp.rgamma(1 + t) - 1) / t,
            (-0.5, 0.5),
            0.9,
        ),
        Fit(
            "gammaln_near_fit",
            "gammaln(z) / ((z - 1)(z - 2)), for x = (z - 2) / (z + 2) and z in [1, 4]",
            *_near(lambda z: mp.loggamma(z) / ((z - 1) * (z - 2))),
            3.4,
        ),
        Fit("digamma_near_fit", "digamma(z) / (z - root), likewise", *_near(lambda z: mp.digamma(z) / (z - root)), 2),
        Fit("trigamma_near_fit", "trigamma(z) (z + 2), likewise", *_near(lambda z: mp.psi(1, z) * (z + 2)), 0.6),
        Fit(
            "gammaln_far_fit",
            "z (gammaln(z) - (z - 1/2) log z + z - log sqrt(2 pi)), for x = 1 / z^2 and z >= 4",
            *_far(stirling_series),
            0.25,
        ),
        Fit(
            "digamma_far_fit",
            "z^2 (log z - 1 / 2z - digamma(z)), likewise",
            *_far(lambda z: z**2 * (mp.log(z) - 1 / (2 * z) - mp.digamma(z))),
            0.06,
        ),
        Fit(
            "trigamma_far_fit",
            "z^3 (trigamma(z) - 1/z - 1 / 2z^2), likewise",
            *_far(lambda z: z**3 * (mp.psi(1, z) - 1 / z - 1 / (2 * z**2))),
            0.06,
        ),
    ]


def _zeta_tail(precision: str) -> str:
    count, direct = ZETA_TERMS[precision]
    factors = {j: literal(mp.bernoulli(2 * j) / mp.factorial(2 * j), precision) for j in range(1, count + 1)}
    steps = [f"T sum = {factors[count]};"]
    steps += [
        f"sum = fma(sum, (s + {2 * j - 1}) * inverse * ((s + {2 * j}) * inverse), {factors[j]});"
        for j in range(count - 1, 0, -1)
    ]
    tail = c_function(
        "w^s zeta(s, w) - w / (s - 1) - 1/2 by Euler and Maclaurin, for inverse = 1 / w",
        "T zeta_correction(T s, T inverse)",
        [*steps, "return sum * s * inverse;"],
    )
    return tail + "\n" + c_function("How many terms must come before it", "int zeta_terms(void)", [f"return {direct};"])


def functions(precision: str) -> list[str]:
    constants = [
        constant("log_of_two", "log 2", mp.log(2), precision),
        constant("log_of_root_tau", "log sqrt(2 pi)", mp.log(2 * mp.pi) / 2, precision),
        constant("digamma_root", "Where digamma crosses zero", _digamma_root(), precision),
    ]
    return [*constants, *(polynomial(fit, precision) for fit in fits()), _zeta_tail(precision)]
