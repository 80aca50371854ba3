"""Statements that compute an expression's steps on every lane of a piece, in the names of `codegen/walk.mako`."""

from __future__ import annotations

from collections.abc import Sequence

from clarrays._codegen import ir
from clarrays._codegen.expression import Step, Value


def evaluation(phase: Sequence[Step]) -> ir.Block:
    """Declares and computes the steps of one of `Expression.phases`."""
    declarations = [ir.Declare(step.value.lanes) for step in phase]
    first, width = phase[0], phase[0].function.width
    if width > 1:
        vectors = ir.Call(first.function, tuple(_as_vector(x, width) for x in first.arguments))
        store = ir.Do(ir.operation(f"vstore{width}({{}}, part, {{}})", vectors, first.value.lanes))
        return [*declarations, ir.ForLanes(f"FOR_VECTORS({width})", [store])]
    calls = [ir.Call(step.function, tuple(x.at(ir.LANE) for x in step.arguments)) for step in phase]
    computing = _setting(phase, calls)
    if first.reads_memory:  # a piece that does not exist has no valid positions
        return [*declarations, ir.If(ir.operation("live > 0"), [computing], [_setting(phase, [ir.zero(first.type)])])]
    return [*declarations, computing]


def _setting(steps: Sequence[Step], values: Sequence[ir.Term]) -> ir.ForLanes:
    pairs = zip(steps, values, strict=True)
    return ir.ForLanes("FOR_LIVE", [ir.Assign(step.value.at(ir.LANE), value) for step, value in pairs])


def _as_vector(value: Value, width: int) -> ir.Term:
    if value.has_lanes:
        return ir.operation(f"vload{width}(part, {{}})", value.lanes)
    return ir.operation(f"({value.type.vector(width)})({{}})", value.at(ir.LANE))
