"""Questions about dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, inferred, supported
from clarrays._numpy.arguments import device_of
from clarrays._numpy.masked import Masked


def result_type(*operands: Any) -> DType:
    """The dtype that NumPy's promotion gives these arrays, dtypes and scalars."""
    found = np.result_type(*(x.dtype if isinstance(x, CLArray | Masked) else x for x in operands))
    device = device_of(operands)
    return inferred(found, device) if device else supported(found)


def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether an array or a dtype can be cast to `to` under the rule `casting`."""
    return np.can_cast(from_.dtype if isinstance(from_, CLArray | Masked) else from_, to, casting)
