"""Symbolic sizes, which turn one run of a planner into a short function that serves other sizes too.

The planner is given a `Size` in place of each integer. Arithmetic on one notes a line of Python. A comparison is
answered from the present values, and notes a guard: other sizes take the same path only if they give the same answer.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clarrays._runtime.generated import defined


class NotConstant(Exception):
    """A `Size` was used where only a real number will do."""


class _Line(NamedTuple):
    text: str
    reads: tuple[Size, ...]
    result: Size | None = None  # a guard has none


class Recording:
    """The lines that one run has noted. They hold only numbers, and names that are made here."""

    def __init__(self) -> None:
        self._lines: dict[str, _Line] = {}  # by their expression, so that none is computed twice
        self._constants: dict[str, Any] = {}
        self._inputs: dict[int, Size] = {}

    def read(self, expression: str, value: int) -> Any:
        """What stands for an input. Zeros and ones must stay what they are, and equal inputs must stay equal."""
        if abs(value) > 1 and value not in self._inputs:
            return self._inputs.setdefault(value, self.note(value, expression))
        self.require(f"{expression} == {{}}", same := self._inputs.get(value, value))
        return same

    def note(self, value: Any, expression: str, *operands: Any) -> Size:
        text, reads = self._filled(expression, operands)
        if text not in self._lines:
            result = Size(self, f"v{len(self._lines)}", value)
            self._lines[text] = _Line(f"{result.name} = {text}", reads, result)
        return self._lines[text].result  # type: ignore[return-value]

    def require(self, condition: str, *operands: Any) -> None:
        text, reads = self._filled(condition, operands)
        self._lines[text] = _Line(f"if not ({text}): return None", reads)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Size:
        """Note a call whose result depends on its arguments alone. They may be tuples that hold sizes."""
        value = function(*map(value_of, arguments))
        return self.note(value, "{}" + f"({', '.join(['{}'] * len(arguments))})", function, *arguments)

    def _filled(self, expression: str, operands: Sequence[Any]) -> tuple[str, tuple[Size, ...]]:
        reads: list[Size] = []

        def spelt(x: Any) -> str:
            if type(x) is Size:
                reads.append(x)
                return x.name
            if type(x) is tuple:
                return f"({''.join(f'{spelt(item)}, ' for item in x)})"
            if type(x) in (int, bool):
                return f"({x})"
            self._constants[name := f"constant{id(x)}"] = x
            return name

        return expression.format(*map(spelt, operands)), tuple(reads)

    def function(self, parameters: Sequence[str], result: Any) -> Callable[..., Any]:
        """It computes `result`, or gives None if a guard fails."""
        returned, reads = self._filled("return {}", [result])
        lines, needed = [returned], {x.name for x in reads}
        for line in reversed(self._lines.values()):
            if line.result is None or line.result.name in needed:
                lines.append(line.text)
                needed.update(x.name for x in line.reads)
        text = "\n    ".join([f"def for_sizes({', '.join(parameters)}):", *reversed(lines)])
        return defined("for_sizes", text, self._constants)


def value_of(x: Any) -> Any:
    return x.value if type(x) is Size else tuple(map(value_of, x)) if type(x) is tuple else x


def _arithmetic(sign: str, function: Callable[[Any, Any], Any], neutral: int | None = None) -> tuple[Any, Any]:
    """The methods for `size <sign> other` and for `other <sign> size`."""

    def apply(recording: Recording, left: Any, right: Any) -> Any:
        if not {type(left), type(right)} <= {Size, int, bool}:
            raise NotConstant
        constant = right if type(left) is Size else left
        if type(constant) is not Size:
            if constant == neutral and (constant is right or sign in "+*"):
                return left if constant is right else right
            if constant == 0 and sign == "*":
                return 0
        return recording.note(function(value_of(left), value_of(right)), f"{{}} {sign} {{}}", left, right)

    return lambda self, x: apply(self.recording, self, x), lambda self, x: apply(self.recording, x, self)


def _comparison(sign: str, function: Callable[[Any, Any], bool], opposite: str) -> Any:
    def compare(self: Size, other: Any) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        answer = function(self.value, value_of(other))
        if other is not self:
            self.recording.require(f"{{}} {sign if answer else opposite} {{}}", self, other)
        return answer

    return compare


class Size:
    """An integer of a `Recording`, or what a noted call has made of some."""

    __slots__ = ("name", "recording", "value")

    def __init__(self, recording: Recording, name: str, value: Any) -> None:
        self.recording, self.name, self.value = recording, name, value

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, 1)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift, 0)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift, 0)
    __and__, __rand__ = _arithmetic("&", operator.and_)
    __lt__, __ge__ = _comparison("<", operator.lt, ">="), _comparison(">=", operator.ge, "<")
    __gt__, __le__ = _comparison(">", operator.gt, "<="), _comparison("<=", operator.le, ">")
    __eq__, __ne__ = _comparison("==", operator.eq, "!="), _comparison("!=", operator.ne, "==")
    # So a cache never takes it for its value. A planner must not tell sizes apart by a set or a dict.
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Size:
        return self.recording.note(-self.value, "-{}", self)

    def __abs__(self) -> Size:
        return self if self >= 0 else -self

    def bit_length(self) -> Size:
        return self.recording.note(self.value.bit_length(), "{}.bit_length()", self)

    def _refuse(self, *_: Any) -> Any:
        raise NotConstant

    __index__ = __float__ = __repr__ = __format__ = __len__ = __truediv__ = __rtruediv__ = _refuse


def lifted(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that needs real numbers. If its arguments or their items hold a `Size`, the call is noted."""
    for argument in arguments:
        for x in argument if type(argument) is tuple else (argument,):
            if type(x) is Size:
                return x.recording.call(function, *arguments)
    return function(*arguments)
