"""An operation in the form that fusion works with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from clarrays._codegen.expression import Expression, ExpressionBuilder
from clarrays._codegen.fused import Fusible
from clarrays._core.dtypes import INT64, DType
from clarrays._fusion.access import Access
from clarrays._fusion.nodes import Node, Patch, Version, View
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.indexing.op import GATHER
from clarrays._primitives.map.op import Map, MapPlan
from clarrays._primitives.reduce.op import ReducePlan


class PrologueScope(NamedTuple):
    """An anchor's input, which its kernel computes as it loads."""

    which: int


class Read(NamedTuple):
    """Elements of a version, as part of a kernel wants them.

    `access` goes through the elements of a *scope*, in order. That is the kernel's own, or else the terms of a loop or
    the box of a patch, named by the read that opened it, or else a whole input of an anchor.
    """

    version: Version | None  # None where the operand is the position itself
    access: Access
    dtype: DType
    scope: Read | PrologueScope | None = None


class Table(NamedTuple):
    """An operand that a gather reads wherever its indices say, and that must therefore be in memory."""

    version: Version
    offset: int
    dtype: DType


OLD = object()  # a patch's operand that is the very element which it replaces

# An anchor is a `Fusible` operation, such as a product or an FFT. Its hand-written kernels compute the maps around it.
Kind: TypeAlias = Literal["map", "reduction", "patch", "anchor"]


class Formula(NamedTuple):
    """For each of `size` results, an expression of its operands. A reduction combines that over `row` terms."""

    kind: Kind
    node: Node
    out: View
    size: int
    expression: Expression
    operands: list[Any]  # a `Read`, a `Table` or a scalar for each of the expression's inputs
    written: Access
    row: int = 0
    old: Read | None = None  # a patch's elements outside its box
    is_spread: bool = False  # a reduction's result is broadcast over its rows again, as in a softmax

    @property
    def reads(self) -> list[Read]:
        return [x for x in [*self.operands, self.old] if isinstance(x, Read)]

    @property
    def terms(self) -> int:
        """How many elements the operands' accesses go through."""
        return self.node.plan.axes.size if self.kind == "patch" else self.size * max(self.row, 1)

    @property
    def is_transcendental(self) -> bool:
        return isinstance(self.node.op, Map) and self.node.op.scalars[0].vectorises

    @property
    def cost(self) -> int:
        """Roughly in additions, for each term."""
        functions = self.expression.functions
        return (
            len(self.expression.steps)
            + 3 * len(functions.helpers)
            + 9 * self.is_transcendental
            + 2 * (self.kind == "patch")
        )

    def operands_at(self, wanted: Read) -> list[Any] | None:
        """The operands for a kernel that wants these results, if they are still strided."""
        terms = wanted.access.across_rows(self.row) if self.row > 1 else wanted.access
        return None if terms is None else _composed(self.operands, terms, wanted.scope)

    def operands_inside(self, wanted: Read) -> list[Any] | None:
        """The operands in a scope that `wanted` opens. A patch's are followed by its `old`, which stays outside."""
        outside = _composed([self.old] if self.old else [], wanted.access, wanted.scope)
        inside = [x._replace(scope=wanted) if isinstance(x, Read) else x for x in self.operands]
        return None if outside is None else inside + outside


def _composed(operands: Sequence[Any], outer: Access, scope: Read | PrologueScope | None) -> list[Any] | None:
    composed = []
    for x in operands:
        if isinstance(x, Read):
            if (access := x.access.after(outer)) is None:
                return None
            x = Read(x.version, access, x.dtype, scope)
        composed.append(x)
    return composed


def formulas_of(nodes: Sequence[Node]) -> list[Formula | None]:
    formulas = list(map(formula_of, nodes))
    uses = {(x.version, formula.size) for formula in formulas if formula for x in formula.reads}
    return [x._replace(is_spread=True) if x and x.row and (x.out.version, x.terms) in uses else x for x in formulas]


def formula_of(node: Node) -> Formula | None:
    """None for what does not fuse."""
    plan, out = node.plan, node.out
    if out is None or not all(view.layout.size for view in [out, *node.views]):
        return None
    size = out.layout.size
    if isinstance(plan, MapPlan):
        *walks, written = (zip(plan.axes.shape, strides, strict=True) for strides in plan.axes.strides)
        operands = _operands(node, iter(walks))
        if node.patch:
            return _patch_formula(node, node.patch, out, operands, Access.of(written, node.patch.offset))
        return Formula("map", node, out, size, plan.expression, operands, Access.of(written, out.offset))
    if isinstance(plan, ReducePlan):
        kept, reduced = plan.spaces[:2]
        pairs = zip(kept.strides, reduced.strides, strict=False)
        terms = (zip(kept.shape + reduced.shape, outer + inner, strict=True) for outer, inner in pairs)
        operands = _operands(node, terms)
        return Formula("reduction", node, out, size, plan.expression, operands, Access.in_order(size), reduced.size)
    if node.op is GATHER:
        return _gather_formula(node, out)
    if isinstance(node.op, Fusible) and not node.writes_in_place and node.op.can_fuse(plan):
        inputs = [
            Read(x.version, Access.in_order(x.version.layout.size), x.layout.dtype, PrologueScope(which))
            for which, x in enumerate(node.views)
        ]
        return Formula("anchor", node, out, size, Expression((), (), ()), inputs, Access.in_order(size))
    return None


def _operands(node: Node, walks: Iterator[Any]) -> list[Any]:
    given, operands = iter(node.inputs), []
    for value in node.plan.expression.inputs:
        x = None if value.kind == "position" else next(given)
        if isinstance(x, View):
            x = Read(x.version, Access.of(next(walks), x.offset), x.layout.dtype)
        operands.append(Read(None, Access.of(next(walks)), INT64) if x is None else x)
    return operands


def _patch_formula(node: Node, patch: Patch, out: View, operands: list[Any], box: Access) -> Formula:
    whole, dtype, old = Access.in_order(out.layout.size), out.layout.dtype, None
    if patch.has_old:
        version, _, offset = node.inputs[-1]
        old, replaced = Read(version, whole._replace(offset=offset), dtype), box._replace(offset=box.offset + offset)
        operands = [OLD if isinstance(x, Read) and x == Read(version, replaced, dtype) else x for x in operands]
    return Formula("patch", node, out, out.layout.size, node.plan.expression, operands, whole, old=old)


def _gather_formula(node: Node, out: View) -> Formula:
    """A map of the indices, and of the place in the table that they count from."""
    table, *indices = node.views
    indexed, build = Indexed(table.layout, [index.layout for index in indices]), ExpressionBuilder()
    walks = (zip(indexed.shape, row, strict=True) for row in [indexed.table_strides, *indexed.index_strides])
    operands: list[Any] = [
        Table(table.version, table.offset, out.layout.dtype),
        Read(None, Access.of(next(walks)), INT64),
    ]
    operands += [Read(x.version, Access.of(next(walks), x.offset), x.layout.dtype) for x in indices]
    inputs = [build.input("table", out.layout.dtype), build.input("position", INT64)]
    inputs += [build.input("array", x.layout.dtype) for x in indices]
    expression = build.finish(build.apply(indexed.lookup(), *inputs))
    return Formula("map", node, out, out.layout.size, expression, operands, Access.in_order(out.layout.size))
