"""A device, as users see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import pyopencl as cl

from clarrays._runtime import forks
from clarrays._runtime.capabilities import Capabilities, read_capabilities
from clarrays._runtime.queue import Queue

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
    _capabilities: Capabilities
    _handle: cl.Device

    @cached_property
    def _queue(self) -> Queue:
        forks.before_driver_call()
        with _opening:
            # Two threads may both get here; the second must see the first one's queue.
            if "_queue" not in vars(self):
                vars(self)["_queue"] = Queue(self._handle, self._capabilities)
            queue: Queue = vars(self)["_queue"]
            return queue

    def __repr__(self) -> str:
        return f"<Device {self.name!r} on {self.platform!r}>"


def describe(handle: cl.Device) -> Device:
    """Read a device's limits, without opening it."""
    is_gpu, is_cpu = bool(handle.type & cl.device_type.GPU), bool(handle.type & cl.device_type.CPU)
    extensions = handle.extensions.split()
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
        _capabilities=read_capabilities(handle),
        _handle=handle,
    )
