"""The gradient of an array that a loop only reads is a sum over its turns, which is cheapest taken after the loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.saved import watchers_of
from clarrays._core.tape import Region, Variable
from clarrays._core.views import arranged, broadcast_view, layout_of, offset_of, widened, without_broadcast
from clarrays._primitives.matmul.op import summed_product
from clarrays._transforms.autodiff.adjoints import Adjoints
from clarrays._transforms.control_flow.composite import assign_together


class PostponedSums:
    """One turn's terms, such as the two factors of a weight's gradient, for the loop to store as rows.

    `adjoints` has those of the arrays that the loop only reads. The terms may take `room` bytes in each turn.
    A gradient of at most `most_summed` elements is not put off, as a loop's kernel sums that in each lane.
    """

    def __init__(self, adjoints: Sequence[CLArray | None], room: int, most_summed: int) -> None:
        self._adjoints, self._room, self._most_summed = adjoints, room, most_summed
        self._owners: dict[Variable, CLArray] = {}
        self._sums: list[tuple[Region, list[tuple[int, Layout]]]] = []  # each factor is a term's place and its view
        self._places: dict[Any, int] = {}
        self.terms: list[CLArray] = []

    def begin(self, regions: Sequence[Region | None]) -> None:
        """`regions` has the tape's for the loop's arrays from outside."""
        for region, adjoint in zip(regions, self._adjoints, strict=False):
            if region and adjoint is not None:
                self._owners[region.variable] = adjoint

    def takes(self, region: Region, *factors: CLArray) -> bool:
        """Set aside a gradient, or the two matrices whose product it is, if it is for such an array and has room."""
        compacts = {key: x for x in map(_compact, factors) if (key := _identity(x)) not in self._places}
        nbytes = sum(x.nbytes for x in compacts.values())
        saves_a_launch = len(factors) > 1 or factors[0].size > region.layout.size  # a plain addition fuses
        is_small = region.layout.size <= self._most_summed
        if region.variable not in self._owners or nbytes > self._room or is_small or not saves_a_launch:
            return False
        self._room -= nbytes
        for key, x in compacts.items():
            self._places[key] = len(self.terms)
            self.terms.append(x.copy())  # the sweep may go on to change it in place
        self._sums.append((region, [(self._places[_identity(_compact(x))], layout_of(x)) for x in factors]))
        return True

    def finish(self, stacks: Sequence[CLArray]) -> None:
        """Add up the stored terms of all the turns."""
        for region, factors in self._sums:
            whole, totals = Region(region.variable, region.variable.layout, 0), Adjoints()
            own = [_expanded(stacks[place], layout) for place, layout in factors]
            rank = max(1 + len(region.layout.shape), *(x.ndim for x in own))
            first, *second = (widened(x, rank) for x in own)
            adjoint = self._owners[region.variable]
            totals.own(whole, adjoint)
            totals.add(region, summed_product(first, second[0], region.layout.shape) if second else first)
            assign_together([adjoint], [totals.take(whole)])


def _identity(x: CLArray) -> Any:
    """Equal for arrays that are known to hold the same values. Any write clears a storage's facts."""
    return watchers_of(x).facts.setdefault("version", object()), layout_of(x), offset_of(x)


def _compact(x: CLArray) -> CLArray:
    """The distinct elements, with the axes in the order of memory."""
    return arranged(without_broadcast(x), layout_of(x).order)


def _expanded(stack: CLArray, layout: Layout) -> CLArray:
    view = arranged(stack, [0, *(1 + layout.order.index(axis) for axis in range(len(layout.shape)))])
    return broadcast_view(view, (len(stack), *layout.shape))
