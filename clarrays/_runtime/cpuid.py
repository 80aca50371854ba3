"""The instruction sets of an x86-64 processor under Linux."""

import ctypes
import mmap
from functools import cache
from pathlib import Path

# void cpuid(uint32_t leaf, uint32_t registers[3]), as Python has no other way to run the instruction.
_CPUID = bytes.fromhex(
    "53"  # push rbx
    "89f8"  # mov eax, edi
    "31c9"  # xor ecx, ecx
    "0fa2"  # cpuid
    "8906"  # mov [rsi], eax
    "895e04"  # mov [rsi + 4], ebx
    "894e08"  # mov [rsi + 8], ecx
    "5b"  # pop rbx
    "c3"  # ret
)
_EAX, _EBX, _ECX = range(3)
_EXTENDED = 0x8000_0000

# Each feature's bit, by leaf and register. The names are those of /proc/cpuinfo.
_BITS = {
    (1, _ECX): {"ssse3": 9, "fma": 12, "sse4_1": 19, "avx": 28, "f16c": 29},
    (7, _EBX): {"bmi1": 3, "avx2": 5, "bmi2": 8, "avx512f": 16},
    (_EXTENDED + 1, _ECX): {"abm": 5, "xop": 11, "fma4": 16},
}


@cache
def features() -> frozenset[str]:
    """From the processor itself where that is allowed, since under an emulator /proc/cpuinfo describes the host."""
    try:
        page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    except OSError:  # a policy such as SELinux's forbids executable memory
        return frozenset(Path("/proc/cpuinfo").read_text().split())
    with page:
        page.write(_CPUID)
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        cpuid = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_void_p)(address)

        def read(leaf: int, register: int) -> int:
            registers = (ctypes.c_uint32 * 3)()
            cpuid(leaf, registers)
            return registers[register]

        return frozenset(
            name
            for (leaf, register), bits in _BITS.items()
            if leaf <= read(leaf & _EXTENDED, _EAX)  # a leaf beyond the last one answers with another's values
            for name, bit in bits.items()
            if read(leaf, register) >> bit & 1
        )
