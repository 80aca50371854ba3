"""What the filters of lines share. Their primitives take (filters, lines, samples), where `vmap` makes the filters."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from clarrays._codegen.c_types import CType
from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, DType, computed_as, inferred, is_exact, real_part
from clarrays._core.op import Batched
from clarrays._core.views import broadcast_view, layout_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._runtime.device import Device


def as_table(given: Any) -> Any:
    """Coefficients stay where they are, on the host or on the device, so that the host can check its own."""
    if isinstance(given, list | tuple) and any(isinstance(as_table(each), CLArray) for each in given):
        return asarray(given)
    return given if isinstance(given, CLArray) else np.asarray(given)


def filtered_as(x: CLArray, *others: Any) -> DType:
    """The common dtype, as a float of at least 32 bits."""
    dtype = np.result_type(*(computed_as(each.dtype) for each in (x, *others) if each is not None))
    return inferred(FLOAT64 if is_exact(dtype) else dtype, x.device)


def as_lines(x: CLArray, dtype: DType) -> CLArray:
    return x.astype(dtype, copy=False).reshape(1, math.prod(x.shape[:-1]), x.shape[-1])


def packed(x: CLArray) -> CLArray:
    return x if layout_of(x).is_c_contiguous else x.copy("C")


def sample_types(dtype: DType) -> dict[str, Hashable]:
    return {"type": CType(dtype), "real": CType(real_part(dtype))}


def has_teams(device: Device) -> bool:
    return not device._capabilities.is_serial


def without_examples(call: Batched) -> Sequence[CLArray]:
    """The inputs, of which the second is the filters. The examples become more lines of one filter, or more filters."""
    inputs = [broadcast_view(x, (call.size, *x.shape[1:])) for x in call.inputs]
    merged = [x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for x in inputs]
    if call.is_batched[1] or inputs[1].shape[1] != 1:
        return merged
    return [
        call.inputs[1][0] if place == 1 else x.reshape(1, x.shape[0] * x.shape[1], *x.shape[2:])
        for place, x in enumerate(merged)
    ]
