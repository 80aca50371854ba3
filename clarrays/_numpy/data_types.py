"""Questions about dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType, inferred, supported
from clarrays._core.views import is_scalar, promoted_as
from clarrays._numpy.arguments import device_of, on_host
from clarrays._numpy.indexing.masked import Masked


def result_type(*operands: Any) -> DType:
    """The dtype that NumPy's promotion gives these arrays, dtypes and scalars."""
    found = np.result_type(
        *(promoted_as(x) if type(x) is CLArray else x.dtype if type(x) is Masked else x for x in operands)
    )
    device = device_of(operands)
    return inferred(found, device) if device else supported(found)


def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether an array or a dtype can be cast to `to` under the rule `casting`."""
    return np.can_cast(from_.dtype if isinstance(from_, CLArray | Masked) else from_, to, casting)


def common_type(*arrays: Any) -> type:
    """The float or complex scalar type that holds all these arrays. Integers count as the default float."""
    stand_ins = (np.empty(0, FLOAT32 if x.dtype == BFLOAT16 else x.dtype) for x in arrays)
    found, device = np.common_type(*stand_ins), device_of(arrays)
    return inferred(found, device).type if device else found


def min_scalar_type(a: Any, /) -> DType:
    """The smallest dtype that holds a number or the value of a 0-d array. For any other array, its own dtype."""
    return a.dtype if isinstance(a, CLArray) and a.ndim else np.min_scalar_type(on_host(a))


def isscalar(element: Any) -> bool:
    """Whether `element` is a scalar, on the host or, as `x.sum()` is, on a device. A 0-d array is not."""
    return is_scalar(element) or np.isscalar(element)


def _is_bfloat16(x: Any) -> bool:
    return x is BFLOAT16.type or (isinstance(x, np.dtype | str) and x in (BFLOAT16, BFLOAT16.name))


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether the dtype `arg1` is `arg2`, or lies below it among NumPy's types. Here bfloat16 is `floating`."""
    return np.issubdtype(arg1, arg2) or (_is_bfloat16(arg1) and arg2 in (np.floating, np.inexact, np.number))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of a `kind`: a dtype, a name such as "real floating", or a tuple of those."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    others = tuple(each for each in kinds if not _is_bfloat16(each))
    if not _is_bfloat16(dtype):
        return np.isdtype(dtype, others)
    # NumPy refuses bfloat16, which belongs to the same named kinds as float16.
    return np.isdtype(FLOAT16, tuple(each for each in others if isinstance(each, str))) or len(others) < len(kinds)
