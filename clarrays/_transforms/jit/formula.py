"""A map or a reduction in the form that fusion works with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from clarrays._codegen import library
from clarrays._codegen.expression import Expression
from clarrays._core.dtypes import INT64, DType
from clarrays._primitives.map.op import MapPlan
from clarrays._primitives.reduce.op import ReducePlan
from clarrays._transforms.jit.access import Access
from clarrays._transforms.jit.graph import Node, Version, View


class Read(NamedTuple):
    version: Version | None  # None where the operand is the position itself
    access: Access
    dtype: DType


class Formula(NamedTuple):
    """For each of `size` results, an expression of its operands, combined over `row` terms if it reduces."""

    node: Node
    out: View
    size: int
    row: int  # zero for a map
    operands: list[Any]  # a `Read` or a scalar for each of the expression's inputs
    written: Access

    @property
    def expression(self) -> Expression:
        expression: Expression = self.node.plan.expression
        return expression

    @property
    def reads(self) -> list[Read]:
        return [x for x in self.operands if isinstance(x, Read)]

    @property
    def cost(self) -> int:
        """Roughly in additions, for each element."""
        functions = [step.function for step in self.expression.steps]
        helpers = sum(len(library.helpers(f.body, f.generic)) for f in functions)
        return len(functions) + 3 * helpers + (0 if self.row else 9 * self.node.op.scalars[0].vectorises)  # type: ignore[union-attr]

    def operands_at(self, access: Access) -> list[Any] | None:
        """The operands for a kernel that wants the results at `access`, if they are still strided."""
        terms = access.across_rows(self.row) if self.row > 1 else access
        if terms is None:
            return None
        operands = []
        for x in self.operands:
            if isinstance(x, Read):
                composed = x.access.after(terms)
                if composed is None or (x.version is None and composed.offset):
                    return None
                x = x._replace(access=composed)
            operands.append(x)
        return operands


def formula_of(node: Node) -> Formula | None:
    """None for what does not fuse."""
    plan, out = node.plan, node.out
    if out is None or not all(view.layout.size for view in [out, *node.views]):
        return None
    if isinstance(plan, MapPlan):
        *walks, written = (zip(plan.axes.shape, strides, strict=True) for strides in plan.axes.strides)
        return Formula(node, out, plan.axes.size, 0, _operands(node, iter(walks)), Access.of(written, out.offset))
    if isinstance(plan, ReducePlan):
        kept, reduced, _ = plan.spaces
        pairs = zip(kept.strides, reduced.strides, strict=False)
        terms = (zip(kept.shape + reduced.shape, outer + inner, strict=True) for outer, inner in pairs)
        return Formula(node, out, kept.size, reduced.size, _operands(node, terms), Access.in_order(kept.size))
    return None


def _operands(node: Node, walks: Iterator[Any]) -> list[Any]:
    given, operands = iter(node.inputs), []
    for value in node.plan.expression.inputs:
        x = None if value.kind == "position" else next(given)
        if isinstance(x, View):
            x = Read(x.version, Access.of(next(walks), x.offset), x.layout.dtype)
        operands.append(Read(None, Access.of(next(walks)), INT64) if x is None else x)
    return operands
