"""All that planning may know about a device beyond its public limits, read from the driver in one place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

import pyopencl as cl

from clarrays._runtime.families import Family, family_of
from clarrays._runtime.settings import is_portable

# Every GPU allows groups of this size, and AMD's allow no more by default.
GROUP_SIZE = 256
CPU_VECTOR_WIDTH = 16  # the widest in OpenCL

_NVIDIAS_DRIVER, _POCL = "NVIDIA CUDA", "Portable Computing Language"
_RUSTICL = "rusticl"

_Choice = TypeVar("_Choice")
Dialect: TypeAlias = Literal["", "amd", "intel"]  # a folder of `kernels/`


@dataclass(frozen=True)
class Capabilities:
    vendor: int
    # A work-item is a whole core with vector registers, so kernels loop where a GPU's would form teams.
    is_serial: bool
    # The work-items of a GPU that run in step, or the floats in a CPU's vector registers.
    simd_width: int
    # The compute capability whose inline PTX may be used, such as 90. It is 0 on other devices, and when portable.
    ptx_level: int
    # The vendor whose measured tilings it gets. It is 0 when portable, which gives those of any other card.
    tuned_for: int
    # Its kind of AMD or Intel GPU. It is empty for any other device, and when portable.
    family: Family
    # Whose sub-group shuffles, and whose atomic sums of floats, it uses. If empty, local memory and swaps serve.
    shuffles: Dialect
    float_atomics: Dialect
    most_argument_bytes: int
    has_own_memory: bool
    can_round_division: bool
    # The driver holds commands back until a flush, as rusticl and Intel's on Windows do.
    needs_flush: bool
    # It runs larger groups, and with more local memory, than it reports. Mesa 22 says 32 for every kernel.
    exceeds_its_limits: bool
    # Its vendor's forms must pass a trial, and its tilings may be raced. See `racing.py`.
    is_judged: bool
    on_trial: tuple[str, ...] | None = None  # during a trial, the only one of those forms that it uses

    def choose(self, *, cpu: _Choice, gpu: _Choice) -> _Choice:
        """One of two settings: that for serial kernels, or that for kernels with teams."""
        return cpu if self.is_serial else gpu

    @property
    def largest_team(self) -> int:
        return self.choose(cpu=1, gpu=GROUP_SIZE)

    @property
    def vector_width(self) -> int:
        """Of the vectors that built-in functions are called on."""
        return self.choose(cpu=CPU_VECTOR_WIDTH, gpu=1)


def read_capabilities(handle: cl.Device) -> Capabilities:
    extensions, platform = handle.extensions.split(), handle.platform.name
    is_gpu = bool(handle.type & cl.device_type.GPU)
    has_vector_cores = bool(handle.type & cl.device_type.CPU) and not is_gpu and handle.native_vector_width_float > 1
    family = "" if is_portable() or not is_gpu else family_of(handle.vendor_id, handle.name, extensions)
    dialect = _dialect(extensions) if family else ""
    return Capabilities(
        vendor=handle.vendor_id,
        is_serial=has_vector_cores or handle.max_work_group_size < GROUP_SIZE,
        simd_width=_gpu_simd_width(handle, extensions) if is_gpu else handle.native_vector_width_float,
        ptx_level=_ptx_level(handle, extensions),
        tuned_for=0 if is_portable() else handle.vendor_id,
        family=family,
        shuffles=dialect,
        float_atomics=dialect if _adds_floats_atomically(handle, family, extensions) else "",
        most_argument_bytes=handle.max_parameter_size,
        has_own_memory=not handle.host_unified_memory,
        can_round_division=bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        needs_flush=not platform.startswith((_NVIDIAS_DRIVER, _POCL)),
        is_judged=is_gpu,
        exceeds_its_limits=platform.startswith((_NVIDIAS_DRIVER, _RUSTICL)),
    )


def _dialect(extensions: list[str]) -> Dialect:
    """Mesa's compiler knows neither vendor's built-ins, and lists neither extension."""
    if "cl_amd_device_attribute_query" in extensions:
        return "amd"
    return "intel" if "cl_intel_subgroups" in extensions else ""


def _adds_floats_atomically(handle: cl.Device, family: Family, extensions: list[str]) -> bool:
    """RDNA2 cannot, and Xe-LP's compiler writes a loop of swaps. AMD's instruction may miss the host's memory."""
    if family in ("arc-a", "arc-b"):
        return "cl_ext_float_atomics" in extensions
    return family in ("rdna3", "rdna4", "cdna") and not handle.host_unified_memory


def _ptx_level(handle: cl.Device, extensions: list[str]) -> int:
    if is_portable() or "cl_nv_compiler_options" not in extensions or handle.address_bits != 64:
        return 0
    return 10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv


def _gpu_simd_width(handle: cl.Device, extensions: list[str]) -> int:
    """OpenCL 1.2 has no query for it. Only AMD's may be other than a divisor of 32."""
    return handle.wavefront_width_amd if "cl_amd_device_attribute_query" in extensions else 32
