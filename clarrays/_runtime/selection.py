"""Finding devices and choosing the one that new arrays go to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import TypeAlias

import pyopencl as cl

from clarrays._runtime import forks, intel_wheel, pocl
from clarrays._runtime.device import Device, describe
from clarrays._runtime.ranking import merit
from clarrays._runtime.vendors import no_device_advice

DeviceLike: TypeAlias = Device | int | str

_chosen: ContextVar[Device | None] = ContextVar("clarrays_device", default=None)
_discovering = Lock()


def devices() -> list[Device]:
    """Every usable OpenCL device, the best first: GPUs with their own memory, other GPUs, then CPUs."""
    forks.before_driver_call()
    with _discovering:
        return list(_discover())


@cache
def _discover() -> tuple[Device, ...]:
    usable = []
    with suppress(cl.Error):  # raised when there is no platform
        usable = _usable_devices(cl.get_platforms())
    if not any(handle.type & cl.device_type.CPU for handle in usable):
        usable += _usable_devices(intel_wheel.platforms())
    for handle in usable:
        pocl.name_processor(handle)
    return tuple(sorted(map(describe, usable), key=merit, reverse=True))


def _usable_devices(platforms: Iterable[cl.Platform]) -> list[cl.Device]:
    handles: dict[int, cl.Device] = {}  # by address: two loaders list a platform twice
    for platform in platforms:
        with suppress(cl.Error):  # raised by a driver whose hardware is absent
            handles.update((handle.int_ptr, handle) for handle in platform.get_devices())
    return [h for h in handles.values() if h.available and h.compiler_available and _has_opencl_c_1_2(h)]


def _has_opencl_c_1_2(handle: cl.Device) -> bool:
    return not handle.opencl_c_version.startswith(("OpenCL C 1.0", "OpenCL C 1.1"))


def find_device(wanted: DeviceLike | None) -> Device:
    """The device that a user's `device=` argument means."""
    if wanted is None:
        return default_device()
    if isinstance(wanted, Device):
        return wanted
    if not isinstance(wanted, int | str):
        raise TypeError(f"a device is a Device, an index, 'gpu', 'cpu' or part of a name, not {wanted!r}")
    available = devices()
    if not available:
        raise RuntimeError(no_device_advice())
    text = str(wanted).strip().lower()
    if text in ("gpu", "cpu"):
        matches = [device for device in available if device.kind == text]
    elif text.lstrip("-").isdigit() and abs(int(text)) < 100:  # a larger number is a model, as in "4090"
        matches = [device for index, device in enumerate(available) if index == int(text)]
    else:
        matches = [d for d in available if text in f"{d.name} {d.vendor} {d.platform}".lower()]
    if not matches:
        listed = ", ".join(f"{index}: {d.name} ({d.kind})" for index, d in enumerate(available))
        raise ValueError(f"no OpenCL device matches {wanted!r}; choose from {listed}")
    return matches[0]


@cache
def _process_default() -> Device:
    try:
        return find_device(os.environ.get("CLARRAYS_DEVICE") or 0)
    except ValueError as error:
        raise ValueError(f"CLARRAYS_DEVICE: {error}") from None


def default_device() -> Device:
    """Where new arrays go: the innermost `use_device`, else `CLARRAYS_DEVICE`, else the best device."""
    return _chosen.get() or _process_default()


@contextmanager
def use_device(device: DeviceLike) -> Iterator[Device]:
    """Make `device` this thread's default: a `Device`, an index, "gpu", "cpu" or part of a name."""
    found = find_device(device)
    token = _chosen.set(found)
    try:
        yield found
    finally:
        _chosen.reset(token)


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until `device` (the default one if left out) has finished all the work given to it."""
    find_device(device)._queue.finish()


def memory_info(device: DeviceLike | None = None) -> dict[str, int]:
    """Bytes on `device`: "used" by arrays, "cached" in the pool for reuse, and the device's "total"."""
    found = find_device(device)
    memory = found._queue.memory
    return {"used": memory.used_bytes, "cached": memory.cached_bytes, "total": found.memory_bytes}


def free_cached_memory(device: DeviceLike | None = None) -> None:
    """Hand the memory that no array uses back to the driver."""
    find_device(device)._queue.memory.free_cached()
