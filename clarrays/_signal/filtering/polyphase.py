"""The primitive behind filters of finite response, which may change the rate."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

from clarrays._codegen import walk
from clarrays._codegen.walk import any_is_wide, ceil_div, launch_shape
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.manipulation.padding import pad
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.pacing import MOST_WORK_OF_AN_ITEM, steps_at_once
from clarrays._runtime.programs import program
from clarrays._signal.filtering.lines import packed, sample_types, without_examples


def polyphase(x: CLArray, h: CLArray, up: int, down: int, shift: int, count: int) -> CLArray:
    """For each m below `count`, the sum over i of `x[f, line, i] * h[f, m * down + shift - i * up]`."""
    if not x.size or not count:
        return zeros((*x.shape[:2], count), x.dtype, device=x.device)
    return bind(Polyphase(up, down, shift, count), (packed(x), packed(h)))


@dataclass(frozen=True)
class Polyphase(Op):
    up: int
    down: int
    shift: int
    count: int

    def __str__(self) -> str:
        return "upfirdn"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        x, h = inputs
        y = contiguous(x.dtype, (*x.shape[:2], self.count))
        return Plan(device, inputs, [y], partial(self._launches, device, x, h, y))

    def _launches(self, device: Device, x: Layout, h: Layout, y: Layout, *operands: ArrayArgument) -> Iterator[Launch]:
        (filters, per_filter, length), taps = x.shape, h.shape[1]
        farthest = self.count * self.down + abs(self.shift) + self.up + 2 * length
        wide = any_is_wide(x, h, y) or farthest >= walk.NARROW_LIMIT
        items, group = launch_shape(device, y.size)
        kernel = program(device, "signal/polyphase", **sample_types(x.dtype), wide=wide, group_size=group).kernel(
            "polyphase"
        )
        terms, work = min(ceil_div(taps, self.up), length), 8 * arithmetic(x.dtype)
        most = steps_at_once(device, terms, work, MOST_WORK_OF_AN_ITEM)
        sizes = filters * per_filter, per_filter, length, taps, self.count, self.up, self.down, self.shift
        for done in range(0, terms, most):
            arguments = *flattened(operands), *sizes, done, most
            yield Launch(kernel, items, group, arguments, items * (most * work + 2 * traffic(x.dtype)))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        x, h = without_examples(call)
        return [polyphase(x, h, *astuple(self)).reshape(call.size, *call.plan.results[0].shape)]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [1 - position for position in wanted]

    def backward(self, call: Backward) -> None:
        (x, h), gradient = call.inputs, call.gradient
        if call.wants(0):
            shift, length = h.shape[1] - 1 - self.shift, call.layout(0).shape[2]
            call.accumulate(0, polyphase(gradient, h[:, ::-1].conj(), self.down, self.up, shift, length))
        if call.wants(1):
            call.accumulate(1, self._taps_gradient(x.conj(), gradient, call.layout(1).shape[1]))

    def _taps_gradient(self, x: CLArray, gradient: CLArray, taps: int) -> CLArray:
        """Results a period apart use the same taps, on evenly spaced windows. So each such set is one product."""
        common, width = math.gcd(self.up, self.down), ceil_div(taps, self.up)
        period, step = self.up // common, self.down // common
        before = width - 1 + max(-(self.shift // self.up), 0)
        after = max(((self.count - 1) * self.down + self.shift) // self.up + 1 - x.shape[2], 0)
        windows = sliding_window_view(pad(x, ((0, 0), (0, 0), (before, after))), width, 2)
        totals = zeros((len(x), width, self.up), x.dtype, device=x.device)
        for first in range(min(period, self.count)):
            last_sample, phase = divmod(first * self.down + self.shift, self.up)
            own = gradient[:, :, None, first::period]
            met = windows[:, :, last_sample + before - (width - 1) :: step][:, :, : own.shape[3]]
            totals[:, ::-1, phase] = (own @ met).sum((1, 2))
        return totals.reshape(len(x), -1)[:, :taps]
