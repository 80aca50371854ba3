"""The polynomials of the normal distribution's far tail, and of its quantiles."""

from __future__ import annotations

from typing import Any

import mpmath as mp

from tools.coefficients.writing import Fit, even, polynomial


def _erfinv_ratio(centred: Any) -> Any:
    z = mp.sqrt(-mp.expm1(-centred - 3))
    return mp.erfinv(z) / z


def functions(precision: str) -> list[str]:
    fits = [
        Fit(
            "erfcx_far_fit",
            "z erfc(z) exp(z^2), for x = 1 / z^2 and z >= 28",
            *even(lambda r: mp.erfc(1 / r) * mp.exp(1 / r**2) / r, 1 / 28),
            1.8,
        ),
        Fit("erfinv_fit", "erfinv(z) / z, for x = -log(1 - z^2) - 3 in [-3, 3]", _erfinv_ratio, (-3, 3), 1.2),
    ]
    return [polynomial(fit, precision) for fit in fits]
