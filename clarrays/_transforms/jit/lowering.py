"""Turns a group of operations into one expression, and that into a plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, ExpressionBuilder, Value
from clarrays._codegen.walk import Axes
from clarrays._core.dtypes import INT64
from clarrays._core.layout import contiguous
from clarrays._core.plan import Plan, Signature
from clarrays._primitives.map.launch import choose_launch
from clarrays._primitives.reduce.op import Reduce, ReducePlan, Spaces
from clarrays._primitives.reduce.rows import row_launch
from clarrays._runtime.launches import flattened
from clarrays._runtime.programs import first_working
from clarrays._transforms.jit.access import Access, common_axes
from clarrays._transforms.jit.formula import Formula, Read
from clarrays._transforms.jit.graph import Node, View, scalar_key
from clarrays._transforms.jit.group import Group


def lower(group: Group) -> Sequence[Node]:
    """One kernel or, where the driver refuses that, the group's operations one by one."""
    unfused = list(dict.fromkeys(formula.node for formula, _ in reversed(group.members.values())))
    return first_working([lambda: [_Kernel(group).node()]], lambda: unfused) if len(group.members) > 1 else unfused


class _Kernel:
    """Joins a group's operations into one expression."""

    def __init__(self, group: Group) -> None:
        self._group, self._members = group, list(group.members.items())[::-1]
        self._build = ExpressionBuilder()
        self._values: dict[Any, Value] = {}  # by `Read`, or by a scalar's key
        self._passed: list[Any] = []  # for each input but the positions
        self._accesses: list[Access] = []  # for each input but the scalars
        self._root, _ = group.stored[0]
        reductions = [formula for _, (formula, _) in self._members if formula.row]
        self._is_reduction = len(group.stored) == len(reductions) == 1 and reductions[0] is self._root
        # The positions that an `argmax` reads come last, and are no part of the value.
        self._locating = self._root.reads[1:] if self._is_reduction else []

    def node(self) -> Node:
        group, expression = self._group, self._expression()
        written = [formula.written.after(access) or formula.written for formula, access in group.stored]
        axes = common_axes(group.size, [*self._accesses, *written], [group.row or 1])
        inputs = [x.layout if isinstance(x, View) else type(x) for x in self._passed]
        plan = (self._reduction_plan if self._is_reduction else self._map_plan)(inputs, expression, axes)
        _ = plan.launches  # built now, while a refusal still leads to the unfused operations
        return Node(self._passed, None, plan, [formula.out for formula, _ in group.stored])

    @property
    def _name(self) -> str:
        names = dict.fromkeys(str(formula.node.op) for _, (formula, _) in self._members)
        return "_".join(["fused", *[name for name in names if name != "copy"][-3:]])

    def _expression(self) -> Expression:
        for read in self._loads():
            self._add_read(read)
        results = {}
        for (version, access), (formula, operands) in self._members:
            value = results[version, access] = self._computed(formula, operands)
            if not version.is_mutable:
                self._values[Read(version, access, formula.out.layout.dtype)] = value
        for read in self._locating:
            self._add_read(read)
        return self._build.finish(*(results[formula.out.version, access] for formula, access in self._group.stored))

    def _loads(self) -> list[Read]:
        """What the kernel reads from memory, the largest first: a reduction arranges its teams to suit that."""
        uses = Counter(x for _, (_, operands) in self._members for x in operands if isinstance(x, Read))
        loads = [x for x, count in uses.items() if x in self._group.reads and not (x in self._locating and count == 1)]
        if not loads and self._is_reduction:
            return [Read(None, Access.in_order(self._group.size), INT64)]
        return sorted(loads, key=lambda read: (read.version is None, -read.access.distinct))

    def _computed(self, formula: Formula, operands: Sequence[Any]) -> Value:
        expression, plan = formula.expression, formula.node.plan
        if formula is self._root and self._locating:
            expression, operands = expression._replace(inputs=expression.inputs[:1]), operands[:1]
        arguments = [
            self._values[x] if isinstance(x, Read) else self._scalar(x, value.type)
            for x, value in zip(operands, expression.inputs, strict=True)
        ]
        value = self._build.inline(expression, arguments)
        if formula.row and not self._is_reduction:
            return self._build.reduce_row(plan.combine, value, self._scalar(plan.identity, value.type))
        return value

    def _add_read(self, read: Read) -> None:
        self._values[read] = self._build.input("array" if read.version else "position", read.dtype)
        self._accesses.append(read.access)
        if read.version:
            self._passed.append(View(read.version, contiguous(read.dtype, ()), read.access.offset))

    def _scalar(self, x: Any, kind: CType) -> Value:
        key = scalar_key(x), kind
        if key not in self._values:
            self._values[key] = self._build.input("scalar", kind.dtype)
            self._passed.append(np.frombuffer(x, kind.dtype)[0] if type(x) is bytes else x)
        return self._values[key]

    def _reduction_plan(self, inputs: Sequence[Signature], expression: Expression, axes: Axes) -> Plan:
        node, result_strides = self._root.node, axes.strides[-1]
        assert isinstance(node.op, Reduce)
        kept = axes.taken([axis for axis in range(axes.rank) if result_strides[axis]])
        reduced = Axes(axes.shape, axes.strides[:-1]).taken([a for a in range(axes.rank) if not result_strides[a]])
        spaces = Spaces(kept.merged(), reduced.merged(), axes.is_wide)
        return ReducePlan(self._group.device, inputs, node.plan.results[0], node.op, self._name, expression, spaces)

    def _map_plan(self, inputs: Sequence[Signature], expression: Expression, axes: Axes) -> Plan:
        group, count = self._group, len(inputs)
        if group.row:
            launch = row_launch(group.device, self._name, expression, axes)
        else:
            launch = choose_launch(group.device, self._name, expression, axes.merged())
        return Plan(
            group.device,
            inputs,
            [formula.out.layout for formula, _ in group.stored],
            lambda *operands: [launch.on(*expression.arguments(operands[:count]), *flattened(operands[count:]))],
        )
