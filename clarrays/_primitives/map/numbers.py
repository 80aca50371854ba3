"""How a map promotes Python numbers, also those that a loop or a branch has put on the device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clarrays._codegen.scalar import Operand, ScalarOp
from clarrays._core.dtypes import DType, inferred, is_boolean, is_exact, is_inexact
from clarrays._core.layout import Layout, Role
from clarrays._core.plan import Signature
from clarrays._runtime.device import Device

_NUMBERS = (int, float, complex)


def is_number(signature: Signature) -> bool:
    """Whether it is that of a Python number on the device."""
    return isinstance(signature, Layout) and signature.role is Role.NUMBER


def operand_for(signature: Signature) -> Operand:
    if isinstance(signature, Layout):
        return type(signature.promoted_as) if is_number(signature) else signature.dtype
    return signature if signature in _NUMBERS else np.dtype(signature)


def with_role_from(inputs: Sequence[Signature], result: Layout, device: Device) -> Layout:
    """The result of an operation on a number is one too, unless another input has had a say in its precision."""
    dtypes = [x for x in map(operand_for, inputs) if not isinstance(x, type)]
    is_free = all(map(is_exact if is_inexact(result.dtype) else is_boolean, dtypes))
    is_default = result.dtype in [inferred(kind, device) for kind in _NUMBERS]
    return result.in_role(Role.NUMBER) if is_free and is_default else result


def without_wrapping(scalar: ScalarOp, inputs: Sequence[Signature], loop: list[DType]) -> list[DType]:
    """The dtypes to compute in, so that an integer such as 300 is not cut down to the `int8` beside it.

    On the host NumPy would refuse that number. Here only a result that does not fit can wrap.
    """
    own = [x.dtype if isinstance(x, Layout) else operand_for(x) for x in inputs]
    is_narrowed = any(is_number(x) and own[place] != loop[place] for place, x in enumerate(inputs))
    if not is_narrowed or not all(map(is_exact, loop)):
        return loop
    wide = scalar.dtypes(own, None, None, "unsafe")
    return list(wide) if all(map(is_exact, wide)) else loop
