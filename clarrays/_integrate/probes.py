"""Derivatives of the solution along fixed, irregular directions, whose errors show whether a step suits a gradient.

At an equilibrium the solution itself has no error, and its steps would grow without bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, real_part
from clarrays._integrate.methods import Method, Trial
from clarrays._integrate.system import Function
from clarrays._numpy.creation.filled import arange, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import fmax
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.autodiff.tangents import jvp


class Probe(NamedTuple):
    """A direction, and the highest order of derivative that is followed along it."""

    moves_start: bool
    directions: dict[int, CLArray]  # of the arrays that the slope uses, by their places
    order: int

    def start(self, y: CLArray, size: CLArray) -> tuple[CLArray, ...]:
        """The derivatives of `y`, from the first order up."""
        first = irregular(y, 0) * size if self.moves_start else zeros_like(y)
        return first, *(zeros_like(y) for _ in range(self.order - 1))

    def step(
        self, method: Method, fun: Function, t: CLArray, y: CLArray, h: CLArray, changes: Sequence[CLArray]
    ) -> list[Trial]:
        """The derivatives of a step, given those of `y`."""
        fun, t, y, h, changes = stop_gradient((fun, t, y, h, changes))
        moved = {place: fun.arrays[place] for place in self.directions}

        def step(moved: dict[int, CLArray], y: CLArray, *changes: CLArray) -> Any:
            """Its derivative of as high an order as there are `changes`."""
            if changes:
                return jvp(step, (moved, y, *changes[:-1]), (self.directions, *changes))[1]
            own = fun.with_arrays(moved)
            return method.step(own, t, y, own(t, y), h)

        try:
            return [step(moved, y, *changes[: order + 1]) for order in range(self.order)]
        except TypeError as error:
            raise TypeError(
                "solve_ivp: a gradient's error is bounded by forward mode, so fun must allow jvp, and a custom_vjp's "
                f"backward rule must be array code. It raised: {error}"
            ) from error


def probes_for(fun: Function, start_order: int, orders: Sequence[int]) -> list[Probe]:
    """For the orders to which the start and each of `fun.arrays` are differentiated.

    First derivatives get a probe for each kind, as their sizes may differ widely. Higher ones mix the two kinds.
    """
    arrays = {place: stop_gradient(fun.arrays[place]) for place, order in enumerate(orders) if order}
    directions = {place: irregular(x, place + 1) * fmax(abs(x), 1) for place, x in arrays.items()}
    apart = [Probe(True, {}, 1)] * bool(start_order) + [Probe(False, directions, 1)] * bool(directions)
    if (highest := max([start_order, *orders])) < 2:
        return apart
    return [Probe(bool(start_order), directions, highest), *(apart if len(apart) > 1 else ())]


def irregular(like: CLArray, seed: int) -> CLArray:
    """Numbers of either sign and of sizes from 1 to 2, which no symmetry of a system will cancel."""
    bits = (arange(like.size, dtype="uint32", device=like.device) + seed * 0x3C6EF372 % 2**32 + 1) * 0x9E3779B1
    bits = (bits ^ (bits >> 15)) * 0x85EBCA6B
    x = ((bits >> 16).astype("float32") / 2**15 - 1).reshape(like.shape)
    x = (x + where(x < 0, -1, 1)).astype(real_part(like.dtype))
    return x * (0.8 + 0.6j) if is_complex(like.dtype) else x
