"""The polynomials of the Bessel functions of orders 0 and 1."""

from __future__ import annotations

from typing import Any

import mpmath as mp

from tools.coefficients.writing import Fit, constant, even, polynomial


def _fits(n: int) -> list[Fit]:
    root, over_z = mp.besseljzero(n, 1), " / z" * n

    def modified_far(x: Any) -> Any:
        z = 16 / (x + 1)
        return mp.besseli(n, z) * mp.exp(-z) * mp.sqrt(z)

    def near(x: Any) -> Any:
        z = mp.sqrt(x + 8)
        return mp.besselj(n, z) / z**n / (z**2 - root**2)

    def hankel(x: Any) -> Any:
        """Hankel's P + iQz, over the root of pi."""
        z = mp.sqrt(32 / (x + 1))
        slow = mp.hankel1(n, z) * mp.expj((2 * n + 1) * mp.pi / 4 - z) * mp.sqrt(z / 2)
        return mp.mpc(slow.real, slow.imag * z)

    return [
        Fit(
            f"i{n}_near_fit", f"i{n}(z){over_z}, for x = z^2 <= 64", *even(lambda z: mp.besseli(n, z) / z**n, 8), 1 + n
        ),
        Fit(f"i{n}_far_fit", f"i{n}e(z) sqrt(z), for x = 16 / z - 1 and z >= 8", modified_far, (-1, 1), 2.7),
        Fit(
            f"j{n}_near_fit",
            f"j{n}(z){over_z} / (z^2 - root^2), for x = z^2 - 8 and z <= 4",
            near,
            (-8, 8),
            26 + 56 * n,
        ),
        Fit(
            f"j{n}_cosine_fit",
            f"Hankel's P of order {n} over sqrt(pi), for x = 32 / z^2 - 1 and z >= 4",
            lambda x: hankel(x).real,
            (-1, 1),
            1.8,
        ),
        Fit(f"j{n}_sine_fit", "His Q times z, likewise", lambda x: hankel(x).imag, (-1, 1), 0.45),
    ]


def functions(precision: str) -> list[str]:
    roots = [
        constant(f"j{n}_root", f"The first positive root of j{n}", mp.besseljzero(n, 1), precision) for n in (0, 1)
    ]
    return [*roots, *(polynomial(fit, precision) for n in (0, 1) for fit in _fits(n))]
