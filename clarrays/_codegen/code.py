"""Builds the statements of `ir.py`, one after the other."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import ROUNDINGS, Expression, Function, Procedure


class Code:
    def __init__(self) -> None:
        self.statements: list[ir.Statement] = []  # of the innermost block that is open
        self._known: ChainMap[tuple[CType, ir.Term], ir.Variable] = ChainMap()
        self._numbers = itertools.count()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def add(self, statement: ir.Statement) -> None:
        self.statements.append(statement)

    def constant(self, type: CType, value: ir.Term) -> ir.Variable:
        """A name for the value that a term has at this point."""
        variable = ir.Variable(self.name("v"), type)
        self.add(ir.Declare(variable, value, is_constant=True))
        return variable

    def once(self, type: CType, value: ir.Term) -> ir.Variable:
        """As `constant`, for a term whose value cannot change within this block. An equal term gets the same name."""
        if (known := self._known.get((type, value))) is None:
            known = self._known[type, value] = self.constant(type, value)
        return known

    def variable(self, type: CType, first: ir.Term | None, prefix: str = "v") -> ir.Variable:
        variable = ir.Variable(self.name(prefix), type)
        self.add(ir.Declare(variable, first))
        return variable

    def call(self, function: Function | Procedure, *arguments: ir.Term) -> ir.Variable:
        return self.once(function.result, ir.Call(function._replace(width=1), arguments))

    def rounded(self, value: ir.Term, type: CType) -> ir.Term:
        """As it would be after a store and a load."""
        return self.call(ROUNDINGS[type.dtype], value) if type.dtype in ROUNDINGS else value

    def evaluate(self, expression: Expression, inputs: Sequence[ir.Term]) -> list[ir.Term]:
        values = {own.name: x for own, x in zip(expression.inputs, inputs, strict=False)}
        for step in expression.steps:
            values[step.name] = self.call(step.function, *(values[x.name] for x in step.arguments))
        return [self.rounded(values[x.name], x.type) for x in expression.results]

    @contextmanager
    def block(self) -> Iterator[list[ir.Statement]]:
        """Collects statements for a loop or a branch, which the caller then adds."""
        outer, self.statements, self._known = self.statements, [], self._known.new_child()
        yield self.statements
        self.statements, self._known = outer, self._known.parents

    @contextmanager
    def for_(self, type: CType, start: ir.Term, stop: ir.Term, step: int = 1, unroll: int = 0) -> Iterator[ir.Variable]:
        counter = ir.Variable(self.name("k"), type)
        with self.block() as body:
            yield counter
        self.add(ir.For(counter, start, stop, tuple(body), step, unroll))

    @contextmanager
    def if_(self, condition: ir.Term) -> Iterator[None]:
        if condition == 1:
            yield
            return
        with self.block() as body:
            yield
        self.add(ir.If(condition, tuple(body)))
