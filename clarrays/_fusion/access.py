"""How a kernel's elements, counted in order, reach the elements of an array."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

from clarrays._codegen.walk import Axes


class Access(NamedTuple):
    """A strided walk along as few axes as can be, so that equal walks compare equal."""

    axes: tuple[tuple[int, int], ...]  # each a size and a stride, the slowest first
    offset: int = 0

    @staticmethod
    def of(axes: Iterable[tuple[int, int]], offset: int = 0) -> Access:
        merged: list[tuple[int, int]] = []
        for size, stride in axes:
            if merged and merged[-1][1] == size * stride:
                merged[-1] = merged[-1][0] * size, stride
            elif size > 1:
                merged.append((size, stride))
        return Access(tuple(merged), offset)

    @staticmethod
    def in_order(size: int, repeats: int = 1) -> Access:
        """Each of `size` elements in turn, `repeats` times in a row."""
        return Access.of([(size, 1), (repeats, 0)])

    @property
    def distinct(self) -> int:
        """How many different elements it reaches, unless it is a sliding window."""
        return math.prod(size for size, stride in self.axes if stride)

    def is_permutation_of(self, size: int) -> bool:
        """Whether it reaches each of the first `size` elements once, running forwards along every axis."""
        return Access.of(sorted(self.axes, key=lambda axis: -axis[1]), self.offset) == Access.in_order(size)

    @property
    def cuts(self) -> list[int]:
        """The counts of elements after which an axis gives way to the next slower one."""
        return list(accumulate((size for size, _ in self.axes[:0:-1]), mul))

    def after(self, outer: Access) -> Access | None:
        """This walk at the positions that `outer` visits, if that is a strided walk too."""
        sizes, strides = zip(*self.axes[::-1], strict=True) if self.axes else ((1,), (0,))
        places = [1, *self.cuts]
        start = [outer.offset // place % size for place, size in zip(places, sizes, strict=True)]
        lowest, highest = list(start), list(start)
        axes: list[tuple[int, int]] = []
        for count, step in reversed(outer.axes):
            while count > 1:
                digit = max(which for which, place in enumerate(places) if place <= max(abs(step), 1))
                pace, spare = divmod(step, places[digit])
                # An axis that outruns this digit is split, and its slower part goes on in the next.
                taken = count if (count - 1) * abs(pace) < sizes[digit] else sizes[digit] // abs(pace)
                if spare or taken < 2 or count % taken:
                    return None
                (lowest if pace < 0 else highest)[digit] += (taken - 1) * pace
                axes.append((taken, pace * strides[digit]))
                count, step = count // taken, step * taken
        if min(lowest) < 0 or any(reach >= size for reach, size in zip(highest, sizes, strict=True)):
            return None
        return Access.of(axes[::-1], self.offset + sum(map(mul, start, strides)))

    def across_rows(self, length: int) -> Access | None:
        """If this stays on each element for a row of `length`: the walk through those elements' own rows."""
        if not self.axes or self.axes[-1] != (length, 0):
            return None
        rows = self.axes[:-1]
        if not all(stride for _, stride in rows):
            return None
        return Access.of([*((size, stride * length) for size, stride in rows), (length, 1)], self.offset * length)


def are_compatible(cuts: Iterable[int]) -> bool:
    """Whether one set of axes can have all these cuts."""
    return all(larger % smaller == 0 for smaller, larger in pairwise(sorted(cuts)))


def common_axes(size: int, accesses: Sequence[Access], cuts: Iterable[int] = ()) -> Axes:
    """The axes along which `size` elements are a strided walk for every access, cut at `cuts` too."""
    edges = sorted({1, size, *cuts, *(cut for access in accesses for cut in access.cuts)})
    shape = tuple(larger // smaller for smaller, larger in pairwise(edges))[::-1]

    def strides(access: Access) -> tuple[int, ...]:
        own = list(zip([1, *access.cuts], access.axes[::-1], strict=False))
        starts = (max(entry for entry in own if entry[0] <= edge) for edge in edges[:-1])
        return tuple(stride * (edge // place) for edge, (place, (_, stride)) in zip(edges, starts, strict=False))[::-1]

    return Axes(shape, tuple(map(strides, accesses)))
