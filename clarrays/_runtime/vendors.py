"""The makers of GPUs, their drivers, and which of their cards in this machine lack one."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clarrays._runtime.capabilities import AMD, INTEL, NVIDIA
from clarrays._runtime.device import Device

DRIVERS = {
    NVIDIA: ("NVIDIA", "the display driver (Debian and Ubuntu: also nvidia-opencl-icd)"),
    AMD: ("AMD", "ROCm's rocm-opencl-runtime, or Mesa's mesa-opencl-icd with RUSTICL_ENABLE=radeonsi"),
    INTEL: ("Intel", "intel-opencl-icd"),
}

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_DISPLAY_CLASS, _ACCELERATOR_CLASS = 0x03, 0x12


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
