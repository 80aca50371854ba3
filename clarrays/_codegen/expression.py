"""A typed scalar computation over a kernel's inputs, ready for `kernels/codegen/expression.mako` to write out."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeAlias

from clarrays._codegen import ir, library
from clarrays._codegen.c_types import CType
from clarrays._codegen.printer import c_block, c_parameter, c_term
from clarrays._core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    UINT64,
    DType,
    computed_as,
    is_complex,
    is_inexact,
    is_integer,
    real_part,
)
from clarrays._runtime.launches import ArrayArgument, ScalarOf


class Function(NamedTuple):
    """A C expression in its parameters, in which `T` is the type of the first."""

    name: str
    body: str
    arguments: tuple[CType, ...]
    result: CType
    width: int = 1  # above 1 it takes vectors, as PoCL vectorises no call of a built-in by itself
    typed_as: CType | None = None  # what `T` is instead
    parameters: Sequence[str] = "xyzw"

    @property
    def generic(self) -> CType:
        return self.typed_as or self.arguments[0]

    @property
    def c_name(self) -> str:
        suffixes = "_".join(dict.fromkeys(each.suffix for each in (*self.arguments, self.generic)))
        return f"{self.name}_{suffixes}" + (f"x{self.width}" if self.width > 1 else "")

    @property
    def c_result(self) -> str:
        return library.instantiate("T", self.result, self.width)

    @property
    def c_parameters(self) -> str:
        types = (library.instantiate("T", argument, self.width) for argument in self.arguments)
        return ", ".join(f"{type} {name}" for type, name in zip(types, self.parameters, strict=False))

    @property
    def c_body(self) -> str:
        return f"    return {library.instantiate(self.body, self.generic, self.width)};"


class Reach(NamedTuple):
    """Unless its first argument lies in this range, a procedure gives zero or, with `keeps_old`, its second."""

    start: int
    stop: int
    keeps_old: bool


class Procedure(NamedTuple):
    """A C function of several statements, which may read memory. A step calls it as it would a `Function`."""

    kind: str
    # It is kept as printed, since it is part of many keys, and text is far quicker to hash and to compare.
    c_name: str
    c_parameters: str
    c_body: str
    result: CType
    calls: tuple[Function | Procedure, ...]
    width: int = 1
    reach: Reach | None = None

    @staticmethod
    def of(
        kind: str, parameters: Iterable[ir.Variable | ir.Array], block: ir.Block, value: ir.Term, result: CType
    ) -> Procedure:
        """It runs `block`, and returns `value`."""
        body = [*block, ir.Return(value)]
        text = ", ".join(map(c_parameter, parameters)), c_block(body)
        digest = hashlib.sha256(repr((*text, result.suffix)).encode()).hexdigest()
        return Procedure(kind, f"{kind}_{digest[:8]}", *text, result, tuple(ir.functions_in(body)))

    @property
    def c_result(self) -> str:
        return self.result.value


@dataclass(frozen=True)
class Functions:
    """The functions of one program, each once."""

    each: tuple[Function | Procedure, ...] = ()  # a procedure comes after those that it calls

    @staticmethod
    def of(functions: Iterable[Function | Procedure]) -> Functions:
        found: dict[Function | Procedure, None] = {}
        for function in functions:
            if isinstance(function, Procedure):
                found |= dict.fromkeys(Functions.of(function.calls).each)
            found[function] = None
        return Functions(tuple(found))

    def __add__(self, function: Function) -> Functions:
        return Functions.of([*self.each, function])

    @property
    def helpers(self) -> list[str]:
        plain = (f for f in self.each if isinstance(f, Function))
        return list(dict.fromkeys(text for f in plain for text in library.helpers(f.body, f.generic, f.width)))

    @property
    def types(self) -> set[CType]:
        return {type for f in self.each for type in [f.result, *(f.arguments if isinstance(f, Function) else ())]}


# An "array" and a "position" follow the kernel's walk. A position is the offset itself, with no memory behind it.
# An "element" is one value in memory, and a "table" a pointer that a procedure reads as it likes.
InputKind: TypeAlias = Literal["array", "position", "scalar", "element", "table"]


class Value(NamedTuple):
    """An input or an intermediate result."""

    name: str
    type: CType
    kind: InputKind | Literal["step"]

    @property
    def has_lanes(self) -> bool:
        return self.kind in ("array", "position", "step")

    @property
    def lanes(self) -> ir.Array:
        return ir.Array(f"{self.name}_lanes", self.type, "private", ir.operation("LANES"))

    @property
    def parameter(self) -> ir.Variable | ir.Array:
        """A table or a scalar, as a kernel or a procedure takes it."""
        return ir.Array(self.name, self.type, "global") if self.kind == "table" else ir.Variable(self.name, self.type)

    def at(self, lane: ir.Term) -> ir.Target:
        if self.has_lanes:
            return ir.Load(self.lanes, lane)
        return ir.Variable(f"{self.name}_value" if self.kind == "element" else self.name, self.type)

    @property
    def at_lane(self) -> str:
        """For templates."""
        return c_term(self.at(ir.LANE))


class Step(NamedTuple):
    name: str
    type: CType
    function: Function | Procedure
    arguments: tuple[Value, ...]
    # It combines its first argument over a whole row, starting from its second.
    spans_row: bool = False

    @property
    def value(self) -> Value:
        return Value(self.name, self.type, "scalar" if self.spans_row else "step")

    @property
    def reads_memory(self) -> bool:
        return isinstance(self.function, Procedure)


class Expression(NamedTuple):
    inputs: tuple[Value, ...]
    steps: tuple[Step, ...]
    results: tuple[Value, ...]

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def phases(self) -> list[list[Step]]:
        """The steps in runs that one loop over the lanes can hold. Vectors, rows and procedures each need their own."""
        phases: list[list[Step]] = []
        for is_alone, steps in groupby(
            self.steps, lambda step: step.spans_row or step.reads_memory or step.function.width > 1
        ):
            run = list(steps)
            phases += [[step] for step in run] if is_alone else [run]
        return phases

    @property
    def arrays(self) -> list[Value]:
        return [value for value in self.inputs if value.kind == "array"]

    @property
    def strided(self) -> list[Value]:
        return [value for value in self.inputs if value.kind in ("array", "position")]

    @property
    def pointers(self) -> list[Value]:
        return [value for value in self.inputs if value.kind in ("array", "element", "table")]

    @property
    def has_loops(self) -> bool:
        return any(isinstance(step.function, Procedure) and step.function.kind == "loop" for step in self.steps)

    @property
    def reads_tables(self) -> bool:
        return any(step.reads_memory for step in self.steps)

    @property
    def functions(self) -> Functions:
        return Functions.of(step.function for step in self.steps)

    @property
    def types(self) -> set[CType]:
        return {value.type for value in self.inputs} | self.functions.types

    @property
    def zero_scalars(self) -> list[bytes]:
        """A value for each scalar input, for a trial launch."""
        return [value.type.pack(0) for value in self.inputs if value.kind == "scalar"]

    def arguments(self, operands: Sequence[Any]) -> list[Any]:
        """What the kernel's `parameters` take, from an `ArrayArgument`, a `ScalarOf` or packed bytes for each input."""
        arguments: list[Any] = []
        for value, x in zip((value for value in self.inputs if value.kind != "position"), operands, strict=True):
            if isinstance(x, ArrayArgument):
                arguments += x
            else:
                arguments.append(x if isinstance(x, bytes) else ScalarOf(x.operand, value.type.pack))
        return arguments


class ExpressionBuilder:
    def __init__(self) -> None:
        self._inputs: list[Value] = []
        self._steps: list[Step] = []

    def input(self, kind: InputKind, dtype: DType) -> Value:
        self._inputs.append(Value(f"in{len(self._inputs)}", CType(dtype), kind))
        return self._inputs[-1]

    def apply(self, function: Function | Procedure, *arguments: Value) -> Value:
        return self._step(function, *map(self._rounded, arguments))

    def _rounded(self, value: Value) -> Value:
        """A 16-bit float result is still a float. Storing it rounds it; any other use must round it first."""
        rounding = ROUNDINGS.get(value.type.dtype) if value.kind == "step" else None
        return self._step(rounding, value) if rounding else value

    def inline(self, expression: Expression, inputs: Sequence[Value]) -> Value:
        """Another expression's result, from these in place of its inputs."""
        values = {own.name: self._rounded(given) for own, given in zip(expression.inputs, inputs, strict=True)}
        for step in expression.steps:
            values[step.name] = self._step(step.function, *(values[argument.name] for argument in step.arguments))
        return values[expression.result.name]

    def reduce_row(self, combine: Function, term: Value, identity: Value) -> Value:
        self._steps.append(Step(f"t{len(self._steps)}", combine.result, combine, (term, identity), spans_row=True))
        return self._steps[-1].value

    def _step(self, function: Function | Procedure, *arguments: Value) -> Value:
        self._steps.append(Step(f"t{len(self._steps)}", function.result, function, arguments))
        return self._steps[-1].value

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.type.dtype == dtype else self.apply(conversion(value.type.dtype, dtype), value)

    def finish(self, *results: Value) -> Expression:
        return Expression(tuple(self._inputs), tuple(self._steps), results)


def reading(stored: DType, dtype: DType, positions: Literal["array", "position"] | None = None) -> Expression:
    """Reads an array as `dtype` (widened to float32 if that is a 16-bit float), and optionally positions beside it."""
    build = ExpressionBuilder()
    value = build.cast(build.cast(build.input("array", stored), dtype), computed_as(dtype))
    if positions:
        build.input(positions, INT64)
    return build.finish(value)


# For each 16-bit float, the function that rounds a float32 to one of its values.
ROUNDINGS = {
    FLOAT16: Function("rounded", "round_to_half(x)", (CType(FLOAT32),), CType(FLOAT16)),
    BFLOAT16: Function("rounded_to_bfloat16", "from_bfloat16(to_bfloat16(x))", (CType(FLOAT32),), CType(BFLOAT16)),
}


def conversion(source: DType, target: DType) -> Function:
    """NumPy's unsafe cast."""
    to = CType(target)
    real = "x.x" if is_complex(source) else "x"
    if target == BOOL:
        body = "x.x != 0 || x.y != 0" if is_complex(source) else "x != 0"
    elif is_complex(target):
        body = (
            f"convert_{to.value}(x)" if is_complex(source) else f"({to.value})(({CType(real_part(target)).value})x, 0)"
        )
    elif target == FLOAT16 and CType(source).is_double:
        body = f"round_to_half({real})"  # by way of float it would be rounded twice
    elif target == BFLOAT16 and CType(source).is_double:
        body = f"double_to_odd({real})"
    elif target == BFLOAT16 and is_integer(source) and source.itemsize > 2:
        body = "integer_to_odd(x)"
    elif is_inexact(source) and is_integer(target):
        # Through a signed type wide enough that negative values wrap, as they do in NumPy.
        signed = "int" if target.itemsize < 4 or to.value == "int" else "long"
        body = f"{real} < 0 ? (ulong)(long){real} : (ulong){real}" if target == UINT64 else f"({signed}){real}"
    elif (source, target) == (INT32, INT64):
        # Mesa 22 gets `(long)x < 0` wrong. Other compilers turn this back into that cast.
        body = "(long)((uint)x ^ 0x80000000u) - 0x80000000L"
    else:
        body = real
    return Function(f"{to.suffix}_from", body, (CType(source),), to)
