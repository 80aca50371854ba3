"""Intel's driver for any x86-64 CPU, as pip installs it on Windows.

pip cannot tell the OpenCL loader about it: the registry takes an administrator, and for an administrator the loader
ignores OCL_ICD_FILENAMES. But the loader sends each call through a table in the object that the call is about, so it
serves a platform that it never listed.
"""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from pathlib import Path

import pyopencl as cl

_LIST_PLATFORMS = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)


@cache
def platforms() -> tuple[cl.Platform, ...]:
    """Its platform, if the wheel is installed and can be loaded."""
    file = _installed_file("intelocl64.dll") if sys.platform == "win32" else None
    if not file:
        return ()
    try:
        if threads := _installed_file("tbb12.dll", "tbb"):  # the driver asks for it by name, and it is not on PATH
            ctypes.CDLL(str(threads))
        address_of = ctypes.CDLL(str(file)).clGetExtensionFunctionAddress
    except OSError:
        return ()
    address_of.restype = ctypes.c_void_p
    if address_of(b"clIcdSetPlatformDispatchDataKHR"):  # in cl_khr_icd 2, only a loader can fill in that table
        return ()
    handle = ctypes.c_void_p()
    failed = _LIST_PLATFORMS(address_of(b"clIcdGetPlatformIDsKHR"))(1, ctypes.byref(handle), None)
    return () if failed or not handle.value else (cl.Platform.from_int_ptr(handle.value),)


def _installed_file(name: str, wheel: str = "intel-opencl-rt") -> Path | None:
    from importlib import metadata  # slow to import, and only Windows needs it

    try:
        files = metadata.files(wheel) or []
    except metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()).resolve() for file in files if file.name == name), None)
