"""The map primitive: ufuncs, casts, copies, fills and `where`, on broadcast operands."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from clarrays._codegen.expression import Expression, ExpressionBuilder, Value
from clarrays._codegen.scalar import COPY, Gradient, Operand, ScalarOp, flat, promoted
from clarrays._codegen.scalar_form import ScalarForm, keeps_sums, spread
from clarrays._codegen.walk import Axes
from clarrays._core.array import CLArray
from clarrays._core.bind import bind, bind_all
from clarrays._core.dtypes import BOOL, INT64, DType, inferred, is_complex, is_inexact, requested
from clarrays._core.layout import Layout, Shape, broadcast_shapes, contiguous, memory_order
from clarrays._core.op import RESULT, Backward, Batched, Forward, Op, users_rule
from clarrays._core.plan import Plan, Signature
from clarrays._core.traced_number import computed
from clarrays._core.views import broadcast_view, widened
from clarrays._primitives.map.launch import choose_launch
from clarrays._primitives.map.numbers import is_number, operand_for, with_role_from, without_wrapping
from clarrays._runtime.device import Device
from clarrays._runtime.launches import Launch, flattened
from clarrays._runtime.programs import DriverError, build_log

_HELPER_COST = 20  # in additions, as is that of a transcendental function
# The inputs that some operations are linear in: all together, and each alone.
_SUMMANDS = {"copy": [0], "positive": [0], "negative": [0], "add": [0, 1], "subtract": [0, 1], "where": [1, 2]}
_FACTORS = {"multiply": [0, 1], "divide": [0]}


@dataclass(frozen=True, eq=False)
class Map(Op):
    """Make these with `map_op`, which reuses them: plans are looked up by identity."""

    scalars: tuple[ScalarOp, ...]  # one for each result, all of the same inputs
    dtype: DType | None
    casting: str
    order: str  # of a new result: "C", "F", or "K" to follow the inputs
    # More inputs follow the operation's own: a mask, and for each result its value where the mask is false.
    masked: bool
    # The operation's first input is not passed: it is each element's position in `out`, in C order.
    counts: bool
    batch_axes: int = 0  # the leading axes that such a position leaves out
    stops_gradient: bool = False

    elementwise = plans_by_pattern = True

    def __str__(self) -> str:
        return self.scalars[0].name

    def part(self, which: int) -> Map:
        """The operation that gives only one of the results."""
        return map_op(
            self.scalars[which], self.dtype, self.casting, self.order, self.masked, self.counts, self.batch_axes
        )

    def plan(self, device: Device, inputs: Sequence[Signature], outs: Sequence[Layout | None]) -> MapPlan:
        own = inputs[: -1 - len(outs)] if self.masked else inputs
        operands = [INT64] * self.counts + [operand_for(signature) for signature in own]
        dtype = None if self.dtype is None else requested(self.dtype, device)
        loops = [
            [
                inferred(found, device)
                for found in scalar.dtypes(operands, out.dtype if out else None, dtype, self.casting)
            ]
            for scalar, out in zip(self.scalars, outs, strict=True)
        ]

        layouts = [signature for signature in inputs if isinstance(signature, Layout)]
        shape = broadcast_shapes(str(self), [layout.shape for layout in [*layouts, *filter(None, outs)]])
        for out in outs:
            if out and out.shape != shape:
                raise ValueError(
                    f"{self}: the result has shape {shape}, which does not fit an output of shape {out.shape}"
                )
        strides = [layout.strides_within(shape) for layout in layouts]
        results = [
            out or contiguous(loop[-1], shape, _axis_order(self.order, shape, strides))
            for out, loop in zip(outs, loops, strict=True)
        ]
        if any(map(is_number, own)) and dtype is None and not self.counts:
            results = [x if out else with_role_from(own, x, device) for x, out in zip(results, outs, strict=True)]
            loops = [without_wrapping(scalar, own, loop) for scalar, loop in zip(self.scalars, loops, strict=True)]
        if self.counts:
            strides.insert(0, self._position_strides(shape))
        axes = Axes(shape, (*strides, *(result.strides for result in results))).taken(results[0].order).merged()
        plan = MapPlan(
            device, inputs, results, str(self), self._expression(device, inputs, loops, results), axes, loops
        )
        if self.scalars[0].is_users:
            self._require_to_build(plan)
        return plan

    def _require_to_build(self, plan: MapPlan) -> None:
        try:
            _ = plan.launches
        except DriverError as error:
            code = self.scalars[0].function(plan.loops[0]).body
            raise ValueError(
                f"{self}: this does not compile for {plan.loops[0][0]}:\n    {code}\n{build_log(error)}"
            ) from None

    def _expression(
        self, device: Device, inputs: Sequence[Signature], loops: Sequence[Sequence[DType]], results: Sequence[Layout]
    ) -> Expression:
        build, count = ExpressionBuilder(), len(loops[0]) - 1
        given: list[Value] = [build.cast(build.input("position", INT64), loops[0][0])] if self.counts else []
        wanted = [*loops[0][len(given) : count], *([BOOL, *(x.dtype for x in results)] if self.masked else [])]
        for x, dtype in zip(inputs, wanted, strict=True):
            value = build.input("array", x.dtype) if isinstance(x, Layout) else build.input("scalar", dtype)
            given.append(build.cast(value, dtype))
        values = []
        for which, (scalar, loop, result) in enumerate(zip(self.scalars, loops, results, strict=True)):
            value = given[0]
            if scalar is not COPY:
                value = build.apply(scalar.function(loop, device._capabilities.vector_width), *given[:count])
            value = build.cast(value, result.dtype)
            if self.masked:
                selection = SELECT.function([BOOL, *[result.dtype] * 3])
                value = build.apply(selection, given[count], value, given[count + 1 + which])
            values.append(value)
        return build.finish(*values)

    def check_scalars(self, plan: MapPlan, inputs: Sequence[Any]) -> None:
        for value, x in zip(plan.expression.inputs[self.counts :], inputs, strict=True):
            if value.kind == "scalar":
                value.type.pack(x)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        rules = [rule for each in self.scalars for place, rule in enumerate(each.gradients) if rule and place in wanted]
        reads = {_POSITIONS[name] for rule in rules for name in _parameters(rule) if name != "g"}
        return reads | {len(self.scalars[0].gradients)} if self.masked else reads

    def backward(self, call: Backward) -> None:
        for which, gradient in enumerate(call.gradients):
            if gradient is not None:
                self._backward_from(which, gradient, call)

    def _backward_from(self, which: int, gradient: CLArray, call: Backward) -> None:
        scalar, loop = self.scalars[which], call.plan.loops[which]
        *argument_dtypes, result_dtype = loop
        count = len(argument_dtypes)
        mask = call.inputs[count] if self.masked else None
        if self.masked and call.wants(count + 1 + which):
            call.accumulate(count + 1 + which, where(mask, 0, gradient))
        if not is_inexact(result_dtype):
            return
        # The gradient for a complex number is d/dre + i d/dim. The rules give the derivative, which is its conjugate.
        conjugates = scalar not in (COPY, SELECT) and any(map(is_complex, loop))
        gradient = _as_dtype(gradient, result_dtype)
        gradient, partial_for = gradient.conj() if conjugates else gradient, self._rules(which, call, scalar.gradients)
        for position in filter(call.wants, range(count)):
            if (part := partial_for(position, gradient)) is not None:
                part = part.conj() if conjugates else part
                call.accumulate(position, part if mask is None else where(mask, part, 0))

    def _rules(
        self, which: int, call: Backward | Forward, rules: Sequence[Gradient | None]
    ) -> Callable[[int, CLArray], CLArray | None]:
        """A function that multiplies an array by the derivative for one input. It gives None for zero."""
        scalar, (*dtypes, _) = self.scalars[which], call.plan.loops[which]
        mask = call.inputs[len(dtypes)] if self.masked else None
        known = {name: _as_dtype(x, dtype) for name, x, dtype in zip("xyz", call.inputs, dtypes, strict=False)}
        known["out"] = call.results[which]

        def partial_for(position: int, factor: CLArray) -> CLArray | None:
            rule = rules[position]
            if rule is None:
                raise TypeError(
                    f"{self} has no gradient for its argument {position}; "
                    "wrap that in stop_gradient, or define one with custom_vjp"
                )
            if rule is flat:
                return None
            arguments = [factor if name == "g" else known[name] for name in _parameters(rule)]
            if scalar.is_users:  # it must not write to arrays that other rules share
                arguments = [broadcast_view(x, x.shape) if isinstance(x, CLArray) else x for x in arguments]
            if mask is not None and len(arguments) > 1:
                arguments = [_selected_by(mask, x) for x in arguments]
            part = (users_rule(rule) if scalar.is_users else rule)(*arguments)
            return part if isinstance(part, CLArray) else CLArray(part)

        return partial_for

    def has_forward_rule(self, plan: MapPlan) -> bool:
        return self.scalars[0].rules_run_forwards or not any(map(is_complex, plan.loops[0]))

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        return [self._tangent(which, call) for which in range(len(self.scalars))]

    def _tangent(self, which: int, call: Forward) -> CLArray | None:
        *dtypes, result_dtype = call.plan.loops[which]
        rules = self.scalars[which].tangents or self.scalars[which].gradients
        total, partial_for, shape = None, self._rules(which, call, rules), call.plan.results[which].shape
        for position, dtype in enumerate(dtypes if is_inexact(result_dtype) else ()):
            if call.tangents[position] is not None and is_inexact(dtype):
                part = partial_for(position, broadcast_view(_as_dtype(call.tangents[position], dtype), shape))
                total = part if total is None else total if part is None else total + part
        total = _as_dtype(total, result_dtype)
        if not self.masked:
            return total
        otherwise = call.tangents[len(dtypes) + 1 + which]
        return where(call.inputs[len(dtypes)], *(False if x is None else x for x in (total, otherwise)))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        outs = call.targets()
        inputs = [widened(x, outs[0].ndim) if isinstance(x, CLArray) else x for x in call.inputs]
        op = _with_batch_axis(self) if self.counts else self
        for place, dtype in enumerate(call.plan.loops[0][self.counts : -1]):
            if is_number(call.plan.inputs[place]):  # with an axis, it would no longer adapt to the other operands
                op, inputs[place] = _with_any_cast(op), inputs[place].astype(dtype, copy=False)
        return bind_all(op, inputs, outs)

    def scalar_form(self, plan: MapPlan) -> ScalarForm:
        shape, expression, scalar = plan.results[0].shape, plan.expression, self.scalars[0]
        pairs = zip(plan.inputs, expression.inputs[self.counts :], strict=True)
        floats = {x.dtype for x in plan.results} | set(plan.loops[0][scalar is SELECT :])
        is_plain = len(self.scalars) == 1 and not (self.masked or self.counts or scalar.is_users) and keeps_sums(floats)
        return ScalarForm(
            shape,
            [spread(x, shape) if isinstance(x, Layout) else own.type for x, own in pairs],
            plan.results,
            lambda code, *inputs: code.evaluate(expression, inputs),
            len(expression.steps) + _HELPER_COST * (len(expression.functions.helpers) + scalar.vectorises),
            position=self._position_strides(shape) if self.counts else None,
            summands=_SUMMANDS.get(scalar.name, ()) if is_plain else (),
            factors=_FACTORS.get(scalar.name, ()) if is_plain else (),
        )

    def _position_strides(self, shape: Shape) -> Shape:
        return (0,) * self.batch_axes + contiguous(INT64, shape[self.batch_axes :]).strides


@lru_cache(maxsize=1024)
def map_op(
    scalars: ScalarOp | tuple[ScalarOp, ...],
    dtype: DType | None = None,
    casting: str = "same_kind",
    order: str = "K",
    masked: bool = False,
    counts: bool = False,
    batch_axes: int = 0,
) -> Map:
    return Map(scalars if isinstance(scalars, tuple) else (scalars,), dtype, casting, order, masked, counts, batch_axes)


@lru_cache(maxsize=256)
def _with_batch_axis(op: Map) -> Map:
    return replace(op, batch_axes=op.batch_axes + 1)


@lru_cache(maxsize=256)
def _with_any_cast(op: Map) -> Map:
    return replace(op, casting="unsafe")


def _selected(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
    return [BOOL, *promoted(inputs[1:], out, dtype, casting)]


SELECT = ScalarOp(
    "where",
    _selected,
    {"b": "x ? y : z"},
    [flat, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)],
)

_WHERE = map_op(SELECT)


def where(condition: Any, x: Any, y: Any) -> CLArray:
    """For arrays and scalars. The public one also takes data on the host."""
    return bind(_WHERE, (condition, x, y))


class MapPlan(Plan):
    """`axes` has the strides of the expression's strided inputs, and then those of the results.

    For each result, `loops` has the dtypes that the inputs are computed in, and then its own.
    """

    def __init__(
        self,
        device: Device,
        inputs: Sequence[Signature],
        results: Sequence[Layout],
        name: str,
        expression: Expression,
        axes: Axes,
        loops: Sequence[Sequence[DType]],
    ) -> None:
        def launches_on(*operands: Any) -> Iterator[Launch]:
            launch, count = choose_launch(device, f"map_{name}", expression, axes), len(inputs)
            yield launch.on(*expression.arguments(operands[:count]), *flattened(operands[count:]))

        super().__init__(device, inputs, results, launches_on)
        self.expression, self.axes, self.loops = expression, axes, loops


_POSITIONS = {"x": 0, "y": 1, "z": 2, "out": RESULT}


@cache
def _parameters(rule: Gradient) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


def _axis_order(order: str, shape: Shape, strides: Sequence[Shape]) -> Shape:
    ascending = tuple(range(len(shape)))
    return ascending if order == "C" else ascending[::-1] if order == "F" else memory_order(shape, strides)


def _selected_by(mask: CLArray, x: Any) -> Any:
    """Keeps the NaN that a rule may make of unselected elements out of the gradients of higher order."""
    return where(mask, x, 1) if isinstance(x, CLArray) and is_inexact(x.dtype) else x


def _as_dtype(x: Any, dtype: DType) -> Any:
    if isinstance(x, CLArray):
        return (x if is_complex(dtype) or dtype == BOOL else x.real).astype(dtype, copy=False)
    return None if x is None else computed(dtype.type, x)
