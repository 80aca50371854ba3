"""The constants of B-splines, derived from their definition."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.polynomial import Polynomial


@cache
def tap_polynomials(order: int, derivative: int = 0) -> tuple[tuple[float, ...], ...]:
    """Each tap's weight as a polynomial, with the highest power first.

    Its variable is the distance from the pixel below for an odd order, and from the nearest for an even one.
    """

    def coefficient(tap: int, power: int) -> float:
        # A B-spline is an alternating sum of powers, each of which sets in at one knot.
        distance = order // 2 - tap + Fraction(order + 1, 2)
        knots = range(math.floor(distance) + 1)
        total = sum((-1) ** k * math.comb(order + 1, k) * (distance - k) ** (order - power) for k in knots)
        return float(total / (math.factorial(order - power) * math.factorial(power - derivative)))

    powers = range(order, derivative - 1, -1)
    return tuple(tuple(coefficient(tap, power) for power in powers) for tap in range(order + 1))


@cache
def poles_and_gains(order: int) -> tuple[tuple[float, float], ...]:
    """The filter that gives a spline's coefficients responds with the sum of `gain * pole ** abs(distance)`."""
    at_pixels = Polynomial([polynomial[-1] for polynomial in tap_polynomials(order)]).trim()
    slope, roots = at_pixels.deriv(), at_pixels.roots()
    poles = roots[np.abs(roots) < 1]
    poles = poles - at_pixels(poles) / slope(poles)  # Newton's step gives the last digits
    return tuple((float(pole), float(pole ** (order // 2 - 1) / slope(pole))) for pole in poles)
