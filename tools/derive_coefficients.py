"""Derives the polynomials and constants of the gamma family, and writes them under `kernels/scalar/`.

Each polynomial is mpmath's Chebyshev fit of the lowest degree whose error is far below one rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

SCALAR = Path(__file__).parent.parent / "kernels" / "scalar"
# Terms of the Euler-Maclaurin tail, and of the direct sum before it. With M and N of them, the error is at most
# about (M / (pi e N))^2M, whatever the order.
ZETA_TERMS = {"float32": (5, 5), "float64": (9, 10)}


class Fit(NamedTuple):
    name: str
    comment: str
    function: Callable[[Any], Any]
    interval: tuple[Any, Any]
    weight: float  # the most that its error counts for, relative to the result that it is part of


def _digamma_root() -> Any:
    return mp.findroot(mp.digamma, 1.46)


def _scaled_erfc(w: Any) -> Any:
    z = 3 * (1 + w) / (1 - w)
    return mp.erfc(z) * mp.exp(z * z) * (z + 3)


def _near(function: Callable[[Any], Any]) -> tuple[Callable[[Any], Any], tuple[Any, Any]]:
    """On [1, 4], in a variable that puts the pole at 0 and the singularity at infinity equally far away."""
    return lambda w: function(2 * (1 + w) / (1 - w)), (-mp.mpf(1) / 3, mp.mpf(1) / 3)


def _far(function: Callable[[Any], Any]) -> tuple[Callable[[Any], Any], tuple[Any, Any]]:
    return lambda y: function(1 / mp.sqrt(y)), (0, mp.mpf(1) / 16)


def _even(function: Callable[[Any], Any], limit: float) -> tuple[Callable[[Any], Any], tuple[Any, Any]]:
    return lambda y: function(mp.sqrt(y)), (0, mp.mpf(limit) ** 2)


def fits() -> list[Fit]:
    root, half_log_tau = _digamma_root(), mp.log(2 * mp.pi) / 2
    return [
        # Stirling's series multiplies a logarithm by as much as 171.
        Fit(
            "atanh_fit",
            "(2 atanh(s) - 2s) / s^3, for x = s^2",
            *_even(lambda s: 2 * (mp.atanh(s) - s) / s**3, 0.1716),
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
        Fit("sine_fit", "sin(pi t) / (pi t), for x = t^2 <= 1/4", *_even(mp.sincpi, 0.5), 1.6),
        Fit(
            "cotangent_fit",
            "(pi cot(pi t) - 1/t) / t, for x = t^2 <= 1/4",
            *_even(lambda t: (mp.pi * mp.cot(mp.pi * t) - 1 / t) / t, 0.5),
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
            *_far(lambda z: z * (mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - half_log_tau)),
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


def _literal(value: Any, precision: str) -> str:
    return f"(T){np.format_float_scientific(np.dtype(precision).type(value), unique=True, trim='0')}"


def _function(comment: str, signature: str, lines: list[str]) -> str:
    return "\n".join([f"// {comment}", signature, "{", *(f"    {line}" for line in lines), "}", ""])


def _polynomial(fit: Fit, precision: str) -> str:
    tolerance = float(np.finfo(precision).eps) / 8 / fit.weight
    # The nudge keeps clear of the points where a quotient is 0 / 0. Lower degrees are fitted to this cheap stand-in.
    finest = mp.chebyfit(lambda x: fit.function(x + mp.mpf("1e-30")), fit.interval, 32, asc=True)
    for count in range(2, 32):
        coefficients, error = mp.chebyfit(
            lambda x: mp.polyval(finest, x, asc=True), fit.interval, count, error=True, asc=True
        )
        if error < tolerance:
            first, *rest = (_literal(value, precision) for value in reversed(coefficients))
            steps = [f"T sum = {first};", *(f"sum = fma(sum, x, {value});" for value in rest), "return sum;"]
            return _function(fit.comment, f"T {fit.name}(T x)", steps)
    raise ArithmeticError(f"no polynomial is close enough for {fit.name}")


def _constant(name: str, comment: str, value: Any, precision: str) -> str:
    low = value - float(np.dtype(precision).type(value))
    parts = f"{_literal(value, precision)}, {_literal(low, precision)}"
    return _function(comment, f"Pair {name}(void)", [f"return (Pair){{{parts}}};"])


def _zeta_tail(precision: str) -> str:
    count, direct = ZETA_TERMS[precision]
    factors = {j: _literal(mp.bernoulli(2 * j) / mp.factorial(2 * j), precision) for j in range(1, count + 1)}
    steps = [f"T sum = {factors[count]};"]
    steps += [
        f"sum = fma(sum, (s + {2 * j - 1}) * inverse * ((s + {2 * j}) * inverse), {factors[j]});"
        for j in range(count - 1, 0, -1)
    ]
    tail = _function(
        "w^s zeta(s, w) - w / (s - 1) - 1/2 by Euler and Maclaurin, for inverse = 1 / w",
        "T zeta_correction(T s, T inverse)",
        [*steps, "return sum * s * inverse;"],
    )
    return tail + "\n" + _function("How many terms must come before it", "int zeta_terms(void)", [f"return {direct};"])


def source(precision: str) -> str:
    with mp.workdps(120):
        constants = [
            _constant("log_of_two", "log 2", mp.log(2), precision),
            _constant("log_of_root_tau", "log sqrt(2 pi)", mp.log(2 * mp.pi) / 2, precision),
            _constant("digamma_root", "Where digamma crosses zero", _digamma_root(), precision),
        ]
        polynomials = [_polynomial(fit, precision) for fit in fits()]
        return "\n".join(
            ["// Written by tools/derive_coefficients.py.\n", *constants, *polynomials, _zeta_tail(precision)]
        )


if __name__ == "__main__":
    for precision in ZETA_TERMS:
        (SCALAR / precision).mkdir(exist_ok=True)
        (SCALAR / precision / "coefficients.cl").write_text(source(precision), encoding="utf-8")
