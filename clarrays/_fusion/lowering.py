"""Turns a group of operations into a node whose plan is one fused kernel."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, ExpressionBuilder, InputKind, Procedure, Reach, Value
from clarrays._codegen.fused import POSITION, TOTAL, Around, Fused, Fusible, GroupTotal
from clarrays._codegen.scalar import ADD
from clarrays._codegen.walk import Axes
from clarrays._core.dtypes import INT64, DType
from clarrays._core.layout import contiguous
from clarrays._core.plan import Plan
from clarrays._fusion.access import Access, common_axes
from clarrays._fusion.costs import SMALL
from clarrays._fusion.element_code import Digit, ElementCode
from clarrays._fusion.formula import Formula, Read, Table
from clarrays._fusion.group import Group, Member
from clarrays._fusion.nodes import Node, Version, View, copy_node, scalar_key
from clarrays._primitives.map.launch import choose_launch
from clarrays._primitives.reduce.op import Reduce, ReducePlan, Spaces
from clarrays._primitives.reduce.rows import row_launch
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import ArrayArgument, Launch, flattened

_LONGEST_SHARED_AXIS = 4


def lower(group: Group) -> Sequence[Node]:
    """One kernel or, where the driver refuses that, the group's operations one by one."""
    members = list(group.members.values())[::-1]
    unfused = [part for node in dict.fromkeys(member.formula.node for member in members) for part in _as_written(node)]
    if len(members) == 1 and not members[0].opens_scope:
        return unfused
    return first_working([lambda: [(_AroundAnchor if group.anchor else _Walked)(group).node()]], lambda: unfused)


def _as_written(node: Node) -> list[Node]:
    """A patch is a copy and a write."""
    if node.patch is None:
        return [node]
    (version, _, _), count = node.outs[0], len(node.inputs) - node.patch.has_old
    write = Node(node.inputs[:count], node.op, node.plan, [View(version, node.patch.layout, node.patch.offset)])
    return [*(copy_node(old, version) for old in node.inputs[count:]), write]


class _Kernel:
    """Collects a fused kernel's parameters, and what is passed for them."""

    def __init__(self, group: Group) -> None:
        self._group, self._build = group, ExpressionBuilder()
        self._passed: list[Any] = []  # for each input but the positions
        self._scalars: dict[Any, Value] = {}
        self._tables: dict[Any, tuple[Value, int]] = {}

    def node(self) -> Node:
        outs = [self._group.members[read].formula.out for read in self._group.stored]
        launches_on = self._planned()
        inputs = [x.layout if isinstance(x, View) else type(x) for x in self._passed]
        plan = Plan(self._group.device, inputs, [out.layout for out in outs], launches_on)
        plan.launches_for_replay()  # now, while a refusal still leads to the unfused operations
        return Node(self._passed, None, plan, outs)

    def _planned(self) -> Callable[..., Iterable[Launch]]:
        raise NotImplementedError

    def _pointer(self, kind: InputKind, version: Version, dtype: DType, offset: int) -> Value:
        self._passed.append(View(version, contiguous(dtype, ()), offset))
        return self._build.input(kind, dtype)

    def table(self, version: Version, dtype: DType, offset: int) -> tuple[Value, int]:
        """It points where it is first wanted, so that code which differs only in that is the same."""
        if (version, dtype) not in self._tables:
            self._tables[version, dtype] = self._pointer("table", version, dtype, offset), offset
        value, start = self._tables[version, dtype]
        return value, offset - start

    def scalar(self, x: Any, type: CType) -> Value:
        key = scalar_key(x), type
        if key not in self._scalars:
            self._scalars[key] = self._build.input("scalar", type.dtype)
            self._passed.append(np.frombuffer(x, type.dtype)[0] if isinstance(x, bytes) else x)
        return self._scalars[key]

    def total(self, read: Read) -> ir.Variable:
        raise NotImplementedError


class _Walked(_Kernel):
    """Joins the members into one expression, for the templates that eager calls use."""

    def __init__(self, group: Group) -> None:
        super().__init__(group)
        self._members = {read: member for read, member in reversed(group.members.items()) if read.scope is None}
        self._values: dict[Read, Value] = {}
        self._accesses: list[Access] = []  # for each input that follows the walk
        self._root = group.members[group.stored[0]]
        reductions = [member for member in self._members.values() if member.spans_row]
        is_alone = len(reductions) == len(group.stored) == 1 and reductions[0] is self._root
        self._is_reduction = group.is_plain_reduction or is_alone
        # The positions that an `argmax` reads come last, and are no part of the value.
        self._locating = self._root.operands[1:] if self._is_reduction else []

    def _planned(self) -> Callable[..., Iterable[Launch]]:
        group = self._group
        names = dict.fromkeys(str(member.formula.node.op) for member in reversed(group.members.values()))
        name = "_".join(["fused", *[name for name in names if name != "copy"][-3:]])
        written = list(map(group.written, group.stored))
        if self._is_reduction and len(written) == 1 and (sharing := self._sharing_loops(name, *written)):
            return sharing
        expression = self._expression()
        if self._is_reduction:
            return self._reduction(
                name, expression, common_axes(group.size, [*self._accesses, *written[1:], written[0]], [group.row])
            )
        axes, count = common_axes(group.size, [*self._accesses, *written], [group.row or 1]), len(self._passed)
        if group.row:
            launch = row_launch(group.device, name, expression, axes)
        else:
            launch = choose_launch(group.device, name, expression, axes.merged(), is_fused=True)
        return lambda *operands: [launch.on(*expression.arguments(operands[:count]), *flattened(operands[count:]))]

    def _sharing_loops(self, name: str, written: Access) -> Callable[..., Iterable[Launch]] | None:
        """Where a loop's value stays the same along a short kept axis, as a distance does along a force's 3 parts.

        A work-item's lanes then lie along that axis, and a term is one procedure of its coordinates. So the compiler
        sees all that the lanes have in common with each other and with the loop, and computes it once.
        """
        group = self._group
        loops = [read.access for read, member in self._members.items() if member.opens_scope and member.formula.row]
        if not loops or self._locating or group.device._capabilities.is_serial:
            return None
        shape, strides = common_axes(group.size, [*loops, written], [group.row, *group.needs.cuts])
        short = (axis for axis, size in enumerate(shape) if size <= _LONGEST_SHARED_AXIS and strides[-1][axis])
        shared = next((axis for axis in short if not all(row[axis] for row in strides[:-1])), None)
        if shared is None:
            return None
        code, coordinates = ElementCode(group, self), [self._build.input("position", INT64) for _ in shape]
        variables = [ir.Variable(x.name, code.signed) for x in coordinates]
        code.digits[None] = [Digit(ir.cast(code.unsigned, x), size) for x, size in zip(variables, shape, strict=True)]
        result, type = code.computed(group.stored[0]), self._root.formula.expression.result.type
        term = Procedure.of("loop", [*variables, *(x.parameter for x in code.used)], code.statements, result, type)
        expression = self._build.finish(self._build.apply(term, *coordinates, *code.used))
        axes = Axes(shape, (*map(tuple, np.eye(len(shape), dtype=int).tolist()), strides[-1]))
        return self._reduction(name, expression, axes, shared_axis=sum(map(bool, strides[-1][:shared])))

    def _reduction(
        self, name: str, expression: Expression, axes: Axes, shared_axis: int | None = None
    ) -> Callable[..., Iterable[Launch]]:
        op, result_strides = self._root.formula.node.op, axes.strides[-1]
        assert isinstance(op, Reduce)
        kept = axes.taken([axis for axis in range(axes.rank) if result_strides[axis]])
        reduced = Axes(axes.shape, axes.strides[:-1]).taken([a for a in range(axes.rank) if not result_strides[a]])
        is_wide = axes.is_wide if shared_axis is None else self._group.needs.is_wide  # that of its procedure
        spaces = Spaces(kept.merged(), reduced.merged(), is_wide, shared_axis)
        return ReducePlan(self._group.device, [], [], op, name, expression, spaces, is_fused=True).launches_on

    def _expression(self) -> Expression:
        for read in self._loads():
            self._values[read] = self._input(read)
        results = {}
        for read, member in self._members.items():
            results[read] = self._opened(read, member) if member.opens_scope else self._computed(member)
            if not member.formula.out.version.is_mutable:
                self._values[read] = results[read]
        for read in self._locating:
            self._input(read)
        return self._build.finish(*(results[read] for read in self._group.stored))

    def _loads(self) -> list[Read]:
        """The walk's inputs, the largest first: a reduction arranges its teams to suit that."""
        uses = Counter(x for member in self._members.values() for x in member.operands if isinstance(x, Read))
        loads = [x for x in uses if x.scope is None and x in self._group.needs.loads]
        loads = [x for x in loads if not (x in self._locating and uses[x] == 1)]
        loads += [_position_of(read) for read, member in self._members.items() if member.opens_scope]
        if self._is_reduction and not any(read.access.axes for read in loads):
            loads.append(Read(None, Access.in_order(self._group.size), INT64))
        return sorted(dict.fromkeys(loads), key=lambda x: (not x.access.axes, -x.access.distinct, x.version is None))

    def _input(self, read: Read) -> Value:
        if read.version and not read.access.axes:
            return self._pointer("element", read.version, read.dtype, read.access.offset)
        self._accesses.append(read.access)
        if read.version:
            return self._pointer("array", read.version, read.dtype, read.access.offset)
        position = self._build.input("position", INT64)
        if not read.access.offset:
            return position
        return self._build.apply(ADD.function([INT64] * 3), position, self.scalar(read.access.offset, CType(INT64)))

    def _computed(self, member: Member) -> Value:
        expression, operands, plan = member.formula.expression, member.operands, member.formula.node.plan
        if member is self._root and self._locating:
            expression, operands = expression._replace(inputs=expression.inputs[:1]), operands[:1]
        value = self._build.inline(expression, list(map(self._operand, operands, expression.inputs)))
        if member.spans_row and not self._is_reduction:
            return self._build.reduce_row(plan.combine, value, self.scalar(plan.identity, value.type))
        return value

    def _operand(self, x: Any, own: Value) -> Value:
        if isinstance(x, Table):
            return self._pointer("table", x.version, x.dtype, x.offset)
        return self._values[x] if isinstance(x, Read) else self.scalar(x, own.type)

    def _opened(self, read: Read, member: Member) -> Value:
        code, formula = ElementCode(self._group, self), member.formula
        type, old = CType(formula.out.layout.dtype), [self._values[member.operands[-1]]] if formula.old else []
        position, old_value = ir.Variable("position", code.signed), ir.Variable("old", type)
        digit = Digit(code.constant(code.unsigned, position + read.access.offset), formula.size)
        reach = _reach(read, formula)
        result = code.opened(read, [digit], old_value if old else None, len(reach) if reach else None)
        parameters = [position, *[old_value] * len(old), *(x.parameter for x in code.used)]
        procedure = Procedure.of("loop" if formula.row else "patch", parameters, code.statements, result, type)
        procedure = procedure._replace(reach=Reach(reach.start, reach.stop, bool(old)) if reach else None)
        return self._build.apply(procedure, self._values[_position_of(read)], *old, *code.used)


def _reach(read: Read, formula: Formula) -> range | None:
    """The positions that a patch may change, if they are a long stretch that most pieces lie outside of."""
    if formula.node.patch is None or formula.out.version.device._capabilities.is_serial:
        return None
    (_, start, count), *inner = formula.node.patch.box
    place = math.prod(size for size, _, _ in inner)
    reach = range(start * place - read.access.offset, (start + count) * place - read.access.offset)
    return reach if SMALL <= len(reach) < formula.size // 2 else None


def _position_of(read: Read) -> Read:
    return Read(None, read.access._replace(offset=0), INT64)


class _AroundAnchor(_Kernel):
    """The anchor's own kernels compute the members: those before it as they load, and the others as they store."""

    def __init__(self, group: Group) -> None:
        super().__init__(group)
        self._totals: dict[Version, tuple[ir.Variable, Callable[[Expression], GroupTotal]]] = {}

    def _planned(self) -> Callable[..., Iterable[Launch]]:
        group, anchor = self._group, self._group.anchor
        assert anchor is not None
        formula, sources, _ = group.members[anchor]
        op, views = formula.node.op, formula.node.views
        codes = [self._prologue(read) if read in group.members else None for read in sources]
        finishes = group.stored != [anchor]
        finishing = self._finishing(anchor) if finishes else ((), (), ())
        inputs, count = self._build.finish(), len(self._passed)
        self._passed += [view for view, code in zip(views, codes, strict=True) if code is None]
        prologues = tuple(code(inputs) if code else None for code in codes)
        outs = tuple(CType(read.dtype) for read in group.stored) if finishes else ()
        fused = Fused(inputs, outs, prologues, *finishing, tuple(made(inputs) for _, made in self._totals.values()))
        assert isinstance(op, Fusible)

        def launches_on(*operands: Any) -> Iterable[Launch]:
            rest = iter(operands[count:])
            arrays = [
                ArrayArgument(None, view.offset) if code else next(rest)
                for view, code in zip(views, codes, strict=True)
            ]
            arrays.append(ArrayArgument(None) if finishes else next(rest))
            around = Around(fused, inputs.arguments(operands[:count]), flattened(rest))
            return op.launches(group.device, [*(view.layout for view in views), formula.out.layout], arrays, around)

        return launches_on

    def _prologue(self, read: Read) -> Callable[[Expression], Procedure]:
        """Its procedure takes all of the kernel's inputs, which are known only later."""
        code = ElementCode(self._group, self)
        position = ir.Variable("position", code.unsigned)
        code.digits[read.scope] = [Digit(position, read.access.distinct)]
        result = code.value(read)
        return lambda inputs: Procedure.of(
            "prologue",
            self._parameters(position, inputs, len(self._totals)),
            code.statements,
            result,
            CType(read.dtype),
        )

    def _parameters(self, position: ir.Variable, inputs: Expression, totals: int) -> list[ir.Variable | ir.Array]:
        earlier = [variable for variable, _ in self._totals.values()][:totals]
        return [position, *(x.parameter for x in inputs.inputs), *earlier]

    def total(self, read: Read) -> ir.Variable:
        formula = self._group.members[read].formula
        if formula.out.version not in self._totals:
            code, plan, type = ElementCode(self._group, self), formula.node.plan, formula.expression.result.type
            position, identity = ir.Variable("position", code.unsigned), self.scalar(plan.identity, type)
            result, earlier = code.term(read, [Digit(position, formula.row)]), len(self._totals)
            variable = ir.Variable(f"total{earlier}", type)

            def made(inputs: Expression) -> GroupTotal:
                term = Procedure.of("term", self._parameters(position, inputs, earlier), code.statements, result, type)
                return GroupTotal(variable, ir.Variable(identity.name, type), plan.combine, formula.row, term)

            self._totals[formula.out.version] = variable, made
        return self._totals[formula.out.version][0]

    def _finishing(self, anchor: Read) -> tuple[tuple[ir.Statement, ...], tuple[ir.Term, ...], tuple[ir.Term, ...]]:
        """The `finishing`, `results` and `places` of a `Fused`."""
        group, code = self._group, ElementCode(self._group, self)
        position = ir.cast(code.unsigned, POSITION)
        digits = code.digits[None] = [
            Digit(position // stride % size if size * stride < group.size else position // stride, size)
            for size, stride in anchor.access.axes
        ]
        code.values[anchor] = code.rounded(TOTAL, CType(anchor.dtype))
        results = tuple(code.computed(read) if read in group.needs.loads else code.value(read) for read in group.stored)
        places = tuple(code.address(group.written(read)._replace(offset=0), digits) for read in group.stored)
        return tuple(code.statements), results, places
