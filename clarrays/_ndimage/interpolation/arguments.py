"""Orders, precisions and geometry, as the functions of this folder take them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import COMPLEX64, FLOAT32, FLOAT64, INT64, UINT64, DType, is_complex, is_exact
from clarrays._ndimage.arguments import per_axis
from clarrays._ndimage.float64 import stored_as
from clarrays._numpy.arguments import device_of, taken_in
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._runtime.device import Device

_HIGHEST_ORDER = 5


def as_spline_order(name: str, order: Any, lowest: int = 0) -> int:
    if not lowest <= order <= _HIGHEST_ORDER:
        raise RuntimeError(f"{name}: spline order not supported: {order} is not from {lowest} to {_HIGHEST_ORDER}")
    return operator.index(order)


def working_dtype(image: CLArray, result: DType) -> DType:
    """float32 where that serves, as most cards are slow in float64. Integer results need SciPy's roundings."""
    return FLOAT64 if is_exact(result) or FLOAT64 in (image.dtype, result) else FLOAT32


def by_parts(real: CLArray, imaginary: CLArray) -> CLArray:
    """The complex array with these parts. In `real + 1j * imaginary`, a NaN in one would reach the other."""
    result = empty(real.shape, np.promote_types(real.dtype, COMPLEX64), device=real.device)
    result.real[...], result.imag[...] = real, imaginary
    return result


def as_numbers(name: str, what: str, given: Any) -> Any:
    """Real numbers as an array: on the device if any of them is there, and else on the host in full precision."""
    numbers = np.asarray(taken_in(given)) if device_of([given]) is None else asarray(given)
    if is_complex(numbers.dtype):
        raise TypeError(f"{name}: Complex type not supported for {what}")
    if isinstance(numbers, CLArray):
        return numbers.astype(INT64) if numbers.dtype == UINT64 else numbers
    return numbers if numbers.dtype == FLOAT32 else numbers.astype(FLOAT64, copy=False)


def numbers_per_axis(name: str, what: str, given: Any, count: int) -> Any:
    """`as_numbers`, of one for all of `count` axes or one for each. On the host they are float64."""
    numbers = as_numbers(name, what, given)
    if numbers.ndim > 1:
        raise RuntimeError(f"{name}: no proper {what} provided: its shape is {numbers.shape}")
    if isinstance(numbers, np.ndarray):
        return np.array(per_axis(name, what, numbers.tolist(), count), FLOAT64)
    per_axis(name, what, range(len(numbers)) if numbers.ndim else 0, count)  # only for its check
    return broadcast_to(numbers, (count,))


def uploaded(numbers: Any, device: Device) -> CLArray:
    """What `as_numbers` gave, for the sampler. A device without float64 gets those numbers' bits, as uint64."""
    if isinstance(numbers, CLArray):
        return numbers
    return asarray(numbers.view(stored_as(numbers.dtype, device)), device=device)
