"""Searches along a line from many places at once, in a tree of its blocks' extremes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen import work
from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import group_size, launch_shape
from clarrays._core.array import CLArray
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._numpy.creation.conversion import ascontiguousarray
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import broadcast_arrays, broadcast_to
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.programs import program
from clarrays._transforms.autodiff.gradients import stop_gradient

_BITS = 3
_RADIX = 1 << _BITS


@dataclass(frozen=True)
class _Search(Op):
    """The inputs and results of `kernels/signal/search.mako`. All are contiguous, with the same leading axes."""

    stays_above: bool

    stops_gradient = True

    def __str__(self) -> str:
        return "search along a signal"

    def __call__(self, *inputs: CLArray) -> Sequence[CLArray]:
        return bind_all(self, tuple(map(ascontiguousarray, inputs)), [None, None])

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        x, blocks, _, levels = inputs[:4]
        results = [contiguous(INT64, levels.shape), contiguous(x.dtype, levels.shape)]
        return Plan(device, inputs, results, partial(self._launches, device, x, blocks, levels))

    def _launches(
        self, device: Device, x: Layout, blocks: Layout, walks: Layout, *operands: ArrayArgument
    ) -> Iterator[Launch]:
        built = program(
            device, "signal/search", type=CType(x.dtype), index=CType(INT64), bits=_BITS, group_size=group_size(device)
        )
        sizes = walks.size, walks.shape[-1], x.shape[-1], blocks.shape[-1], int(self.stays_above)
        steps = walks.size * 2 * _RADIX * (x.shape[-1].bit_length() // _BITS + 1)
        arguments = *flattened(operands), *sizes
        yield Launch(
            built.kernel("search"), *launch_shape(device, walks.size), arguments, steps * 2 * work.traffic(x.dtype)
        )

    def batched(self, call: Batched) -> Sequence[CLArray]:
        count = max(len(x) for x in call.inputs)
        return self(*(broadcast_to(x, (count, *x.shape[1:])) for x in call.inputs))


class Line:
    """A vector to search. A walk goes from its start towards its stop, in either direction, and excludes the stop."""

    def __init__(self, x: CLArray) -> None:
        self.x = x = ascontiguousarray(x)
        lows, highs = [stop_gradient(x)], [stop_gradient(x)]
        while count := lows[-1].size // _RADIX:
            lows.append(lows[-1][: count * _RADIX].reshape(count, _RADIX).min(1))
            highs.append(highs[-1][: count * _RADIX].reshape(count, _RADIX).max(1))
        self._blocks = [concatenate(levels[1:] or levels) for levels in (lows, highs)]

    def _walk(self, stays_above: bool, *walks: CLArray) -> list[CLArray]:
        walks = broadcast_arrays(*walks)
        found = _Search(stays_above)(self.x, *self._blocks, *(each.ravel() for each in walks))
        return [each.reshape(walks[0].shape) for each in found]

    def first_not_above(self, levels: CLArray, starts: CLArray, stops: CLArray) -> CLArray:
        """Where each walk first meets an element that is not above its level, or else its stop."""
        return self._walk(True, levels, starts, stops)[0]

    def least_before_above(self, levels: CLArray, starts: CLArray, stops: CLArray) -> CLArray:
        """The least of each walk's level and the elements that it passes before one is above that level."""
        return self._walk(False, levels, starts, stops)[1]
