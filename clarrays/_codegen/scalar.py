"""The one definition of a scalar operation: its dtypes, its C and its derivatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Function
from clarrays._core.dtypes import BFLOAT16, FLOAT16, FLOAT64, DType, kind_of

# A dtype, or `int`, `float` or `complex` for a Python scalar, which adapts to the arrays beside it.
Operand: TypeAlias = DType | type

# From the inputs, the dtype of `out=`, `dtype=` and `casting=`: what each input is cast to, then the result.
DTypeRule: TypeAlias = Callable[[Sequence[Operand], DType | None, DType | None, Any], Sequence[DType]]

# Array code for one input's gradient. Its parameters name what it needs, and so what is kept for it:
# `g` (the result's gradient), the inputs `x`, `y` and `z`, and the result `out`.
Gradient: TypeAlias = Callable[..., Any]


def flat() -> None:
    """The gradient of an input that the result is piecewise constant in."""


@dataclass(frozen=True, eq=False)
class ScalarOp:
    name: str
    dtypes: DTypeRule
    # C in `x`, `y` and `z`, by the kinds it serves: NumPy's "b", "i", "u", "f" and "c", with "e", "E" and "d"
    # where float16, bfloat16 and float64 differ from "f", and "m" for a signed integer beside an unsigned one.
    code: Mapping[str, str]
    # One for each input; an input without one cannot be differentiated.
    gradients: Sequence[Gradient | None] = ()
    # The "f" code also compiles for vectors.
    vectorises: bool = False
    is_typed_by_result: bool = False
    # Given a complex tangent as `g`, its gradient rules return the result's tangent. That holds if it is analytic.
    rules_run_forwards: bool = True
    # Rules for forward mode, if it needs its own. They use no values that the gradients do not.
    tangents: Sequence[Gradient] = ()
    # Its code may not compile, which must be found out at the call and not in some fused kernel.
    is_users: ClassVar[bool] = False

    def function(self, dtypes: Sequence[DType], width: int = 1) -> Function:
        """This operation for the inputs' and the result's `dtypes`."""
        *arguments, result = dtypes
        kinds = {FLOAT16: "ef", BFLOAT16: "Ef", FLOAT64: "df"}.get(arguments[0], kind_of(arguments[0]))
        if {kind_of(dtype) for dtype in arguments} == {"i", "u"}:
            kinds = "m" + kinds
        served = next((served for kind in kinds for served in self.code if kind in served), None)
        if served is None:
            raise TypeError(f"{self.name} is not defined for {arguments[0]}")
        body, width = self.code[served], width if self.vectorises and "f" in served and "f" in kinds else 1
        typed_as = CType(result) if self.is_typed_by_result else None
        return Function(self.name, body, tuple(map(CType, arguments)), CType(result), width, typed_as)


def like(ufunc: np.ufunc, output: int = 0) -> DTypeRule:
    """The dtypes that NumPy's `ufunc` would use, for one of its outputs."""

    def rule(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
        if all(operand is int for operand in inputs):
            inputs = [np.dtype(int)] * len(inputs)  # NumPy would compare them as objects
        outputs = [out if which == output else None for which in range(ufunc.nout)]
        signature = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
        loop = ufunc.resolve_dtypes((*inputs, *outputs), casting=casting, **signature)  # type: ignore[arg-type]
        return (*loop[: ufunc.nin], loop[ufunc.nin + output])

    return rule


def common_dtype(inputs: Sequence[Operand]) -> DType:
    return np.result_type(*(operand() if isinstance(operand, type) else operand for operand in inputs))


def promoted(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
    """One dtype for everything: the one asked for, that of `out`, or the inputs' common one."""
    chosen = next(found for found in (dtype, out, common_dtype(inputs)) if found is not None)
    return [chosen] * (len(inputs) + 1)


COPY = ScalarOp("copy", promoted, {"biufc": "x"}, [lambda g: g])


# Integers are computed in the unsigned type U, as C leaves signed overflow undefined.
ADD = ScalarOp("add", like(np.add), {"b": "x | y", "iu": "(U)x + (U)y", "fc": "x + y"}, [lambda g: g, lambda g: g])
