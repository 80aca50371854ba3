"""Writes C that computes single elements, for the parts of a kernel that do not follow its walk.

Those are the insides of loops and patches, and the code around a product. Their sizes and strides are constants in the
source, so the compiler turns each division into a multiplication.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import ROUNDINGS, Expression, Function, Procedure, Value
from clarrays._core.dtypes import DType
from clarrays._fusion.access import Access
from clarrays._fusion.formula import OLD, FactorScope, Read, Table
from clarrays._fusion.group import Group, Member
from clarrays._fusion.nodes import Version

_MOST_UNROLLED = 32


class Digit(NamedTuple):
    """A coordinate. A list of them, the slowest first, names one element of a scope."""

    code: str
    size: int


class Parameters(Protocol):
    def table(self, version: Version, dtype: DType, offset: int) -> tuple[Value, int]:
        """The kernel's pointer into a version, and how far `offset` lies from where it points."""

    def scalar(self, x: Any, type: CType) -> Value: ...


class ElementCode:
    def __init__(self, group: Group, parameters: Parameters) -> None:
        self._group, self._parameters = group, parameters
        self.statements: list[str] = []
        self.calls: dict[Function | Procedure, None] = {}
        self.used: dict[Value, None] = {}  # of the kernel's parameters
        self.known: dict[Read, str] = {}
        self.digits: dict[Read | FactorScope | None, Sequence[Digit]] = {}  # by scope
        self.signed, self.unsigned = ("long", "ulong") if group.needs.is_wide else ("int", "uint")
        self._indent, self._numbers = "", itertools.count()

    def value(self, read: Read) -> str:
        if read not in self.known:
            is_computed = read in self._group.members and read not in self._group.needs.loads
            self.known[read] = self.computed(read) if is_computed else self._loaded(read)
        return self.known[read]

    def computed(self, read: Read) -> str:
        """A member's value, even where the group also loads what that member overwrites."""
        member = self._group.members[read]
        if not member.opens_scope:
            return self._evaluated(member.formula.expression, member.operands)
        old = self.value(member.operands[-1]) if member.formula.old else None
        return self.opened(read, self._digits_of(read, member.formula.size), old)

    def opened(self, read: Read, digits: Sequence[Digit], old: str | None) -> str:
        """The value of a loop or a patch, at the element of its result that has these digits."""
        member = self._group.members[read]
        return self._loop(read, member, digits) if member.formula.row else self._patch(read, member, digits, old)

    def address(self, access: Access, digits: Sequence[Digit]) -> str:
        terms = [f"({self.signed}){digit.code} * {stride}" for digit, stride in _pieces(access, digits, self.unsigned)]
        return " + ".join([*terms, str(access.offset)])

    def call(self, function: Function | Procedure, *arguments: str) -> str:
        function = function._replace(width=1)
        self.calls[function] = None
        return f"{function.c_name}({', '.join(arguments)})"

    def declare(self, type: str, code: str, qualifier: str = "const ") -> str:
        name = f"v{next(self._numbers)}"
        self._add(f"{qualifier}{type} {name} = {code};")
        return name

    def _add(self, statement: str) -> None:
        self.statements.append(self._indent + statement)

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        self._add(f"{head} {{".lstrip())
        self._indent += "    "
        yield
        self._indent = self._indent[4:]
        self._add("}")

    def _use(self, value: Value) -> str:
        self.used[value] = None
        return value.name

    def _loaded(self, read: Read) -> str:
        digits, type = self.digits[read.scope], CType(read.dtype)
        if read.version is None:
            return self.declare(type.value, self.address(read.access, digits))
        table, offset = self._parameters.table(read.version, read.dtype, read.access.offset)
        return self.declare(
            type.value, type.load(self._use(table), self.address(read.access._replace(offset=offset), digits))
        )

    def _evaluated(self, expression: Expression, operands: Sequence[Any], old: str | None = None) -> str:
        names = {}
        for own, x in zip(expression.inputs, operands, strict=False):
            if isinstance(x, Table):
                table, offset = self._parameters.table(x.version, x.dtype, x.offset)
                names[own.name] = f"{self._use(table)} + {offset}"
            elif isinstance(x, Read):
                names[own.name] = self.value(x)
            else:
                names[own.name] = str(old) if x is OLD else self._use(self._parameters.scalar(x, own.type))
        for step in expression.steps:
            names[step.name] = self.declare(
                step.type.value, self.call(step.function, *(names[x.name] for x in step.arguments))
            )
        return self.rounded(names[expression.result.name], expression.result.type)

    def rounded(self, code: str, type: CType) -> str:
        return self.declare(type.value, self.call(ROUNDINGS[type.dtype], code)) if type.dtype in ROUNDINGS else code

    def _digits_of(self, read: Read, size: int) -> list[Digit]:
        """Where a read is in its version. Its scope's own digits serve if it only reorders them."""
        digits = self.digits[read.scope]
        pieces = sorted(_pieces(read.access, digits, self.unsigned), key=lambda piece: -piece[1])
        if Access.of([(digit.size, stride) for digit, stride in pieces], read.access.offset) == Access.in_order(size):
            return [digit for digit, _ in pieces]
        return [Digit(self.declare(self.unsigned, self.address(read.access, digits)), size)]

    def _loop(self, read: Read, member: Member, digits: Sequence[Digit]) -> str:
        formula, plan = member.formula, member.formula.node.plan
        type, locates, counter = formula.expression.result.type, len(member.operands) > 1, f"k{next(self._numbers)}"
        identity = self._parameters.scalar(plan.identity, type)
        total = self.declare(type.value, self._use(identity), "")
        place = self.declare(self.signed, "0", "") if locates else ""
        self.digits[read] = [*digits, Digit(counter, formula.row)]
        unrolled = formula.row if formula.row <= _MOST_UNROLLED else 8
        is_innermost = not any(other.scope == read and each.opens_scope for other, each in self._group.members.items())
        head = f"for ({self.unsigned} {counter} = 0; {counter} < {formula.row}; {counter}++)"
        with self._block(f'_Pragma("unroll {unrolled if is_innermost else 1}") {head}'):
            term = self._evaluated(formula.expression, member.operands)
            if locates:
                wins = self.declare("bool", self.call(plan.combine, term, total))
                self._add(f"{total} = {wins} ? {term} : {total};")
                self._add(f"{place} = {wins} ? {self.value(member.operands[1])} : {place};")
            else:
                self._add(f"{total} = {self.call(plan.combine, total, term)};")
        return place or total

    def _patch(self, read: Read, member: Member, digits: Sequence[Digit], old: str | None) -> str:
        formula, patch = member.formula, member.formula.node.patch
        assert patch is not None
        type, conditions, inside = formula.expression.result.type, [], []
        # A large box is computed everywhere, at some element inside it, so that no branch holds its loads back.
        is_large = 2 * formula.terms >= formula.size
        for axis, (size, start, count) in enumerate(patch.box):
            place = math.prod(later for later, _, _ in patch.box[axis + 1 :])
            coordinate = self.declare(self.unsigned, f"{_digit(digits, place, size, self.unsigned)} - {start}")
            if count < size:
                conditions.append(f"{coordinate} < {count}")
                if is_large:
                    coordinate = self.declare(self.unsigned, f"min({coordinate}, ({self.unsigned}){count - 1})")
            inside.append(Digit(coordinate, count))
        self.digits[read], condition = inside, " && ".join(conditions) or "true"
        result = self.declare(type.value, old or type.zero, "")
        with self._block("" if is_large else f"if ({condition})"):
            value = self._evaluated(formula.expression, member.operands, old or type.zero)
            self._add(f"{result} = {condition} ? {value} : {result};" if is_large else f"{result} = {value};")
        return result


def _places(digits: Sequence[Digit]) -> list[tuple[Digit, int]]:
    return [(digit, math.prod(later.size for later in digits[axis + 1 :])) for axis, digit in enumerate(digits)]


def _digit(digits: Sequence[Digit], place: int, size: int, type: str) -> str:
    """The element's number, divided by `place` and taken modulo `size`."""
    terms = [f"{digit.code} * {weight}" for digit, weight in _split(digits, place, size, type)]
    return f"({' + '.join(terms) or 0})"


def _split(digits: Sequence[Digit], place: int, size: int, type: str) -> list[tuple[Digit, int]]:
    """That value as a sum of digits times weights, in which only digits that are cut need a division."""
    end, parts = place * size, []
    for digit, own_place in _places(digits):
        own_end = own_place * digit.size
        low, high = max(place, own_place), min(end, own_end)
        if low >= high:
            continue
        if low % own_place or low % place or high % low or own_end % high or end % high:
            number = " + ".join(f"({type}){each.code} * {weight}" for each, weight in _places(digits))
            return [(Digit(f"(({number}) / {place} % {size})", size), 1)]
        code = (
            digit.code
            + (f" / {low // own_place}" if low > own_place else "")
            + (f" % {high // low}" if high < own_end else "")
        )
        parts.append((Digit(code if code == digit.code else f"({code})", high // low), low // place))
    return parts


def _pieces(access: Access, digits: Sequence[Digit], type: str) -> list[tuple[Digit, int]]:
    """The access, less its offset, as a sum of digits times strides."""
    axes = zip(access.axes[::-1], [1, *access.cuts], strict=False)
    return [
        (digit, weight * stride)
        for (size, stride), place in axes
        if stride
        for digit, weight in _split(digits, place, size, type)
    ]
