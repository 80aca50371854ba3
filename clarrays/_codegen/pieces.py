"""Statements that compute an expression's steps on every lane of a piece, in the names of `codegen/walk.mako`."""

from __future__ import annotations

from collections.abc import Sequence

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Procedure, Step, Value
from clarrays._core.dtypes import BOOL


def evaluation(phase: Sequence[Step]) -> ir.Block:
    """Declares and computes the steps of one of `Expression.phases`."""
    declarations: list[ir.Statement] = [ir.Declare(step.value.lanes) for step in phase]
    first, width = phase[0], phase[0].function.width
    if width > 1:
        vectors = ir.Call(first.function, tuple(_as_vector(x, width) for x in first.arguments))
        store = ir.Do(ir.operation(f"vstore{width}({{}}, part, {{}})", vectors, first.value.lanes))
        return [*declarations, ir.ForLanes(f"FOR_VECTORS({width})", [store])]
    calls = [ir.Call(step.function, tuple(x.at(ir.LANE) for x in step.arguments)) for step in phase]
    computing = _setting(phase, calls)
    if not isinstance(first.function, Procedure):
        return [*declarations, computing]
    is_wanted = ir.operation("live > 0")  # a piece that does not exist has no valid positions
    otherwise: ir.Term = ir.zero(first.type)
    if reach := first.function.reach:  # one test for the piece, so that no branch comes between its lanes' loads
        is_near, position = ir.Variable(f"{first.name}_is_near", CType(BOOL)), first.arguments[0].at(ir.LANE)
        test = ir.operation("{} | (({} >= {}) & ({} < {}))", is_near, position, reach.start, position, reach.stop)
        declarations += [ir.Declare(is_near, 0), ir.ForLanes("FOR_LIVE", [ir.Assign(is_near, test)])]
        is_wanted = ir.operation("{} && {}", is_wanted, is_near)
        otherwise = first.arguments[1].at(ir.LANE) if reach.keeps_old else otherwise
    return [*declarations, ir.If(is_wanted, [computing], [_setting(phase, [otherwise])])]


def _setting(steps: Sequence[Step], values: Sequence[ir.Term]) -> ir.ForLanes:
    pairs = zip(steps, values, strict=True)
    return ir.ForLanes("FOR_LIVE", [ir.Assign(step.value.at(ir.LANE), value) for step, value in pairs])


def _as_vector(value: Value, width: int) -> ir.Term:
    if value.has_lanes:
        return ir.operation(f"vload{width}(part, {{}})", value.lanes)
    return ir.operation(f"({value.type.vector(width)})({{}})", value.at(ir.LANE))
