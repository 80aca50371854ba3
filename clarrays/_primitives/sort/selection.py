"""The primitives that need only a part of the sorted order, along the last axis of a real array in C order.

Ranks are int64 and in C order too, with at most `MOST_RANKS` along the last axis: for each row, or one set for all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.bind import bind, bind_all
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.views import broadcast_view
from clarrays._primitives.sort.op import in_c_order, is_short, largest_of_short_rows
from clarrays._primitives.sort.radix_select import RadixSelect
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch

# Takes rows and indices into each, and gathers. Values get their gradient from it.
AlongLines = Callable[[CLArray, CLArray], CLArray]
_NO_RANKS = ArrayArgument(None)


def _with_rows_of(x: CLArray, ranks: CLArray) -> CLArray:
    """Ranks with a batch's axis first, as the primitives take them for `x`."""
    count = ranks.shape[-1]
    if ranks.size == count:
        return in_c_order(ranks)
    aligned = ranks.reshape(len(ranks), *[1] * (x.ndim - ranks.ndim), *ranks.shape[1:])
    return in_c_order(broadcast_view(aligned, (*x.shape[:-1], count)))


@dataclass(frozen=True)
class Partition(Op):
    """Puts at each rank what a stable sort would. The elements between two ranks' values keep their order.

    Without `along_lines` it gives the positions, and not the values.
    """

    along_lines: AlongLines | None = None

    def __str__(self) -> str:
        return "partition" if self.along_lines else "argpartition"

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        along_lines = self.along_lines
        return along_lines and (lambda x, ranks: along_lines(x, bind(Partition(), (x, ranks))))

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        layout, ranks_layout = inputs

        def launches_on(x: ArrayArgument, ranks: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
            moved, positions = (out.buffer, None) if self.along_lines else (None, out.buffer)
            return RadixSelect(device, layout, ranks_layout).split(x, ranks, moved, positions)

        result = contiguous(layout.dtype if self.along_lines else INT64, layout.shape)
        return Plan(device, inputs, [result], launches_on)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        x, ranks = call.inputs
        x = in_c_order(broadcast_view(x, (call.size, *x.shape[1:])))
        return [bind(self, (x, _with_rows_of(x, ranks)))]


@dataclass(frozen=True)
class Select(Op):
    """The value that a sort would put at each rank."""

    along_lines: AlongLines
    at_ranks: Callable[[CLArray, CLArray], CLArray]  # the same for any number of ranks

    def __str__(self) -> str:
        return "select"

    @property
    def differentiable_form(self) -> Callable[..., CLArray]:
        return lambda x, ranks: self.along_lines(x, self.along_lines(bind(Partition(), (x, ranks)), ranks))

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        layout, ranks_layout = inputs

        def launches_on(x: ArrayArgument, ranks: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
            return RadixSelect(device, layout, ranks_layout).values(x, ranks, out.buffer)

        return Plan(
            device, inputs, [contiguous(layout.dtype, (*layout.shape[:-1], ranks_layout.shape[-1]))], launches_on
        )

    def batched(self, call: Batched) -> Sequence[CLArray]:
        x, ranks = call.inputs
        if call.is_batched[0]:
            return [bind(self, (in_c_order(x), _with_rows_of(x, ranks)))]
        # The examples share their rows, which are searched once for the ranks of them all.
        last = ranks.ndim - 1
        joined = ranks.transpose(*range(1, last), 0, last).reshape(*ranks.shape[1:-1], -1)
        found = self.at_ranks(x[0], joined).reshape(*x.shape[1:-1], call.size, -1)
        return [found.transpose(last - 1, *range(last - 1), last)]


@dataclass(frozen=True)
class Largest(Op):
    """The `count` largest values of each row and their positions. NaN is above all, and ties go by position.

    They come largest first if a row of `count` is short. Otherwise only equal ones are in order.
    """

    count: int
    along_lines: AlongLines | None = None  # without it, the values have no gradient

    def __str__(self) -> str:
        return "top_k"

    @property
    def stops_gradient(self) -> bool:  # type: ignore[override]
        return not self.along_lines

    @property
    def differentiable_form(self) -> Callable[..., Sequence[CLArray]] | None:
        return self.along_lines and self._by_positions

    def _by_positions(self, x: CLArray) -> Sequence[CLArray]:
        assert self.along_lines
        _, positions = bind_all(Largest(self.count), (x,), (None, None))
        return self.along_lines(x, positions), positions

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (layout,) = inputs
        results = [contiguous(dtype, (*layout.shape[:-1], self.count)) for dtype in (layout.dtype, INT64)]

        def launches_on(x: ArrayArgument, *arrays: ArrayArgument) -> Iterator[Launch]:
            targets = [array.buffer for array in arrays]
            if is_short(device, layout.shape[-1]):
                yield largest_of_short_rows(device, layout, self.count, x, None, targets)
                return
            selection = RadixSelect(device, layout, None, width=self.count, reverses=True)
            if not is_short(device, self.count):
                yield from selection.split(x, _NO_RANKS, *targets)
                return
            values, positions = (Scratch(result.nbytes) for result in results)
            yield from selection.split(x, _NO_RANKS, values, positions)
            yield largest_of_short_rows(device, results[0], self.count, ArrayArgument(values), positions, targets)

        return Plan(device, inputs, results, launches_on)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return bind_all(self, (in_c_order(call.inputs[0]),), (None, None))
