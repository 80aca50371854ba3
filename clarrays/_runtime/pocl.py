"""What PoCL, the CPU device, needs done for it."""

import ctypes
import os
import shutil
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyopencl as cl

from clarrays._runtime.caches import pocl_folder

_WHEEL_VERSION = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_CPU_NAME_OFFSET = 640  # of `llvm_cpu` in that build's `struct _cl_device_id`

# PoCL picks its library of built-ins by these features, and the name must imply the same vector width.
# The names are module constants because PoCL keeps the pointer.
_NAME_BY_FEATURE = {"avx512f": b"skylake-avx512", "avx2": b"haswell", "sse2": b"x86-64"}


def name_unknown_processor(handle: cl.Device) -> None:
    """Lets the wheel compile on processors newer than its LLVM 14, such as AMD's Zen 5.

    There PoCL names the processor "generic", which its own compiler then rejects, and it has no setting for
    the name. The wheel is one fixed binary, so the name is corrected in PoCL's record of the device.
    """
    if handle.platform.version != _WHEEL_VERSION or not handle.version.endswith("x86_64-unknown-linux-gnu-generic"):
        return
    cpu_name = ctypes.c_char_p.from_address(handle.int_ptr + _CPU_NAME_OFFSET)
    if cpu_name.value == b"generic":
        features = Path("/proc/cpuinfo").read_text().split()
        cpu_name.value = next(name for feature, name in _NAME_BY_FEATURE.items() if feature in features)


def prepare(handle: cl.Device) -> None:
    """Deal with what would otherwise abort the process at the first launch on a PoCL device."""
    if handle.platform.name != "Portable Computing Language":
        return
    has_libraries = shutil.which("gcc") or any(Path("/usr").glob("lib*/gcc/*/*/libgcc.a"))
    if handle.platform.version == _WHEEL_VERSION and not (shutil.which("ld") and has_libraries):
        raise RuntimeError(
            "the CPU device, PoCL, links its kernels with `ld` and gcc's libraries, which are not on this machine's "
            "PATH; install gcc (on Debian or Ubuntu: apt install gcc)"
        )
    _remove_damaged_files()


@cache
def _remove_damaged_files() -> None:
    for folder, _, names in os.walk(pocl_folder()):
        # Only files under their final names, which they get by a rename. Another process may be writing the rest.
        finished = {"program.bc", f"{os.path.basename(os.path.dirname(folder))}.so"}
        for path in (os.path.join(folder, name) for name in finished.intersection(names)):
            with suppress(OSError):
                if not _is_whole(path):
                    os.remove(path)  # PoCL builds it again


def _is_whole(path: str) -> bool:
    """Whether a cached library or LLVM module has its format's mark, and is as long as it says."""
    with open(path, "rb", buffering=0) as file:
        head, size = file.read(64), file.seek(0, os.SEEK_END)
        if head.startswith(b"\x7fELF\x02\x01") and size >= 64:
            sections_at, section_size, sections = struct.unpack_from("<Q10xHH", head, 40)
            return bool(sections_at + section_size * sections <= size)
        if not head.startswith(b"BC\xc0\xde"):
            return size >= 64 and head.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xde\xc0\x17\x0b", b"MZ"))
        at, blocks = 4, 0
        while at + 8 <= size:  # each block's second word is its length in words
            file.seek(at + 4)
            at, blocks = at + 8 + 4 * int.from_bytes(file.read(4), "little"), blocks + 1
        return at == size and blocks >= 3
