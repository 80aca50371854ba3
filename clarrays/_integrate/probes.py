"""Derivatives of the solution along fixed, irregular directions, whose errors show whether a step suits a gradient.

At an equilibrium the solution itself has no error, and its steps would grow without bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, real_part
from clarrays._integrate.methods import Method, Trial
from clarrays._integrate.system import Function
from clarrays._numpy.creation.filled import arange
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import fmax
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.autodiff.tangents import jvp


class Probe(NamedTuple):
    """How the arrays that the slope uses are moved, by their places. With none, only the start is."""

    directions: dict[int, CLArray]

    @staticmethod
    def along(fun: Function, places: Sequence[int]) -> Probe:
        arrays = {place: stop_gradient(fun.arrays[place]) for place in places}
        return Probe({place: irregular(x, place + 1) * fmax(abs(x), 1) for place, x in arrays.items()})

    def step(
        self, method: Method, fun: Function, t: CLArray, y: CLArray, slope: CLArray, h: CLArray, change: CLArray
    ) -> Trial:
        """The derivative of a step, given that of `y`."""
        fun, t, y, slope, h, change = stop_gradient((fun, t, y, slope, h, change))
        moved = {place: fun.arrays[place] for place in self.directions}
        try:
            _, of_slope = jvp(lambda moved, y: fun.with_arrays(moved)(t, y), (moved, y), (self.directions, change))
        except TypeError as error:
            raise TypeError(
                "solve_ivp: a gradient's error is bounded by forward mode, so fun must allow jvp, and a custom_vjp's "
                f"backward rule must be array code. It raised: {error}"
            ) from error

        def step(moved: dict[int, CLArray], y: CLArray, slope: CLArray) -> Trial:
            return method.step(fun.with_arrays(moved), t, y, slope, h)

        return jvp(step, (moved, y, slope), (self.directions, change, of_slope))[1]


def irregular(like: CLArray, seed: int) -> CLArray:
    """Numbers of either sign and of sizes from 1 to 2, which no symmetry of a system will cancel."""
    bits = (arange(like.size, dtype="uint32", device=like.device) + seed * 0x3C6EF372 % 2**32 + 1) * 0x9E3779B1
    bits = (bits ^ (bits >> 15)) * 0x85EBCA6B
    x = ((bits >> 16).astype("float32") / 2**15 - 1).reshape(like.shape)
    x = (x + where(x < 0, -1, 1)).astype(real_part(like.dtype))
    return x * (0.8 + 0.6j) if is_complex(like.dtype) else x
