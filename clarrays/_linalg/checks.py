"""The arguments that the factorisations accept, and the errors for the matrices that they cannot factor."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, DType, computed_as, inferred, is_inexact
from clarrays._core.host_reads import refuse_if, require
from clarrays._core.layout import Shape
from clarrays._core.trace import Check
from clarrays._core.views import storage_of
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.statistics.reductions import MAX
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._primitives.reduce.op import reduce_op
from clarrays._runtime.device import Device

_MOST_READ_WHOLE = 1024  # failure numbers. Fetching them takes no longer than looking for one on the device


def as_matrices(name: str, a: Any, *others: Any, square: bool = False) -> list[CLArray]:
    """The operands in one dtype of float32 or wider. The first must be a matrix or a stack of them."""
    arrays = as_arrays([a, *others])
    shape = arrays[0].shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise LinAlgError(f"{name}: needs a {'square ' * square}matrix or a stack of them, not shape {shape}")
    dtype = _common_dtype(name, arrays[0].device, *[x.dtype for x in arrays])
    return [x if x.dtype == dtype else x.astype(dtype) for x in arrays]


@lru_cache(maxsize=256)
def _common_dtype(name: str, device: Device, *dtypes: DType) -> DType:
    for dtype in dtypes:
        if computed_as(dtype) != dtype:
            raise TypeError(f"{name}: {dtype} is not supported, as in NumPy; convert to float32")
    return inferred(np.result_type(*(dtype if is_inexact(dtype) else float for dtype in dtypes)), device)


def require_success(failed: CLArray, name: str, problem: str) -> None:
    """Raise a `LinAlgError` that names a matrix whose failure number is not zero. `jit` checks in every call."""
    refuse = partial(_refuse, name, problem, failed.shape)
    require(Check(failed, range(1), refuse, partial(_start, refuse)))


def _start(refuse: Callable[[int], None], failed: CLArray) -> Callable[[], None]:
    def finish() -> None:
        if failed.size <= _MOST_READ_WHOLE or _has_any(failed):
            numbers = failed.get()
            if numbers.any():
                refuse(int(numbers[numbers > 0].min()))

    return finish


def _has_any(failed: CLArray) -> bool:
    largest = bind(reduce_op(MAX, tuple(range(failed.ndim)), INT64), (failed,))
    return bool(failed.device._queue.start_reading_word(storage_of(largest).buffer)())


def _refuse(name: str, problem: str, stack: Shape, number: int) -> None:
    example, flat = divmod(number - 1, math.prod(stack))
    place = tuple(map(int, np.unravel_index(flat, stack)))
    which = f"matrix {place[0] if len(place) == 1 else place} of the stack" if stack else "the matrix"
    raise LinAlgError(f"{name}: {problem.format(which + f' in example {example}' * bool(example))}")


def require_finite(name: str, *arrays: CLArray) -> None:
    flags = [isfinite(x).all() for x in arrays]
    message = f"{name}: the arrays must not contain infs or NaNs; pass check_finite=False to allow them"
    refuse_if(~reduce(operator.and_, flags), message)
