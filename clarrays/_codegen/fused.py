"""The code that `jit` fuses around a product or a transform. `kernels/codegen/fused.mako` writes it out."""

from __future__ import annotations

from typing import NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, Function, Functions, Procedure


class Fused(NamedTuple):
    """All of it takes the same further parameters of the kernel."""

    inputs: Expression  # only for those parameters
    outs: tuple[CType, ...]
    factors: tuple[Procedure | None, ...]  # each gives a factor's element from its offset
    # With `outs`: from an element's offset in the result and its `total`, the statements that set `results`.
    finishing: tuple[str, ...]
    places: tuple[str, ...]  # and for each out, where its result goes
    calls: tuple[Function | Procedure, ...]

    @property
    def c_arguments(self) -> str:
        return "".join(f", {value.name}" for value in self.inputs.inputs)

    @property
    def functions(self) -> Functions:
        return Functions.of(self.calls)

    @property
    def types(self) -> list[CType]:
        return [*self.inputs.types, *self.outs, *self.functions.types]
