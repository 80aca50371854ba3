"""The code that `jit` fuses around a `Fusible` operation, such as a product. See `kernels/codegen/fused.mako`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, Function, Functions, Procedure
from clarrays._core.layout import Layout
from clarrays._core.op import Op
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch

POSITION, TOTAL = ir.operation("position"), ir.operation("total")  # their types are the template's


class GroupTotal(NamedTuple):
    """A reduction to one number that each group of the kernel computes for itself, such as a vector's norm."""

    variable: ir.Variable
    identity: ir.Variable
    combine: Function
    length: int
    term: Procedure  # of a position, the kernel's further parameters, and the totals before this one


class Fused(NamedTuple):
    """All of it takes the same further parameters of the kernel."""

    inputs: Expression  # only for those parameters
    outs: tuple[CType, ...]
    prologues: tuple[Procedure | None, ...]  # for each operand that is not in memory, its element at an offset
    # With `outs`, for the element at `POSITION` in the operation's result, whose value is `TOTAL`:
    finishing: tuple[ir.Statement, ...]
    results: tuple[ir.Term, ...]  # each out's value, after those statements
    places: tuple[ir.Term, ...]  # and where it goes
    totals: tuple[GroupTotal, ...] = ()  # which the prologues take too. Only `matmul/dots.mako` can compute them

    @property
    def calls(self) -> list[Function | Procedure]:
        of_totals = (function for total in self.totals for function in (total.term, total.combine))
        return [*ir.functions_in(self.finishing), *of_totals, *filter(None, self.prologues)]

    @property
    def c_arguments(self) -> str:
        return "".join(f", {value.name}" for value in self.inputs.inputs)

    def c_arguments_after(self, totals: int) -> str:
        """With the first `totals` of those."""
        return self.c_arguments + "".join(f", {total.variable.name}" for total in self.totals[:totals])

    @property
    def functions(self) -> Functions:
        return Functions.of(self.calls)

    @property
    def types(self) -> list[CType]:
        return [*self.inputs.types, *self.outs, *self.functions.types]


class Around(NamedTuple):
    """Any fused code, and the further arguments that a kernel then takes."""

    code: Fused | None = None
    inputs: Sequence[Any] = ()
    outs: Sequence[Any] = ()

    @property
    def zero_scalars(self) -> list[bytes]:
        """For a trial launch."""
        return self.code.inputs.zero_scalars if self.code else []


PLAIN = Around()


class Fusible(Op):
    """An operation with one result, whose own kernels can compute the maps after it."""

    def can_fuse(self, plan: Any) -> bool:
        return True

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> Iterable[Launch]:
        """`layouts` and `operands` are those of the inputs, and then of the result."""
        raise NotImplementedError
