"""The map primitive: ufuncs, casts, copies, fills and `where`, on broadcast operands."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from clarrays._codegen.expression import Expression, ExpressionBuilder, Value
from clarrays._codegen.scalar import COPY, SELECT, Gradient, Operand, ScalarOp, flat
from clarrays._codegen.walk import CPU_VECTOR_WIDTH, Axes
from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import BOOL, INT64, DType, inferred, is_inexact, requested
from clarrays._core.layout import Layout, Shape, broadcast_shapes, contiguous, memory_order
from clarrays._core.op import RESULT, Backward, Op, Signature
from clarrays._core.traced_number import computed
from clarrays._core.upward import ca
from clarrays._primitives.map.launch import Launch, choose_launch
from clarrays._runtime.device import Device
from clarrays._runtime.programs import DriverError, build_log


@dataclass(frozen=True, eq=False)
class Map(Op):
    """Make these with `map_op`, which reuses them: plans are looked up by identity."""

    scalar: ScalarOp
    dtype: DType | None
    casting: str
    order: str  # of a new result: "C", "F", or "K" to follow the inputs
    # Two more inputs follow the operation's own: a mask, and the result where it is false.
    masked: bool
    # The operation's first input is not passed: it is each element's position in `out`, in C order.
    counts: bool

    elementwise = True

    def __str__(self) -> str:
        return self.scalar.name

    def plan(self, device: Device, inputs: Sequence[Signature], out: Layout | None) -> MapPlan:
        own = inputs[:-2] if self.masked else inputs
        operands = [INT64] * self.counts + [_operand(signature) for signature in own]
        dtype = None if self.dtype is None else requested(self.dtype, device)
        resolved = self.scalar.dtypes(operands, out.dtype if out else None, dtype, self.casting)
        loop = [inferred(found, device) for found in resolved]

        layouts = [signature for signature in inputs if isinstance(signature, Layout)]
        shape = broadcast_shapes(str(self), [layout.shape for layout in [*layouts, *filter(None, [out])]])
        if out and out.shape != shape:
            raise ValueError(f"{self}: the result has shape {shape}, which does not fit an output of shape {out.shape}")
        strides = [layout.strides_within(shape) for layout in layouts]
        result = out or contiguous(loop[-1], shape, _axis_order(self.order, shape, strides))
        if self.counts:
            strides.insert(0, contiguous(INT64, shape).strides)
        axes = Axes(shape, (*strides, result.strides)).taken(result.order).merged()
        plan = MapPlan(device, str(self), self._expression(device, inputs, loop, result.dtype), axes, result, loop)
        if self.scalar.is_users:
            try:
                plan.build()
            except DriverError as error:
                code = self.scalar.function(loop).body
                raise ValueError(
                    f"{self}: this does not compile for {loop[0]}:\n    {code}\n{build_log(error)}"
                ) from None
        return plan

    def _expression(
        self, device: Device, inputs: Sequence[Signature], loop: Sequence[DType], stored: DType
    ) -> Expression:
        build = ExpressionBuilder()
        values: list[Value] = [build.cast(build.input("position", INT64), loop[0])] if self.counts else []
        wanted = [*loop[len(values) : -1], *([BOOL, stored] if self.masked else [])]
        for signature, dtype in zip(inputs, wanted, strict=True):
            is_array = isinstance(signature, Layout)
            given = build.input("array", signature.dtype) if is_array else build.input("scalar", dtype)  # type: ignore[union-attr]
            values.append(build.cast(given, dtype))
        value = values[0]
        if self.scalar is not COPY:
            function = self.scalar.function(loop, CPU_VECTOR_WIDTH if device._serial else 1)
            value = build.apply(function, *values[: len(loop) - 1])
        value = build.cast(value, stored)
        if self.masked:
            value = build.apply(SELECT.function([BOOL, stored, stored, stored]), values[-2], value, values[-1])
        return build.finish(value)

    def check_scalars(self, plan: MapPlan, inputs: Sequence[Any]) -> None:
        for value, x in zip(plan.expression.inputs[self.counts :], inputs, strict=True):
            if value.kind == "scalar":
                value.type.pack(x)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        rules = [rule for position, rule in enumerate(self.scalar.gradients) if rule and position in wanted]
        reads = {_POSITIONS[name] for rule in rules for name in _parameters(rule) if name != "g"}
        return reads | {len(self.scalar.gradients)} if self.masked else reads

    def backward(self, call: Backward, gradient: CLArray) -> None:
        *argument_dtypes, result_dtype = call.plan.loop
        count = len(argument_dtypes)
        mask = call.inputs[count] if self.masked else None
        if self.masked and call.wants(count + 1):
            call.accumulate(count + 1, ca.where(mask, 0, gradient))
        if not is_inexact(result_dtype):
            return
        # Gradients are steepest ascents, d/dre + i d/dim, and the rules are the complex derivatives.
        conjugates = self.scalar not in (COPY, SELECT) and any(dtype.kind == "c" for dtype in call.plan.loop)
        gradient = _as_dtype(gradient, result_dtype)
        known = {"g": ca.conjugate(gradient) if conjugates else gradient, "out": call.result}
        known |= {
            name: _as_dtype(x, dtype) for name, x, dtype in zip("xyz", call.inputs, argument_dtypes, strict=False)
        }
        if self.scalar.is_users:  # other rules share these arrays
            known = {name: ca.broadcast_to(x, x.shape) if isinstance(x, CLArray) else x for name, x in known.items()}
        for position in filter(call.wants, range(count)):
            rule = self.scalar.gradients[position]
            if rule is None:
                raise TypeError(
                    f"{self} has no gradient for its argument {position}; "
                    "wrap that in stop_gradient, or define one with custom_vjp"
                )
            if rule is not flat:
                arguments = [known[name] for name in _parameters(rule)]
                if mask is not None and len(arguments) > 1:
                    arguments = [_selected_by(mask, x) for x in arguments]
                part = rule(*arguments)
                part = ca.conjugate(part) if conjugates else part
                call.accumulate(position, part if mask is None else ca.where(mask, part, 0))


@lru_cache(maxsize=1024)
def map_op(
    scalar: ScalarOp,
    dtype: DType | None = None,
    casting: str = "same_kind",
    order: str = "K",
    masked: bool = False,
    counts: bool = False,
) -> Map:
    return Map(scalar, dtype, casting, order, masked, counts)


class MapPlan:
    def __init__(
        self,
        device: Device,
        name: str,
        expression: Expression,
        axes: Axes,
        result: Layout,
        loop: Sequence[DType],
    ) -> None:
        self.expression, self.axes, self.result, self.loop = expression, axes, result, loop
        self._device, self._name = device, name
        # By position among the kernel's arguments, where an array takes two.
        slots = {"array": 2, "scalar": 1, "position": 0}
        self._packers = [value.type.pack for value in expression.inputs for _ in range(slots[value.kind])]

    @cached_property
    def _launch(self) -> Launch | None:
        """Built at first use, which never comes for an operation that `jit` fuses."""
        return (
            choose_launch(self._device, f"map_{self._name}", self.expression, self.axes) if self.result.size else None
        )

    def build(self) -> Launch | None:
        return self._launch

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        arguments: list[Any] = []
        for x in inputs:
            if type(x) is CLArray:
                arguments += (x._storage.buffer, x._offset)
            else:
                arguments.append(self._packers[len(arguments)](x))
        if out is None:
            out = allocate(self._device, self.result)
        if self._launch:
            kernel, items, group, structs = self._launch
            arguments += (out._storage.buffer, out._offset)
            arguments += structs
            kernel.launch(items, group, arguments)
        return out


_POSITIONS = {"x": 0, "y": 1, "z": 2, "out": RESULT}


@cache
def _parameters(rule: Gradient) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


def _operand(signature: Signature) -> Operand:
    if isinstance(signature, Layout):
        return signature.dtype
    return signature if signature in (int, float, complex) else np.dtype(signature)


def _axis_order(order: str, shape: Shape, strides: Sequence[Shape]) -> Shape:
    ascending = tuple(range(len(shape)))
    return ascending if order == "C" else ascending[::-1] if order == "F" else memory_order(shape, strides)


def _selected_by(mask: CLArray, x: Any) -> Any:
    """Keeps the NaN that a rule may make of unselected elements out of the gradients of higher order."""
    return ca.where(mask, x, 1) if isinstance(x, CLArray) and is_inexact(x.dtype) else x


def _as_dtype(x: Any, dtype: DType) -> Any:
    if isinstance(x, CLArray):
        return (x if dtype.kind == "c" or dtype == BOOL else x.real).astype(dtype, copy=False)
    return None if x is None else computed(dtype.type, x)
