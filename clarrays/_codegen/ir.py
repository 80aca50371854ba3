"""The one language of generated kernels: typed variables, a few terms and a few statements.

`code.py` builds it, and `printer.py` turns it into OpenCL C.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from clarrays._codegen.c_types import CType
from clarrays._core.dtypes import INT32, INT64, UINT32, UINT64

if TYPE_CHECKING:
    from clarrays._codegen.expression import Function, Procedure


class Symbol:
    """A value that only the kernel knows. Its operators are for indices, and leave out what changes nothing."""

    @property
    def parts(self) -> Sequence[Term]:
        return ()

    def __add__(self, other: Term) -> Term:
        return self if other == 0 else Operation("({} + {})", (self, other))

    def __mul__(self, other: Term) -> Term:
        return 0 if other == 0 else self if other == 1 else Operation("({} * {})", (self, other))

    def __sub__(self, other: Term) -> Term:
        return self if other == 0 else Operation("({} - {})", (self, other))

    def __rsub__(self, other: Term) -> Term:
        return Operation("({} - {})", (other, self))

    def __floordiv__(self, other: int) -> Term:
        """Of a value that is not negative, as is `%`."""
        return self if other == 1 else Operation("({} / {})", (self, other))

    def __mod__(self, other: int) -> Term:
        return 0 if other == 1 else Operation("({} % {})", (self, other))

    __radd__, __rmul__ = __add__, __mul__


Term: TypeAlias = int | Symbol


@dataclass(frozen=True)
class Variable(Symbol):
    name: str
    type: CType


@dataclass(frozen=True)
class Array(Symbol):
    """A pointer. In global memory its elements have their stored type, and elsewhere the one that arithmetic uses."""

    name: str
    type: CType
    space: Literal["global", "local", "private"]
    size: Term = 0  # of one that the kernel declares


@dataclass(frozen=True)
class Operation(Symbol):
    """An operator, a built-in function or a literal: C with a `{}` for each operand."""

    pattern: str
    operands: tuple[Term, ...] = ()

    @property
    def parts(self) -> Sequence[Term]:
        return self.operands


@dataclass(frozen=True)
class Call(Symbol):
    function: Function | Procedure
    arguments: tuple[Term, ...]

    @property
    def parts(self) -> Sequence[Term]:
        return self.arguments


@dataclass(frozen=True)
class Load(Symbol):
    array: Array
    index: Term

    @property
    def parts(self) -> Sequence[Term]:
        return self.array, self.index

    @property
    def type(self) -> CType:
        return self.array.type


Target: TypeAlias = Variable | Load

LANE = Variable("lane", CType(INT32))  # the counter of a `ForLanes`


def signed(wide: bool) -> CType:
    """The type of offsets, with 64 bits or 32."""
    return CType(INT64 if wide else INT32)


def unsigned(wide: bool) -> CType:
    return CType(UINT64 if wide else UINT32)


def operation(pattern: str, *operands: Term) -> Operation:
    return Operation(pattern, operands)


def zero(type: CType) -> Operation:
    return Operation(type.zero)


def cast(type: CType, value: Term) -> Operation:
    return operation(f"(({type.value}){{}})", value)


def select(condition: Term, if_true: Term, if_false: Term) -> Term:
    if isinstance(condition, int) or if_true == if_false:
        return if_true if condition else if_false
    return operation("({} ? {} : {})", condition, if_true, if_false)


def all_of(conditions: Iterable[Term]) -> Term:
    """Each is 0 or 1."""
    left = tuple(x for x in conditions if x != 1)
    if 0 in left or len(left) < 2:
        return 0 if 0 in left else next(iter(left), 1)
    return Operation(f"({' & '.join(['{}'] * len(left))})", left)


class Declare(NamedTuple):
    """Of an array, or of a variable with its first value."""

    target: Variable | Array
    value: Term | None = None
    is_constant: bool = False


class Assign(NamedTuple):
    target: Target
    value: Term


class Do(NamedTuple):
    """For a built-in function with an effect."""

    value: Term


class For(NamedTuple):
    counter: Variable
    start: Term
    stop: Term
    body: Block
    step: int = 1
    unroll: int = 0  # how many turns the compiler is to write out. With 0 it decides


class ForLanes(NamedTuple):
    """A loop over the lanes of a piece. `codegen/walk.mako` defines each kind as a macro, to suit the device."""

    macro: str
    body: Block


class While(NamedTuple):
    condition: Term
    body: Block


class If(NamedTuple):
    condition: Term
    body: Block
    otherwise: Block = ()


class Barrier(NamedTuple):
    """The group's work-items wait for each other, and then see each other's writes to local memory."""

    includes_global: bool = False


class Return(NamedTuple):
    value: Term


Statement: TypeAlias = Declare | Assign | Do | For | ForLanes | While | If | Barrier | Return
Block: TypeAlias = Sequence[Statement]


def blocks_of(statement: Statement) -> Sequence[Block]:
    if isinstance(statement, If):
        return statement.body, statement.otherwise
    return (statement.body,) if isinstance(statement, For | ForLanes | While) else ()


def statements_in(block: Block) -> Iterator[Statement]:
    """With those of the blocks inside it."""
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from statements_in(inner)


def symbols_of(statement: Statement) -> list[Symbol]:
    """All that it mentions, apart from its blocks."""
    found = [x for x in statement if isinstance(x, Symbol)]
    for symbol in found:  # the list grows
        found += (x for x in symbol.parts if isinstance(x, Symbol))
    return found


def functions_in(block: Block) -> list[Function | Procedure]:
    symbols = (x for statement in statements_in(block) for x in symbols_of(statement))
    return list(dict.fromkeys(x.function for x in symbols if isinstance(x, Call)))
