"""Which device is the best, judged by what compares across vendors and drivers."""

from clarrays._runtime.device import Device
from clarrays._runtime.families import INTEL, NVIDIA

# Compute capabilities whose multiprocessors have 64 float32 lanes, where the others have about 128.
_NARROW_NVIDIA = {(6, 0), (7, 0), (7, 2), (7, 5), (8, 0)}


def merit(device: Device) -> tuple[int, ...]:
    """Greater for a better device."""
    if device.kind != "gpu":
        return False, False, device._capabilities.is_serial, device.compute_units
    # float64 comes before speed, as it changes results, and one card may have it under only one of its drivers.
    return True, device._capabilities.has_own_memory, device.has_float64, device.has_atomics64, nominal_speed(device)


def nominal_speed(device: Device) -> int:
    """In float32 operations a second."""
    megahertz: int = max(device._handle.max_clock_frequency, 1)
    return 2 * device.compute_units * _lanes_per_unit(device) * megahertz * 10**6


def _lanes_per_unit(device: Device) -> int:
    """Roughly, as OpenCL has no query for it."""
    handle = device._handle
    extensions = handle.extensions.split()
    if "cl_amd_device_attribute_query" in extensions:
        return handle.simd_per_compute_unit_amd * handle.simd_width_amd
    if "cl_nv_device_attribute_query" in extensions:
        capability = handle.compute_capability_major_nv, handle.compute_capability_minor_nv
        return 64 if capability in _NARROW_NVIDIA else 128
    return {INTEL: 8, NVIDIA: 128}.get(device._capabilities.vendor, 64)
