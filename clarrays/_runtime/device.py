"""What a device is and what it can do."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import pyopencl as cl

from clarrays._runtime import forks
from clarrays._runtime.queue import Queue
from clarrays._runtime.settings import is_portable

# Every GPU allows groups of this size, and AMD's allow no more by default.
GROUP_SIZE = 256

_opening = Lock()


@dataclass(frozen=True, eq=False, repr=False)
class Device:
    """An OpenCL device. `clarrays.devices()` lists them."""

    name: str
    vendor: str
    platform: str
    driver: str
    kind: str
    compute_units: int
    memory_bytes: int
    max_buffer_bytes: int
    local_memory_bytes: int
    max_group_size: int
    has_float64: bool
    has_atomics64: bool
    # A work-item is a whole core with vector registers, so kernels loop where a GPU's would form groups.
    _serial: bool
    # NVIDIA's compute capability, such as 90, or 0 where its own instructions are absent or turned off.
    _nvidia: int
    _simd_width: int
    _handle: cl.Device

    @cached_property
    def _queue(self) -> Queue:
        forks.before_driver_call()
        with _opening:
            # Two threads may both get here; the second must see the first one's queue.
            if "_queue" not in vars(self):
                vars(self)["_queue"] = Queue(self._handle)
            queue: Queue = vars(self)["_queue"]
            return queue

    def __repr__(self) -> str:
        return f"<Device {self.name!r} on {self.platform!r}>"


def describe(handle: cl.Device) -> Device:
    """Read a device's limits, without opening it."""
    is_gpu, is_cpu = bool(handle.type & cl.device_type.GPU), bool(handle.type & cl.device_type.CPU)
    extensions = handle.extensions.split()
    has_vector_cores = is_cpu and not is_gpu and handle.native_vector_width_float > 1
    return Device(
        name=handle.name.strip(),
        vendor=handle.vendor.strip(),
        platform=handle.platform.name.strip(),
        driver=handle.driver_version.strip(),
        kind="cpu" if is_cpu else "gpu" if is_gpu else "accelerator",
        compute_units=handle.max_compute_units,
        memory_bytes=handle.global_mem_size,
        max_buffer_bytes=handle.max_mem_alloc_size,
        local_memory_bytes=handle.local_mem_size,
        max_group_size=handle.max_work_group_size,
        has_float64="cl_khr_fp64" in extensions,
        has_atomics64="cl_khr_int64_base_atomics" in extensions,
        _serial=has_vector_cores or handle.max_work_group_size < GROUP_SIZE,
        _nvidia=_nvidia_capability(handle, extensions),
        _simd_width=_simd_width(handle, extensions) if is_gpu else handle.native_vector_width_float,
        _handle=handle,
    )


def _nvidia_capability(handle: cl.Device, extensions: list[str]) -> int:
    if is_portable() or "cl_nv_compiler_options" not in extensions or handle.address_bits != 64:
        return 0
    return 10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv


def _simd_width(handle: cl.Device, extensions: list[str]) -> int:
    """OpenCL 1.2 has no query for it. Only AMD's may be other than a divisor of 32."""
    return handle.wavefront_width_amd if "cl_amd_device_attribute_query" in extensions else 32
