"""Lets the PoCL wheel compile on processors newer than its LLVM 14, such as AMD's Zen 5.

There PoCL names the processor "generic", which its own compiler then rejects, and it has no setting for
the name. The wheel is one fixed binary, so the name is corrected in PoCL's record of the device.
"""

import ctypes
from pathlib import Path

import pyopencl as cl

_WHEEL_VERSION = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_CPU_NAME_OFFSET = 640  # of `llvm_cpu` in that build's `struct _cl_device_id`

# PoCL picks its library of built-ins by these features, and the name must imply the same vector width.
# The names are module constants because PoCL keeps the pointer.
_NAME_BY_FEATURE = {"avx512f": b"skylake-avx512", "avx2": b"haswell", "sse2": b"x86-64"}


def name_unknown_processor(handle: cl.Device) -> None:
    """Correct the processor's name if `handle` is the wheel's device and does not know it."""
    if handle.platform.version != _WHEEL_VERSION or not handle.version.endswith("x86_64-unknown-linux-gnu-generic"):
        return
    cpu_name = ctypes.c_char_p.from_address(handle.int_ptr + _CPU_NAME_OFFSET)
    if cpu_name.value == b"generic":
        features = Path("/proc/cpuinfo").read_text().split()
        cpu_name.value = next(name for feature, name in _NAME_BY_FEATURE.items() if feature in features)
