"""Results that have no derivative, such as those of a solver that failed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from clarrays._codegen.scalar import ScalarOp, like
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_inexact
from clarrays._core.views import broadcast_view
from clarrays._primitives.map.op import Map, map_op, where


def _with_no_slope(name: str, code: dict[str, str]) -> Map:
    return map_op(ScalarOp(name, like(np.positive), code, [lambda g: bind(_NAN_UNLESS_ZERO, (g,))]))


_ZERO = _with_no_slope("zero_with_no_slope", {"f": "(T)0", "c": "(T)0"})
_NAN_UNLESS_ZERO = _with_no_slope(
    "nan_unless_zero", {"f": "x == 0 ? (T)0 : (T)NAN", "c": "all(x == 0) ? (T)0 : (T)NAN"}
)


def undefined_unless(is_defined: Any, x: CLArray, inputs: Iterable[CLArray]) -> CLArray:
    """`x`, whose derivative for all of `inputs` is NaN where it is not defined.

    A tangent or a cotangent of zero still gives zero, so what the user masks out spoils no shared gradient.
    """
    zeros = [bind(_ZERO, (y,)).real.sum().astype(x.dtype) for y in inputs if is_inexact(y.dtype)]
    if not zeros:
        return x
    # Both ends have no slope, so that neither tangents nor cotangents can cancel in the sum.
    return x - where(is_defined, 0, bind(_ZERO, (broadcast_view(sum(zeros[1:], zeros[0]), x.shape),)))
