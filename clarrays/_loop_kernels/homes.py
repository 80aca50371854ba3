"""Reading and writing one element of a storage, wherever it lives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.code import Code


class Registers:
    """A write only gives an element another name. So views, copies and constant indices cost nothing."""

    def __init__(self, type: CType, size: int) -> None:
        self.type = type
        self.values: list[ir.Term] = [ir.zero(type)] * size

    def read(self, code: Code, address: ir.Term) -> ir.Term:
        if isinstance(address, int):
            return self.values[address]
        value = self.values[0]
        for place, other in enumerate(self.values[1:], 1):
            value = code.once(self.type, ir.select(_is(address, place), other, value))
        return value

    def write(self, code: Code, address: ir.Term, value: ir.Term, condition: ir.Term = 1) -> None:
        for place in [address] if isinstance(address, int) else range(len(self.values)):
            is_chosen = ir.all_of([condition, _is(address, place)])
            old = self.values[place]
            self.values[place] = value if is_chosen == 1 else code.once(self.type, ir.select(is_chosen, value, old))


def _is(address: ir.Term, place: int) -> ir.Term:
    return int(address == place) if isinstance(address, int) else ir.operation("({} == {})", address, place)


@dataclass(frozen=True)
class Memory:
    """An address in global memory counts all of a storage's elements, and any other only those of the lane."""

    array: ir.Array
    type: CType
    index: Callable[[ir.Term], ir.Term] = lambda address: address
    is_shared: bool = False  # by a team, whose members must wait for each other's reads and writes
    may_write: ir.Term = 1  # of the lanes that have the same values, only the first does

    def read(self, code: Code, address: ir.Term) -> ir.Term:
        return code.constant(self.type, ir.Load(self.array, self.index(address)))

    def write(self, code: Code, address: ir.Term, value: ir.Term, condition: ir.Term = 1) -> None:
        with code.if_(ir.all_of([condition, self.may_write])):
            code.add(ir.Assign(ir.Load(self.array, self.index(address)), value))


Place: TypeAlias = Registers | Memory
