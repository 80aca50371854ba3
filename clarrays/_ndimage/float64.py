"""Integer results need SciPy's float64 roundings, so the kernels emulate float64 on a device that has none.

There an array of such numbers holds their bits, as uint64. See `kernels/ndimage/float64.mako`.
"""

from __future__ import annotations

from clarrays._codegen.work import arithmetic
from clarrays._core.dtypes import FLOAT64, UINT64, DType
from clarrays._runtime.device import Device

_WORK_OF_AN_EMULATED_OPERATION = 200


def is_emulated(dtype: DType, device: Device) -> bool:
    return dtype == FLOAT64 and not device.has_float64


def stored_as(dtype: DType, device: Device) -> DType:
    return UINT64 if is_emulated(dtype, device) else dtype


def work_of_an_operation(dtype: DType, device: Device) -> int:
    return _WORK_OF_AN_EMULATED_OPERATION if is_emulated(dtype, device) else arithmetic(dtype)
