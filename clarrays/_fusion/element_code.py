"""Builds the statements that compute single elements, for the parts of a kernel that do not follow its walk.

Those are the insides of loops and patches, and the code around an anchor. Their sizes and strides are constants in the
source, so the compiler turns each division into a multiplication.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from clarrays._codegen import combining, ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.code import Code
from clarrays._codegen.expression import Value
from clarrays._core.dtypes import DType
from clarrays._fusion.access import Access
from clarrays._fusion.formula import OLD, PrologueScope, Read, Table
from clarrays._fusion.group import Group, Member
from clarrays._fusion.nodes import Version

_MOST_UNROLLED = 32


class Digit(NamedTuple):
    """A coordinate. A list of them, the slowest first, names one element of a scope."""

    value: ir.Term
    size: int


class Parameters(Protocol):
    def table(self, version: Version, dtype: DType, offset: int) -> tuple[Value, int]:
        """The kernel's pointer into a version, and how far `offset` lies from where it points."""

    def scalar(self, x: Any, type: CType) -> Value: ...

    def total(self, read: Read) -> ir.Variable:
        """A reduction that an anchor's kernel has computed beforehand."""


class ElementCode(Code):
    def __init__(self, group: Group, parameters: Parameters) -> None:
        super().__init__()
        self._group, self._parameters = group, parameters
        self.used: dict[Value, None] = {}  # of the kernel's parameters
        self.values: dict[Read, ir.Term] = {}
        self.digits: dict[Read | PrologueScope | None, Sequence[Digit]] = {}  # by scope
        self.signed, self.unsigned = ir.signed(group.needs.is_wide), ir.unsigned(group.needs.is_wide)

    def value(self, read: Read) -> ir.Term:
        if read not in self.values:
            is_computed = read in self._group.members and read not in self._group.needs.loads
            self.values[read] = self.computed(read) if is_computed else self._loaded(read)
        return self.values[read]

    def computed(self, read: Read) -> ir.Term:
        """A member's value, even where the group also loads what that member overwrites."""
        member = self._group.members[read]
        if not member.opens_scope:
            return self._evaluated(member)
        old = self.value(member.operands[-1]) if member.formula.old else None
        return self.opened(read, self._digits_of(read, member.formula.size), old)

    def opened(self, read: Read, digits: Sequence[Digit], old: ir.Term | None, reach: int | None = None) -> ir.Term:
        """The value of a loop or a patch, at the element of its result that has these digits.

        A patch may be asked for only `reach` elements around its box.
        """
        member = self._group.members[read]
        if member.formula.row and self._group.anchor:
            return self.rounded(self._parameters.total(read), CType(read.dtype))
        if member.formula.row:
            return self._loop(read, member, digits)
        return self._patch(read, member, digits, old, reach or member.formula.size)

    def term(self, read: Read, digits: Sequence[Digit]) -> ir.Term:
        """Of a reduction."""
        self.digits[read] = digits
        return self._evaluated(self._group.members[read])

    def address(self, access: Access, digits: Sequence[Digit]) -> ir.Term:
        pieces = _pieces(access, digits, self.unsigned)
        return sum(ir.cast(self.signed, digit.value) * stride for digit, stride in pieces) + access.offset

    def _use(self, value: Value) -> ir.Variable | ir.Array:
        self.used[value] = None
        return value.parameter

    def _loaded(self, read: Read) -> ir.Term:
        digits, type = self.digits[read.scope], CType(read.dtype)
        if read.version is None:
            return self.constant(type, self.address(read.access, digits))
        table, offset = self._parameters.table(read.version, read.dtype, read.access.offset)
        array = self._use(table)
        assert isinstance(array, ir.Array)
        return self.constant(type, ir.Load(array, self.address(read.access._replace(offset=offset), digits)))

    def _evaluated(self, member: Member, old: ir.Term = 0) -> ir.Term:
        expression = member.formula.expression
        pairs = zip(member.operands, expression.inputs, strict=False)
        (result,) = self.evaluate(expression, [old if x is OLD else self._operand(x, own.type) for x, own in pairs])
        return result

    def _operand(self, x: Any, type: CType) -> ir.Term:
        if isinstance(x, Table):
            table, offset = self._parameters.table(x.version, x.dtype, x.offset)
            return self._use(table) + offset
        return self.value(x) if isinstance(x, Read) else self._use(self._parameters.scalar(x, type))

    def _digits_of(self, read: Read, size: int) -> list[Digit]:
        """Where a read is in its version. Its scope's own digits serve if it only reorders them."""
        digits = self.digits[read.scope]
        pieces = sorted(_pieces(read.access, digits, self.unsigned), key=lambda piece: -piece[1])
        if Access.of([(digit.size, stride) for digit, stride in pieces], read.access.offset) == Access.in_order(size):
            return [digit for digit, _ in pieces]
        return [Digit(self.constant(self.unsigned, self.address(read.access, digits)), size)]

    def _loop(self, read: Read, member: Member, digits: Sequence[Digit]) -> ir.Term:
        formula, plan, type = member.formula, member.formula.node.plan, member.formula.expression.result.type
        total = self.variable(type, self._operand(plan.identity, type))
        place = self.variable(self.signed, 0) if len(member.operands) > 1 else None  # of an `argmax`
        unrolled = formula.row if formula.row <= _MOST_UNROLLED else 8
        is_innermost = not any(other.scope == read and each.opens_scope for other, each in self._group.members.items())
        with self.for_(self.unsigned, 0, formula.row, unroll=unrolled if is_innermost else 1) as counter:
            term = self.term(read, [*digits, Digit(counter, formula.row)])
            if place:
                combining.keep_winner(self, plan.combine, (total, place), (term, self.value(member.operands[1])))
            else:
                self.add(combining.accumulation(plan.combine, total, term))
        return place or total

    def _patch(self, read: Read, member: Member, digits: Sequence[Digit], old: ir.Term | None, reach: int) -> ir.Term:
        formula, patch = member.formula, member.formula.node.patch
        assert patch is not None
        type, conditions, inside = formula.expression.result.type, [], []
        # A large box is computed everywhere, at some element inside it, so that no branch holds its loads back.
        is_large = 2 * formula.terms >= reach
        for axis, (size, start, count) in enumerate(patch.box):
            place = math.prod(later for later, _, _ in patch.box[axis + 1 :])
            coordinate = self.constant(self.unsigned, _digit(digits, place, size, self.unsigned) - start)
            if count < size:
                conditions.append(ir.operation("{} < {}", coordinate, count))
                if is_large:
                    last = ir.cast(self.unsigned, count - 1)
                    coordinate = self.constant(self.unsigned, ir.operation("min({}, {})", coordinate, last))
            inside.append(Digit(coordinate, count))
        self.digits[read], old = inside, old or ir.zero(type)
        is_inside = ir.operation(" && ".join(["{}"] * len(conditions)), *conditions) if conditions else 1
        if is_large:
            return self.constant(type, ir.select(is_inside, self._evaluated(member, old), old))
        result = self.variable(type, old)
        with self.if_(is_inside):
            self.add(ir.Assign(result, self._evaluated(member, old)))
        return result


def _places(digits: Sequence[Digit]) -> list[tuple[Digit, int]]:
    return [(digit, math.prod(later.size for later in digits[axis + 1 :])) for axis, digit in enumerate(digits)]


def _digit(digits: Sequence[Digit], place: int, size: int, type: CType) -> ir.Term:
    """The element's number, divided by `place` and taken modulo `size`."""
    return sum(digit.value * weight for digit, weight in _split(digits, place, size, type))


def _split(digits: Sequence[Digit], place: int, size: int, type: CType) -> list[tuple[Digit, int]]:
    """That value as a sum of digits times weights, in which only digits that are cut need a division."""
    end, parts = place * size, []
    for digit, own_place in _places(digits):
        own_end = own_place * digit.size
        low, high = max(place, own_place), min(end, own_end)
        if low >= high:
            continue
        if low % own_place or low % place or high % low or own_end % high or end % high:
            number = sum(ir.cast(type, each.value) * weight for each, weight in _places(digits))
            return [(Digit(number // place % size, size), 1)]
        value = digit.value // (low // own_place)
        parts.append((Digit(value % (high // low) if high < own_end else value, high // low), low // place))
    return parts


def _pieces(access: Access, digits: Sequence[Digit], type: CType) -> list[tuple[Digit, int]]:
    """The access, less its offset, as a sum of digits times strides."""
    axes = zip(access.axes[::-1], [1, *access.cuts], strict=False)
    return [
        (digit, weight * stride)
        for (size, stride), place in axes
        if stride
        for digit, weight in _split(digits, place, size, type)
    ]
