"""The transform along one axis, as a list of passes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from clarrays._codegen.fused import PLAIN, Around, Fused, Fusible
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, is_complex, real_part
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched
from clarrays._core.plan import Plan
from clarrays._primitives.fft.lengths import convolution_length, prime_factors, split
from clarrays._primitives.fft.passes import Ends, Pass, Side, Whole, longest_line, pass_launch
from clarrays._primitives.fft.tables import tables_for
from clarrays._primitives.map.filling import counting, filled
from clarrays._primitives.map.op import where
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch

_LONGEST = 2**31  # Bluestein's chirp squares its indices in 64 bits


@dataclass(frozen=True)
class Fft(Fusible):
    """Its input is not empty. It is cut, or padded with zeros, to the length that the transform reads."""

    kind: Literal["complex", "from_real", "to_real"]  # the second gives half of a spectrum, and the third takes one
    length: int
    axis: int
    is_inverse: bool  # the exponents are positive
    scale: float

    keeps_plans = True
    linear_input = 0

    def __str__(self) -> str:
        return "fft"

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        return tables_for(self.length).plans, self

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (source,) = inputs
        if self.length > _LONGEST:
            raise ValueError(f"fft: the length must be at most {_LONGEST:,}, not {self.length:,}")
        shape = list(source.shape)
        shape[self.axis] = self.length // 2 + 1 if self.kind == "from_real" else self.length
        dtype = real_part(source.dtype) if self.kind == "to_real" else np.result_type(source.dtype, 1j)
        result = contiguous(dtype, tuple(shape), source.order)
        return Plan(device, inputs, [result], lambda *operands: self.launches(device, [source, result], operands))

    def launches(
        self,
        device: Device,
        layouts: Sequence[Layout],
        operands: Sequence[ArrayArgument],
        around: Around = PLAIN,
    ) -> Iterator[Launch]:
        """Fused code goes in the first and last pass."""
        others = [axis for axis in range(len(layouts[0].shape)) if axis != self.axis]
        given, result = (layout.permuted([*others, self.axis]) for layout in layouts)
        is_halved = self.kind != "complex" and self.length % 2 == 0
        length, dtype = self.length // (1 + is_halved), np.result_type(given.dtype, 1j)
        padded = convolution_length(length) if prime_factors(length) is None else length
        whole = Whole(device, dtype, length, padded, tables_for(self.length))
        ends, sign = self._ends(given.dtype, is_halved), -1 if self.is_inverse else 1
        source = Side(operands[0], given, min(given.shape[-1], self.length), sign)
        target = Side(
            operands[1],
            result,
            length if ends.writes == "pairs" else result.shape[-1],
            -1 if ends.writes == "pairs" else sign,
            self.scale / 2 if ends.writes == "untangled" else self.scale,
        )
        passes = _passes(whole, ends, is_along=result.strides[-1] == 1)
        for place, step in enumerate(passes):
            is_first, is_last = place == 0, place == len(passes) - 1
            if is_last:
                written = target
            elif is_first or not step.order:  # any other writes just the elements that it has read
                between = contiguous(dtype, (*result.shape[:-1], padded), result.order)
                written = Side(ArrayArgument(Scratch(between.nbytes)), between, padded)
            own = _part_of(around.code, is_first, is_last)
            arguments = [*around.inputs, *(around.outs if own.outs else ())] if own else []
            yield pass_launch(whole, step, source, written, own, arguments)
            source = written

    def _ends(self, dtype: DType, is_halved: bool) -> Ends:
        if self.kind == "to_real":
            return Ends("half", "pairs") if is_halved else Ends("hermitian", "real")
        return Ends("pairs", "untangled") if is_halved else Ends("complex" if is_complex(dtype) else "real")

    def backward(self, call: Backward) -> None:
        layout, gradient = call.layout(0), call.gradient
        kind = {"from_real": "to_real", "to_real": "from_real"}.get(self.kind, "complex")
        opposite = replace(self, kind=kind, is_inverse=not self.is_inverse)  # type: ignore[arg-type]
        if self.kind == "from_real":
            gradient = gradient * self._by_bin(gradient, 0.5)
        gradient = bind(opposite, (gradient,))
        if self.kind == "to_real":
            gradient = gradient * self._by_bin(gradient, 2)
        read = (slice(None),) * self.axis + (slice(min(layout.shape[self.axis], gradient.shape[self.axis])),)
        gradient = gradient[read]
        if gradient.shape != layout.shape:
            gradient, part = filled(gradient.device, gradient.dtype, layout.shape, 0), gradient
            gradient[read] = part
        call.accumulate(0, gradient)

    def _by_bin(self, half: CLArray, paired: float) -> CLArray:
        """`paired` for each bin of half a spectrum that stands for two, and 1 for those that are their own mirror."""
        bins, real = counting(half.device, half.shape[self.axis]), real_part(half.dtype).type
        weights = where((bins == 0) | (2 * bins == self.length), real(1), real(paired))
        return weights.reshape(-1, *[1] * (half.ndim - 1 - self.axis))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return [bind(replace(self, axis=self.axis + 1), call.inputs)]


def _part_of(fused: Fused | None, is_first: bool, is_last: bool) -> Fused | None:
    if fused is None:
        return None
    own = fused._replace(prologues=fused.prologues if is_first else (None,), outs=fused.outs if is_last else ())
    return own if own.outs or own.prologues[0] else None


def _passes(whole: Whole, ends: Ends, *, is_along: bool) -> list[Pass]:
    device, dtype, length, padded, _ = whole
    convolves = padded != length
    if padded <= longest_line(device, dtype, is_along=is_along):
        return [
            Pass(padded, ends._replace(chirps_first=convolves, multiplies="chirp" * convolves), convolves=convolves)
        ]
    factors = split(padded, longest_line(device, dtype, is_along=False))
    writes = "complex" if ends.writes == "untangled" else ends.writes
    if convolves:
        passes = _in_steps(factors, Ends(ends.reads, "complex", True, "spectrum"))
        passes += _in_steps(factors, Ends("complex", writes, False, "chirp"))
    else:
        passes = _in_steps(factors, Ends(ends.reads, writes))
    if ends.writes == "untangled":  # an element and its mirror are in different groups, so this takes a further pass
        passes.append(Pass(1, Ends("tangled"), parts=((length + 1, 1, 1, 0),)))
    return passes


def _in_steps(factors: Sequence[int], ends: Ends) -> list[Pass]:
    """Cooley and Tukey's method. Each pass takes one digit of the index, and the last stores the digits reversed."""
    passes, total = [], math.prod(factors)
    for place, factor in enumerate(factors[:-1]):
        outer, inner = math.prod(factors[:place]), math.prod(factors[place + 1 :])
        own = Ends() if place else Ends(ends.reads, chirps_first=ends.chirps_first)
        parts = (outer, factor * inner, factor * inner, 0), (inner, 1, 1, outer)
        passes.append(Pass(factor, own, inner, inner, parts, total))
    digits = ((size, math.prod(factors[k + 1 :]), math.prod(factors[:k]), 0) for k, size in enumerate(factors[:-1]))
    last = Ends(writes=ends.writes, multiplies=ends.multiplies)
    return [*passes, Pass(factors[-1], last, 1, total // factors[-1], tuple(digits))]
