"""The makers of GPUs, the drivers for each system, and which cards in this machine lack one."""

import platform
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clarrays._runtime.device import Device
from clarrays._runtime.families import AMD, INTEL, NVIDIA

DRIVERS = {
    NVIDIA: ("NVIDIA", "the display driver (Debian and Ubuntu: also nvidia-opencl-icd)"),
    AMD: ("AMD", "ROCm's rocm-opencl-runtime, or Mesa's mesa-opencl-icd with RUSTICL_ENABLE=radeonsi"),
    INTEL: ("Intel", "intel-opencl-icd"),
}

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_DISPLAY_CLASS, _ACCELERATOR_CLASS = 0x03, 0x12


def no_device_advice() -> str:
    if sys.platform == "darwin":
        return (
            "clarrays found no usable OpenCL device. On macOS, pip's pyopencl reaches only Apple's own driver, which "
            "may offer none in a virtual machine. To run on the CPU, make a conda environment whose pyopencl can load "
            "other drivers, and install clarrays there:\n  conda create -n clarrays -c conda-forge pip pyopencl pocl"
        )
    if sys.platform == "win32":
        remedies = {"a GPU": "the display driver from AMD, Intel or NVIDIA, which includes OpenCL"}
        if sysconfig.get_platform() == "win-amd64":
            remedies["no GPU"] = (
                'pip install "intel-opencl-rt==2026.*" (for AMD\'s processors too), '
                "which needs Microsoft's Visual C++ Redistributable"
            )
    else:
        remedies = dict(DRIVERS.values())
        if platform.machine() == "x86_64" and platform.libc_ver()[0] == "glibc":
            remedies["no GPU"] = "pip install pocl-binary-distribution"
        else:
            remedies["no GPU"] = "PoCL, from your distribution (Debian and Ubuntu: pocl-opencl-icd)"
    lines = (f"\n  {hardware + ':':7} {remedy}" for hardware, remedy in remedies.items())
    return "clarrays found no usable OpenCL device. Install the OpenCL driver for your hardware:" + "".join(lines)


def missing_drivers(offered: Iterable[Device]) -> list[str]:
    """Advice for each vendor that has a GPU in this machine, but none among `offered`. Only Linux is searched."""
    missing = _vendors_of_cards() - {device._capabilities.vendor for device in offered if device.kind == "gpu"}
    return [
        f"This machine has an {name} GPU, but no OpenCL driver offers it. Install {driver}."
        for vendor, (name, driver) in DRIVERS.items()
        if vendor in missing
    ]


def _vendors_of_cards() -> set[int]:
    vendors = set()
    with suppress(OSError):
        for card in _PCI_DEVICES.iterdir():
            vendor, kind = int((card / "vendor").read_text(), 16), int((card / "class").read_text(), 16) >> 16
            # AMD's Instinct cards count as accelerators. So do Intel's neural units, which are no GPUs.
            if kind == _DISPLAY_CLASS or (kind, vendor) == (_ACCELERATOR_CLASS, AMD):
                vendors.add(vendor)
    return vendors
