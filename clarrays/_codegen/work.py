"""Estimates for `Launch.work`. One that is too high only has a kernel timed before it needs to be."""

from __future__ import annotations

from functools import lru_cache

from clarrays._codegen import library
from clarrays._codegen.expression import Expression, Function, Procedure
from clarrays._core.dtypes import FLOAT64, DType, is_complex, is_integer, real_part
from clarrays._runtime.pacing import FLOAT64_SLOWDOWN, WORK_OF_A_BYTE

_CALL, _TURNS_OF_A_LOOP, _CHARACTERS_FOR_AN_OPERATION = 8, 128, 4


def arithmetic(dtype: DType) -> int:
    """Of one operation. Cards multiply integers more slowly than floats."""
    if is_integer(dtype):
        return max(dtype.itemsize, 4)
    return (4 if is_complex(dtype) else 1) * (FLOAT64_SLOWDOWN if real_part(dtype) == FLOAT64 else 1)


def traffic(dtype: DType) -> int:
    """Of reading or writing one element."""
    return WORK_OF_A_BYTE * dtype.itemsize


def of_element(expression: Expression) -> int:
    moved = sum(traffic(value.type.dtype) for value in [*expression.pointers, *expression.results])
    return moved + sum(of_call(step.function) for step in expression.steps)


@lru_cache(maxsize=1024)
def of_call(function: Function | Procedure) -> int:
    if isinstance(function, Procedure):
        return (_CALL + sum(map(of_call, function.calls))) * (_TURNS_OF_A_LOOP if function.kind == "loop" else 1)
    length = sum(map(len, library.helpers(function.body, function.generic, function.width)))
    return (_CALL + length // _CHARACTERS_FOR_AN_OPERATION) * arithmetic(function.generic.dtype)
