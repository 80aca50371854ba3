"""The scatter primitive: assigning and accumulating through index arrays."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._core.array import CLArray, array_arguments
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout
from clarrays._core.op import Backward, Op, Plan, Signature
from clarrays._primitives.c_types import CType
from clarrays._primitives.expression import Expression, ExpressionBuilder
from clarrays._primitives.gather import gather
from clarrays._primitives.indexed import Indexed
from clarrays._primitives.reduce import Reduction
from clarrays._primitives.scatter_sorted import SortedPlan
from clarrays._primitives.walk import (
    CPU_LANES,
    Axes,
    ceil_div,
    group_size,
    launch_shape,
    log2,
    streaming_lanes,
)
from clarrays._runtime.device import GROUP_SIZE, Device
from clarrays._runtime.programs import program

_CPU_PIECES_PER_ITEM = 256
_CPU_SLOT_BITS = 12
_BUILT_IN_ATOMICS = {
    ("add", 4): "atomic_add",
    ("add", 8): "atom_add",
    ("maximum", 4): "atomic_max",
    ("minimum", 4): "atomic_min",
}


@dataclass(frozen=True)
class Scatter(Op):
    """Its inputs are the values (an array or a scalar) and the index arrays, and `out` is the table.

    Updates whose index is out of range are skipped. Assignment expects no target to get two different
    values. The gradient here is that of assignment and of sums.
    """

    reduction: Reduction | None = None
    ordered: bool = False  # combine in a fixed order

    updates_out = True

    def __str__(self) -> str:
        return f"{self.reduction.combine.name}.at" if self.reduction else "indexed assignment"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> Plan:
        assert out is not None
        values, indexed = inputs[0], Indexed(out, inputs[1:])
        shape = indexed.shape
        value_strides = values.strides_within(shape) if isinstance(values, Layout) else (0,) * len(shape)
        axes = Axes(shape, (value_strides, *indexed.index_strides, indexed.table_strides))
        if not axes.size or not out.size:
            return _Nothing()
        expression = _values_as(values, out.dtype)
        if self.reduction and not _is_atomic(device, out.dtype, self.ordered):
            return SortedPlan(device, self.reduction, expression, indexed, axes)
        return _DirectPlan(device, self.reduction, expression, indexed, axes)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return range(1, count)

    def backward(self, call: Backward, gradient: CLArray) -> None:
        indices = call.inputs[1:]
        selected = gather(gradient, indices) if call.wants(0) else None
        if not self.reduction:
            bind(self, (0, *indices), gradient)
        if selected is not None:
            call.accumulate(0, selected)


def _values_as(values: Signature, dtype: DType) -> Expression:
    build = ExpressionBuilder()
    given = build.input("array", values.dtype) if isinstance(values, Layout) else build.input("scalar", dtype)
    return build.finish(build.cast(given, dtype))


def _is_atomic(device: Device, dtype: DType, ordered: bool) -> bool:
    """Whether atomics can serve: the element must be a whole word, and integers combine exactly in any order."""
    has_word = dtype.itemsize == 4 or (dtype.itemsize == 8 and device.has_atomics64)
    return has_word and (dtype.kind in "iu" or (dtype.kind == "f" and not ordered))


def _atomic_method(device: Device, operation: str, dtype: DType) -> str:
    if dtype.kind in "iu":
        return _BUILT_IN_ATOMICS.get((operation, dtype.itemsize), "swap")
    return "nvidia" if operation == "add" and device._nvidia >= 60 else "swap"


class _Nothing:
    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        assert out is not None
        return out


class _DirectPlan:
    def __init__(
        self, device: Device, reduction: Reduction | None, values: Expression, indexed: Indexed, axes: Axes
    ) -> None:
        self._values, dtype = values, indexed.table.dtype
        axes = Axes(axes.shape, axes.strides[0 if values.strided else 1 :]).merged()
        wide = axes.is_wide or indexed.is_wide
        lanes, group, pieces_per_item = (
            streaming_lanes(device, axes.rank, dtype.itemsize),
            group_size(device),
            1,
        )
        name, accumulation, self._constants = "scatter", {}, list[Any]()
        if reduction:
            if device._serial:
                lanes, group, pieces_per_item, slot_bits = CPU_LANES, 1, _CPU_PIECES_PER_ITEM, _CPU_SLOT_BITS
            else:
                lanes = 8 if dtype.itemsize == 4 and not wide else 4  # what 32 KB of local memory holds
                slot_bits = log2(lanes * GROUP_SIZE)
            name = f"scatter_{reduction.combine.name}"
            atomic = _atomic_method(device, reduction.combine.name, dtype)
            accumulation = {"atomic": atomic, "slot_bits": slot_bits, "pieces_per_item": pieces_per_item}
            self._constants.append(CType(dtype).pack(reduction.exact_identity(dtype)))
        self._kernel = program(
            device,
            "scatter",
            name=name,
            values=values,
            combine=reduction and reduction.combine.function([dtype] * 3),
            index_types=indexed.index_types,
            rank=axes.rank,
            wide=wide,
            lanes=lanes,
            group_size=group,
            **{"atomic": None, "slot_bits": 0, "pieces_per_item": 1} | accumulation,
        ).kernel(name)
        walk = axes.streaming_walk(device, wide, lanes)
        self._sizes = (
            ((ceil_div(walk.pieces, pieces_per_item),), (1,)) if group == 1 else launch_shape(device, walk.pieces)
        )
        self._constants += [walk.struct, indexed.struct(wide)]

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        assert out is not None
        arguments = [
            *self._values.arguments(inputs[:1]),
            *array_arguments(*inputs[1:], out),
            *self._constants,
        ]
        self._kernel.launch(*self._sizes, arguments)
        return out
