"""Turns a group of operations into one expression, and that into a plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, ExpressionBuilder, Value
from clarrays._core.array import array_arguments
from clarrays._core.dtypes import INT64
from clarrays._core.layout import contiguous
from clarrays._core.traced_number import TracedNumber
from clarrays._primitives.map.launch import Launch, choose_launch
from clarrays._primitives.reduce.op import Reduce, ReducePlan, Spaces
from clarrays._primitives.reduce.rows import row_launch
from clarrays._runtime.programs import first_working
from clarrays._transforms.jit.access import Access, common_axes
from clarrays._transforms.jit.formula import Read
from clarrays._transforms.jit.graph import Node, View, scalar_key
from clarrays._transforms.jit.group import Group


class Fused(NamedTuple):
    """A kernel with several results. Its plan takes them after its inputs."""

    plan: Any
    inputs: list[Any]
    outs: list[View]


class _FusedPlan(NamedTuple):
    expression: Expression
    launch: Launch

    def run(self, inputs: Sequence[Any], out: None) -> None:
        kernel, items, group, structs = self.launch
        count = len(inputs) - len(self.expression.results)
        kernel.launch(
            items, group, [*self.expression.arguments(inputs[:count]), *array_arguments(*inputs[count:]), *structs]
        )


class _Inputs:
    """Each distinct input of an expression, with what is passed for it."""

    def __init__(self) -> None:
        self.build = ExpressionBuilder()
        self.passed: list[Any] = []
        self.accesses: list[Access] = []
        self.values: dict[Any, Value] = {}

    def add_read(self, read: Read) -> None:
        self.values[read] = self.build.input("array" if read.buffer else "position", read.dtype)
        self.accesses.append(read.access)
        if read.buffer:
            self.passed.append(View(read.buffer, contiguous(read.dtype, ()), read.access.offset))

    def scalar(self, x: Any, kind: CType) -> Value:
        key = scalar_key(x), kind
        if key not in self.values:
            self.values[key] = self.build.input("scalar", kind.dtype)
            self.passed.append(x if type(x) in (TracedNumber, bytes) else kind.pack(x))
        return self.values[key]


def lower(group: Group) -> Sequence[Node | Fused]:
    """One kernel or, where the driver refuses that, the group's operations one by one."""
    unfused: Sequence[Node | Fused] = list(
        dict.fromkeys(formula.node for formula, _ in reversed(group.members.values()))
    )
    return first_working([lambda: [_fused(group)]], lambda: unfused) if len(group.members) > 1 else unfused


def _fused(group: Group) -> Node | Fused:
    members = list(group.members.items())[::-1]
    root, _ = group.stored[0]
    reductions = [formula for _, (formula, _) in members if formula.row]
    is_reduction = len(group.stored) == len(reductions) == 1 and reductions[0] is root
    locating = root.reads[1:] if is_reduction else []  # positions, which come last and are no part of the value

    inputs = _Inputs()
    reads = dict.fromkeys(x for _, (_, operands) in members for x in operands if isinstance(x, Read))
    loaded = [
        read for read in reads if read in group.reads and not (read in locating and _is_only_located(read, group))
    ]
    # A reduction arranges its teams to suit the first.
    loaded.sort(key=lambda read: (read.buffer is None, -read.access.distinct))
    for read in loaded or ([Read(None, Access.in_order(group.size), INT64)] if is_reduction else []):
        inputs.add_read(read)

    results = {}
    for (buffer, access), (formula, operands) in members:
        expression, plan = formula.expression, formula.node.plan
        if formula is root and locating:
            expression, operands = expression._replace(inputs=expression.inputs[:1]), operands[:1]
        arguments = [
            inputs.values[x] if isinstance(x, Read) else inputs.scalar(x, value.type)
            for x, value in zip(operands, expression.inputs, strict=True)
        ]
        value = inputs.build.inline(expression, arguments)
        if formula.row and not is_reduction:
            value = inputs.build.reduce_row(plan.combine, value, inputs.scalar(plan.identity, value.type))
        results[buffer, access] = value
        if not buffer.is_mutable:
            inputs.values[Read(buffer, access, formula.out.layout.dtype)] = value
    for read in locating:
        inputs.add_read(read)
    expression = inputs.build.finish(*(results[formula.out.buffer, access] for formula, access in group.stored))

    names = [str(formula.node.op) for _, (formula, _) in members]
    name = "_".join(["fused", *list(dict.fromkeys(name for name in names if name != "copy"))[-3:]])
    written = [formula.written.after(access) or formula.written for formula, access in group.stored]
    axes = common_axes(group.size, [*inputs.accesses, *written], [group.row or 1])
    if is_reduction:
        assert isinstance(root.node.op, Reduce)
        is_kept = [bool(stride) for stride in axes.strides[-1]]
        kept = axes.taken([axis for axis in range(axes.rank) if is_kept[axis]]).merged()
        reduced = axes._replace(strides=axes.strides[:-1]).taken(
            [axis for axis in range(axes.rank) if not is_kept[axis]]
        )
        spaces = Spaces(kept, reduced.merged(), axes.is_wide)
        plan = ReducePlan(group.device, root.node.op, name, expression, spaces, root.node.plan.result)
        plan.try_out()
        return Node(inputs.passed, root.node.op, plan, root.out)
    launch = (
        row_launch(group.device, name, expression, axes)
        if group.row
        else choose_launch(group.device, name, expression, axes.merged())
    )
    return Fused(_FusedPlan(expression, launch), inputs.passed, [formula.out for formula, _ in group.stored])


def _is_only_located(read: Read, group: Group) -> bool:
    return sum(isinstance(x, Read) and x == read for _, operands in group.members.values() for x in operands) == 1
