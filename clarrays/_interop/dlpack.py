"""DLPack: copies to and from the host, and the export of an OpenCL buffer itself."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BFLOAT16
from clarrays._core.saved import share
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._runtime.selection import DeviceLike, devices, find_device

_HOST, _OPENCL = (1, 0), 4
_UNSIGNED, _BFLOAT = 1, 4  # type codes. NumPy knows only the first, so it handles bfloat16 as uint16
_FLAGS_AT, _TENSOR_AT = (
    24,
    32,
)  # in a DLManagedTensorVersioned. The older struct begins with the tensor, and has no flags
_IS_COPIED = 2

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape_and_strides", ctypes.c_void_p * 2),
        ("byte_offset", ctypes.c_uint64),
    )


class _Description(np.ndarray):
    """Keeps an array's memory alive for as long as a capsule needs it."""

    owner: CLArray


def _tensor_in(capsule: Any) -> _Tensor:
    name = _capsule_name(capsule)
    return _Tensor.from_address(_capsule_address(capsule, name) + _TENSOR_AT * (b"versioned" in name))


def _capsule_of(host: np.ndarray, max_version: Any, *, is_copy: bool) -> Any:
    capsule = (host.view(np.uint16) if host.dtype == BFLOAT16 else host).__dlpack__(max_version=max_version)
    if host.dtype == BFLOAT16:
        _tensor_in(capsule).type_code = _BFLOAT
    if is_copy and b"versioned" in (name := _capsule_name(capsule)):
        ctypes.c_uint64.from_address(_capsule_address(capsule, name) + _FLAGS_AT).value |= _IS_COPIED
    return capsule


class _Source:
    """Another library's array, whose capsule NumPy can read even if it holds bfloat16."""

    def __init__(self, array: Any) -> None:
        self._array, self.is_bfloat16 = array, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        if (tensor.type_code, tensor.bits) == (_BFLOAT, 16):
            tensor.type_code, self.is_bfloat16 = _UNSIGNED, True
        return capsule


def location_of(x: CLArray) -> tuple[int, int]:
    return _OPENCL, [device._handle for device in devices()].index(x.device._handle)


def _in_host_memory(x: CLArray) -> np.ndarray:
    """A NumPy array over the memory of `x`. Only for a CPU device, whose buffers are in the host's memory."""
    share("__dlpack__", x)
    if not x.size:
        return np.empty(x.shape, x.dtype)
    whole = x.device._queue.mapped(storage_of(x).buffer).view(_Description)
    whole.owner = x
    host = np.ndarray(x.shape, x.dtype, whole, offset_of(x) * x.itemsize, x.strides)
    host.flags.writeable = layout_of(x).writeable
    return host


def export(x: CLArray, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    """A DLPack capsule of `x`. As the standard says, it is on the device of `x` unless `dl_device` names the host."""
    if stream is not None:
        raise ValueError(f"__dlpack__: an OpenCL device has no streams, so stream must be None, not {stream!r}")
    if dl_device == _HOST and copy is not False:
        return _capsule_of(x.get(), max_version, is_copy=True)
    if dl_device == _HOST and x.device.kind == "cpu":
        return _capsule_of(_in_host_memory(x), max_version, is_copy=False)
    if dl_device not in (None, location_of(x)):
        raise BufferError(f"__dlpack__: cannot export to device {dl_device} with copy={copy}; the host takes a copy")
    x = x.copy() if copy else x
    share("__dlpack__", x)
    x.device._queue.finish()
    # NumPy makes the capsule, which is then pointed at the buffer.
    description = layout_of(x).phantom(writeable=layout_of(x).writeable).view(_Description)
    description.owner = x
    capsule = _capsule_of(description, max_version, is_copy=bool(copy))
    tensor = _tensor_in(capsule)
    tensor.data, tensor.byte_offset = storage_of(x).buffer.int_ptr if x.size else None, offset_of(x) * x.itemsize
    tensor.device[:] = location_of(x)
    return capsule


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> CLArray:
    """Another library's array as a `CLArray`.

    Unlike in NumPy, the data is copied, by way of the host. Only a `CLArray` is shared, as `asarray` shares it.
    """
    if copy is False and not (isinstance(x, CLArray) and (device is None or find_device(device) is x.device)):
        raise BufferError("from_dlpack: moving data to a device takes a copy; drop copy=False")
    if not isinstance(x, CLArray):
        source: Any = _Source(x)
        host = np.from_dlpack(source, device=None if tuple(x.__dlpack_device__()) == _HOST else "cpu")
        x = host.view(BFLOAT16) if source.is_bfloat16 else host
    return asarray(x, device=device, copy=copy)
