"""What PoCL, the CPU device, needs done for it."""

import ctypes
import shutil
from pathlib import Path

import pyopencl as cl

from clarrays._runtime import cpuid, pocl_cache

_WHEEL_VERSION = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_CPU_NAME_OFFSET = 640  # of `llvm_cpu` in that build's `struct _cl_device_id`
_COMPILER_OFFSETS = (0xCE60, 0xCEA0)  # of its `kernelPasses` and `targetMachines`, from its `_platforms`

# The wheel's libraries of built-ins, the best first: the processor that each was built for, the floats in its vectors,
# and the features for which PoCL picks it. The names are module constants because PoCL keeps the pointer.
_LIBRARIES = (
    (b"skylake-avx512", 16, {"avx512f"}),
    (b"haswell", 8, {"avx2", "fma", "f16c", "bmi1", "bmi2", "abm"}),
    (b"bdver1", 8, {"avx", "xop", "fma4"}),
    (b"ivybridge", 8, {"avx", "f16c"}),
    (b"sandybridge", 8, {"avx"}),
    (b"penryn", 4, {"sse4_1"}),
    (b"core2", 4, {"ssse3"}),
)
_BASELINE = b"x86-64"


def name_processor(handle: cl.Device) -> None:
    """Makes the wheel compile for the processor that its library of built-ins was built for.

    PoCL picks the library by the processor's features, but its LLVM 14 names the processor by its model. Where the
    two disagree, as on Zen 4, Raptor Lake and many virtual machines, kernels abort or are silently wrong. There is no
    setting for the name. The wheel is one fixed binary, so the name is corrected in PoCL's record of the device.
    """
    if not is_wheel(handle):
        return
    name = _processor_of(handle)
    addresses = {each.int_ptr for each in (handle, *handle.platform.get_devices())}  # a sub-device and its parent
    records = [ctypes.c_char_p.from_address(address + _CPU_NAME_OFFSET) for address in addresses]
    if any(record.value != name for record in records):
        for record in records:
            record.value = name
        _forget_compilers(handle.platform, addresses)


def _forget_compilers(platform: cl.Platform, devices: set[int]) -> None:
    """If the user's own code has launched a kernel, PoCL has kept an optimiser and a code generator for the old name.

    Each is in a `std::map` by device. Emptying those makes PoCL create new ones.
    """
    for offset in _COMPILER_OFFSETS:
        header = platform.int_ptr + offset + 8
        tree = (ctypes.c_size_t * 5).from_address(header)
        _colour, _root, first, _last, count = tree
        if 0 < count <= len(devices) and ctypes.c_size_t.from_address(first + 32).value in devices:  # the first key
            tree[1:] = [0, header, header, 0]


def cache_options(handle: cl.Device) -> list[str]:
    """The wheel's disk cache knows only LLVM's name. An option keeps out what was built under any name but ours."""
    return [f"-DCLARRAYS_PROCESSOR={_processor_of(handle).decode()}"] if is_wheel(handle) else []


def is_wheel(handle: cl.Device) -> bool:
    return handle.platform.version == _WHEEL_VERSION and "-x86_64-unknown-linux-gnu-" in handle.version


def _processor_of(handle: cl.Device) -> bytes:
    # The width tells which vector registers the operating system has turned on.
    features, widest = cpuid.features(), handle.native_vector_width_float
    return next((name for name, width, needs in _LIBRARIES if width <= widest and needs <= features), _BASELINE)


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
    name_processor(handle)
    pocl_cache.open_for_process()
