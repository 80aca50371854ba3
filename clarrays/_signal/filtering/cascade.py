"""The primitive behind the recursive filters. `kernels/signal/recursion.mako` explains the method."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen.walk import any_is_wide, ceil_div, next_power_of_two, round_up
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import DType, is_complex, real_part
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import RESULT, Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._numpy.creation.filled import zeros, zeros_like
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.manipulation.joining import concatenate, stack
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.pacing import MOST_WORK_OF_AN_ITEM, steps_at_once
from clarrays._runtime.programs import program
from clarrays._signal.filtering.lines import has_teams, packed, sample_types, without_examples
from clarrays._signal.filtering.polyphase import polyphase

MOST_STATES = 16  # of a cascade of several sections
_LONGEST_SIDE = 32  # of a transition matrix
_RADIX_BITS, _WORDS = 5, 3
_GROUP_SIZE, _TILE_BYTES = 128, 64
_BUSY_ITEMS, _BUSY_CPU_ITEMS = 1024, 4  # for each compute unit
_SHORTEST_CHUNK, _LONGEST_CHUNK, _SHORTEST_CPU_CHUNK = 64, 2048, 4096
_WORK_OF_A_BARRIER = 200


def cascade(x: CLArray, coefficients: CLArray, state: CLArray) -> Sequence[CLArray]:
    """The filtered lines, and the state after them. All have one dtype.

    `x` is (filters, lines, samples) and `state` is (filters, lines, sections, order). `coefficients` is
    (filters, sections, 2, order + 1), with each section's numerator and then its denominator, which starts with one.
    """
    if not x.size:
        return x.copy(), state.copy()
    is_along_memory = len(x) == 1 and abs(x.strides[2]) == x.itemsize
    inputs = x if is_along_memory else packed(x), packed(coefficients), packed(state)
    return bind_all(Cascade(state.shape[2]), inputs, (None, None))


def in_stages(x: CLArray, coefficients: CLArray, state: CLArray, sections: int) -> Sequence[CLArray]:
    """`cascade`, so many sections at a time."""
    ends = []
    for first in range(0, state.shape[2], sections):
        x, end = cascade(x, coefficients[:, first : first + sections], state[:, :, first : first + sections])
        ends.append(end)
    return x, concatenate(ends, 2) if len(ends) > 1 else ends[0]


@dataclass(frozen=True)
class Cascade(Op):
    sections: int

    def __str__(self) -> str:
        return "recursive filter"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        x, _, state = inputs
        results = [contiguous(x.dtype, x.shape), contiguous(x.dtype, state.shape)]
        launches = _by_chunks if _side(x.dtype, self.sections * state.shape[3]) <= _LONGEST_SIDE else _by_samples
        return Plan(device, inputs, results, partial(launches, device, x, state, any_is_wide(x, *results)))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        pairs = zip(cascade(*without_examples(call)), call.plan.results, strict=True)
        return [result.reshape(call.size, *layout.shape) for result, layout in pairs]

    @property
    def differentiable_form(self) -> Callable[..., Sequence[CLArray]] | None:
        return partial(in_stages, sections=1) if self.sections > 1 else None

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, 1, RESULT) if 1 in wanted else (1,)

    def backward(self, call: Backward) -> None:
        """The section solves a * y = b * x + state, and the final state is what is left over beyond the last sample.

        The adjoint of that equation comes from the same denominator, run backwards in time.
        """
        of_y, of_end = (
            zeros(layout.shape, layout.dtype, device=call.plan.device) if gradient is None else gradient
            for gradient, layout in zip(call.gradients, call.plan.results, strict=True)
        )
        b, a = call.inputs[1][:, 0, 0].conj(), call.inputs[1][:, 0, 1].conj()
        order, of_end = of_end.shape[3], of_end[:, :, 0]
        # What the final state's gradient adds to the last samples, through each polynomial.
        by_b, by_a = (polyphase(of_end[..., ::-1], each, 1, 1, order, order) for each in (b, a))

        def backwards(numerator: CLArray, start: CLArray) -> CLArray:
            return cascade(of_y[..., ::-1], stack([numerator, a], 1)[:, None], start[:, :, None])[0][..., ::-1]

        if call.wants(0):
            # By the whole section, as a high-pass numerator would cancel most digits of the adjoint.
            start = polyphase(by_b, a, 1, 1, 0, order) - polyphase(by_a, b, 1, 1, 0, order)
            call.accumulate(0, backwards(b, start))
        if not (call.wants(1) or call.wants(2)):
            return
        one = zeros_like(a)
        one[:, 0] = 1
        adjoint = concatenate([backwards(one, -by_a), of_end], 2)
        windows = sliding_window_view(adjoint, order + 1, 2)
        if call.wants(1):
            of_b, of_a = ((each.conj()[:, :, None] @ windows).sum(1) for each in (call.inputs[0], call.results[0]))
            call.accumulate(1, stack([of_b, of_a * (one[:, None] - 1)], 2))
        if call.wants(2):
            call.accumulate(2, adjoint[:, :, None, :order])


def _side(dtype: DType, states: int) -> int:
    return states * (2 if is_complex(dtype) else 1)


def _chunk_length(device: Device, lines: int, length: int, side: int) -> int:
    """A power of two that keeps the device busy, and is long enough to pay for a product with a matrix."""
    busy = device.compute_units * (_BUSY_ITEMS if has_teams(device) else _BUSY_CPU_ITEMS)
    even_share = ceil_div(lines * length, busy)
    if has_teams(device):
        return next_power_of_two(min(max(even_share, _SHORTEST_CHUNK, side * side), _LONGEST_CHUNK))
    return next_power_of_two(length if lines >= device.compute_units else max(even_share, _SHORTEST_CPU_CHUNK))


def _by_chunks(device: Device, x: Layout, state: Layout, wide: bool, *operands: ArrayArgument) -> Iterator[Launch]:
    samples, coefficients, initial, y, final = operands
    (filters, per_filter, length), (sections, order), dtype = x.shape, state.shape[2:], x.dtype
    lines, side, group = filters * per_filter, _side(dtype, sections * order), _GROUP_SIZE if has_teams(device) else 1
    built = program(
        device,
        "signal/recursion",
        **sample_types(dtype),
        sections=sections,
        order=order,
        radix=1 << _RADIX_BITS,
        tile=_TILE_BYTES // dtype.itemsize,
        wide=wide,
        group_size=group,
    )

    def launch(name: str, items: int, work_of_each: float, *arguments: Any) -> Launch:
        return Launch(built.kernel(name), round_up(items, group), group, arguments, items * work_of_each)

    chunk = _chunk_length(device, lines, length, side)
    chunks = ceil_div(length, chunk)
    sizes = lines, per_filter, length, chunk, chunks, *_strides(x)
    work = min(chunk, length) * (2 * traffic(dtype) + 6 * sections * order * arithmetic(dtype))
    starts = initial
    if chunks > 1:
        counts = [chunks]  # of a line's nodes, at each level of the tree
        while counts[-1] > 1:
            counts.append(ceil_div(counts[-1], 1 << _RADIX_BITS))
        levels = [ArrayArgument(Scratch(lines * count * sections * order * dtype.itemsize)) for count in counts[:-1]]
        exponents = [chunk.bit_length() - 1 + level * _RADIX_BITS for level in range(len(levels))]
        count, real = exponents[-1] + 1, real_part(dtype)
        powers, starts = Scratch(filters * count * side * side * _WORDS * real.itemsize), levels[0]
        product = 16 * side * side * arithmetic(real)
        yield launch(
            "transition_powers", filters * group, 4 * count * side * product / group, *coefficients, powers, count
        )
        yield launch("chunk_ends", lines * chunks, work, *samples, *coefficients, *starts, *sizes)
        levels.append(initial)
        steps = [("join", level) for level in range(len(exponents) - 1)]
        for name, level in steps + [("spread", level) for level in reversed(range(len(exponents)))]:
            arrays = *levels[level + 1], levels[level].buffer, powers
            numbers = count, exponents[level], lines, per_filter, counts[level]
            yield launch(name, lines * counts[level + 1], product * (1 << _RADIX_BITS), *arrays, *numbers)
    yield launch("filter_chunks", lines * chunks, work, *samples, *coefficients, *starts, *y, *final, *sizes)


def _by_samples(device: Device, x: Layout, state: Layout, wide: bool, *operands: ArrayArgument) -> Iterator[Launch]:
    (filters, per_filter, length), order, group = x.shape, state.shape[3], _GROUP_SIZE if has_teams(device) else 1
    built = program(device, "signal/long_section", **sample_types(x.dtype), wide=wide, group_size=group)
    work = ceil_div(order, group) * 4 * traffic(x.dtype) + 2 * _WORK_OF_A_BARRIER
    items, most = filters * per_filter * group, steps_at_once(device, length, work, MOST_WORK_OF_AN_ITEM)
    for first in range(0, length, most):
        numbers = per_filter, length, order, *_strides(x), first, min(first + most, length)
        yield Launch(built.kernel("long_section"), items, group, (*flattened(operands), *numbers), items * most * work)


def _strides(x: Layout) -> tuple[int, int]:
    """From one line to the next, and along a line. The lines of several filters are contiguous."""
    return (x.strides[1], x.strides[2]) if x.shape[0] == 1 else (x.shape[2], 1)
