"""The primitive behind all filters, which makes one value of each element's neighbours."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched, Forward
from clarrays._core.plan import Plan
from clarrays._core.views import broadcast_view, layout_of
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.launches import filter_launch
from clarrays._ndimage.float64 import stored_as
from clarrays._primitives.conv.geometry import Axis
from clarrays._primitives.conv.op import Conv
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch

Combines: TypeAlias = Literal["sum", "min", "max", "rank"]


@dataclass(frozen=True)
class Filter(Fusible):
    """Its inputs are an image, the taps' shifts, and for some filters the taps' weights, of dtype `term`.

    The shifts are int32, with a row for each tap and a column for each of the window's axes. The weights have the axes
    (*stack, taps), where the stack is the first axes of the image.

    Where `term` is an emulated float64, the weights may also be float32 or int64. A fourth input may then hold the sums
    of earlier taps, from a filter whose `dtype` is `term`.
    """

    name: str
    combines: Combines
    margins: tuple[tuple[int, int], ...]  # how far the window reaches before and after its centre, along its axes
    inner_axes: int  # those of the image that come after the window's
    boundary: Boundary
    term: DType  # of the arithmetic
    dtype: DType  # of the result
    rank: int = 0
    divisor: int = 1  # of a sum
    pairs: int = 0  # at the end of a sum's taps. The two of a pair have equal or opposite weights
    box_start: int | None = None  # if the taps are a run along one axis, with no weights but ones: its least shift
    skips_zeros: bool = False  # a NaN under a weight of zero does not count

    def __str__(self) -> str:
        return self.name

    def __call__(self, *inputs: CLArray) -> CLArray:
        return bind(self, [x if layout_of(x).is_c_contiguous else x.copy("C") for x in inputs])

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        assert all(x.is_c_contiguous for x in inputs)
        result = contiguous(stored_as(self.dtype, device), inputs[0].shape)
        return Plan(device, inputs, [result], lambda *operands: self.launches(device, [*inputs, result], operands))

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> Iterator[Launch]:
        yield filter_launch(self, device, layouts, operands, around)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        x, _, *others = (broadcast_view(each, (call.size, *each.shape[1:])) for each in call.inputs)
        if others and not call.is_batched[2] and others[0].ndim == 2:  # all share one set of weights
            others[0] = call.inputs[2][0]
        return [self(x, call.inputs[1][0], *others)]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [1, *(2 - position for position in wanted)] if self.combines == "sum" else ()

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray]:
        self._require_gradient()
        (x, shifts, weights), (x_tangent, _, weights_tangent) = call.inputs, call.tangents
        terms = []
        if x_tangent is not None:
            terms.append(replace(self, boundary=Boundary(self.boundary.mode))(x_tangent, shifts, weights))
        if weights_tangent is not None:
            terms.append(self(x, shifts, weights_tangent))
        return [sum(terms[1:], terms[0])]

    def backward(self, call: Backward) -> None:
        self._require_gradient()
        (x, shifts, weights), gradient = call.inputs, call.gradient
        outer_axes = gradient.ndim - len(self.margins) - self.inner_axes
        margins = [*[(0, 0)] * outer_axes, *self.margins, *[(0, 0)] * self.inner_axes]
        if call.wants(0):
            mirrored = tuple((after, before) for before, after in self.margins)
            box_start = None if self.box_start is None else 1 - self.box_start - len(shifts)
            transposed = replace(self, margins=mirrored, boundary=Boundary(), dtype=self.term, box_start=box_start)
            spread = transposed(Boundary().extend(gradient, margins), -shifts, weights)
            call.accumulate(0, self.boundary.fold(spread, margins))
        if call.wants(2):
            extended = self.boundary.extend(x.astype(self.term, copy=False), margins)
            call.accumulate(2, self._weights_gradient(extended, gradient, shifts, call.layout(2).shape[:-1]))

    def _weights_gradient(self, extended: CLArray, gradient: CLArray, shifts: CLArray, stack: Sequence[int]) -> CLArray:
        """That of a convolution's whole box of weights, from which each tap takes its own."""
        end = gradient.ndim - self.inner_axes
        space, box = slice(end - len(self.margins), end), [sum(margin) + 1 for margin in self.margins]
        inner = math.prod(gradient.shape[end:])
        geometry = tuple(
            Axis(size, taps, size - taps + 1, 1, 1, 0) for size, taps in zip(extended.shape[space], box, strict=True)
        )
        x, y = (each.reshape(*stack, -1, *each.shape[space], inner, 1) for each in (extended, gradient))
        totals = Conv("w", geometry, self.term)(x, y.astype(self.term, copy=False)).reshape(*stack, -1, inner).sum(-1)
        places = sum((shifts[:, k] + self.margins[k][0]) * math.prod(box[k + 1 :]) for k in range(len(box)))
        taken: CLArray = totals[..., places] / self.divisor
        return taken

    def _require_gradient(self) -> None:
        if self.combines != "sum":
            raise TypeError(
                f"{self.name} has no gradient, as only linear filters do; use stop_gradient on its input, "
                "or generic_filter with a function such as ca.max"
            )
