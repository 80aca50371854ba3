"""The primitive behind all filters, which makes one value of each element's neighbours."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from clarrays._codegen import walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched, Forward
from clarrays._core.plan import Plan
from clarrays._core.views import broadcast_view, layout_of
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.networks import selection_network
from clarrays._primitives.conv.geometry import Axis
from clarrays._primitives.conv.op import Conv
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.programs import program

Combines: TypeAlias = Literal["sum", "min", "max", "rank"]

_LARGEST_NETWORK = 64  # taps, which a GPU holds in registers
_CPU_LANES, _CPU_LANES_OF_A_NETWORK, _GPU_LANES = 1024, 256, 4
_OPERATIONS_FOR_A_TAP = 8


@dataclass(frozen=True)
class Filter(Fusible):
    """Its inputs are an image, the taps' shifts, and for some filters the taps' weights, of dtype `term`.

    The shifts are int32, with a row for each tap and a column for each of the window's axes. The weights have the axes
    (*stack, taps), where the stack is the first axes of the image.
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
    skips_zeros: bool = False  # a NaN under a weight of zero does not count

    def __str__(self) -> str:
        return self.name

    def __call__(self, *inputs: CLArray) -> CLArray:
        return bind(self, [x if layout_of(x).is_c_contiguous else x.copy("C") for x in inputs])

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        assert all(x.is_c_contiguous for x in inputs)
        result = contiguous(self.dtype, inputs[0].shape)
        return Plan(device, inputs, [result], lambda *operands: self.launches(device, [*inputs, result], operands))

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> Iterator[Launch]:
        x, shifts, *weights, _ = layouts
        taps, is_serial = shifts.shape[0], device._capabilities.is_serial
        is_small_rank = self.combines == "rank" and taps <= _LARGEST_NETWORK
        if is_serial:
            lanes, group = _CPU_LANES_OF_A_NETWORK if is_small_rank else _CPU_LANES, 1
        else:
            lanes, group = 1 if self.combines == "rank" else _GPU_LANES, walk.group_size(device)

        end = len(x.shape) - self.inner_axes
        sizes, inner = x.shape[end - len(self.margins) : end], math.prod(x.shape[end:])
        strides = [math.prod(sizes[axis + 1 :]) * inner for axis in range(len(sizes))]
        set_size = x.size // (math.prod(weights[0].shape[:-1]) if weights else 1)
        together = sizes[-1] * inner if is_serial else set_size
        pieces_together = walk.ceil_div(together, lanes * group)
        pieces = x.size // together * pieces_together
        reach = sum(sum(margin) * stride for margin, stride in zip(self.margins, strides, strict=True))
        wide = max(x.size + reach, 2 * max(sizes), *(each.size for each in layouts)) >= walk.NARROW_LIMIT

        fields = [pieces, set_size, taps, self.boundary.number, taps - 2 * self.pairs, self.skips_zeros, self.rank]
        for size in (pieces_together, inner, *sizes):
            fields += size, *walk.division(size, wide)
        fields += *strides, *(before for before, _ in self.margins), *(after for _, after in self.margins)
        term = CType(self.term)
        kernel = program(
            device,
            "ndimage/filter",
            combines=self.combines,
            source=CType(x.dtype),
            term=term,
            out=CType(self.dtype),
            has_weights=bool(weights),
            network=selection_network(taps, self.rank) if is_small_rank else None,
            fused=around.code,
            rank=len(sizes),
            lanes=lanes,
            wide=wide,
            group_size=group,
        ).kernel(f"filter_{self.combines}")
        scalars = [self.boundary.cval, self.divisor] if self.combines == "sum" else [self.boundary.cval]
        arguments = *flattened(operands), *around.inputs, *around.outs, *map(term.pack, scalars)
        rounds = 1 if self.combines != "rank" else 4 if is_small_rank else 8 * self.term.itemsize
        work = x.size * taps * rounds * (_OPERATIONS_FOR_A_TAP + 2 * arithmetic(self.term) + traffic(x.dtype))
        yield Launch(kernel, pieces * group, group, (*arguments, walk.pack(fields, wide)), work)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        x, shifts, *weights = call.inputs
        x = broadcast_view(x, (call.size, *x.shape[1:]))
        if weights and (call.is_batched[2] or weights[0].ndim > 2):
            return [self(x, shifts[0], broadcast_view(weights[0], (call.size, *weights[0].shape[1:])))]
        return [self(x, shifts[0], *(each[0] for each in weights))]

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
            transposed = replace(self, margins=mirrored, boundary=Boundary(), dtype=self.term)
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
