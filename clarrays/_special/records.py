"""The dtype rule and the constructor that the special ufuncs share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from clarrays._codegen.scalar import Gradient, Operand, ScalarOp, common_dtype, like
from clarrays._core.dtypes import FLOAT32, FLOAT64, DType, is_complex, is_real_float
from clarrays._numpy.ufuncs.ufunc import Ufunc


def real_loop(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
    """The dtypes of the inputs and the result: float32 stays, and other real dtypes become float64, as in SciPy."""
    common = common_dtype(inputs)
    if is_complex(common):
        raise TypeError(f"special functions take real arguments, not {common}")
    chosen = dtype if dtype is not None else FLOAT32 if common == FLOAT32 else FLOAT64
    # Let NumPy check the casts, through `cbrt`, which also takes only real floats.
    checked = like(np.cbrt)([common if is_real_float(common) else chosen], out, chosen, casting)
    return [checked[-1]] * (len(inputs) + 1)


def special(name: str, summary: str, code: str, *gradients: Gradient, vectorises: bool = True) -> Ufunc:
    """A real function, whose C as a rule also takes vectors."""
    return Ufunc._of(ScalarOp(name, real_loop, {"f": code}, gradients, vectorises), summary)


def refused(missing: str) -> Gradient:
    """The rule for an input that has no gradient."""

    def refuse() -> NoReturn:
        raise TypeError(f"{missing}; wrap that in stop_gradient, or define one with custom_vjp")

    return refuse
