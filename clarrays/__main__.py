"""`python -m clarrays`: lists the devices."""

import argparse
import sys

from clarrays import Device, __version__, default_device, devices


def _report(index: int, device: Device, chosen: bool) -> str:
    def yes_or_no(flag: bool) -> str:
        return "yes" if flag else "no"

    return (
        f"{index}: {device.name} ({device.kind}){'  <- chosen' if chosen else ''}\n"
        f"   {device.vendor}, {device.platform}, driver {device.driver}\n"
        f"   memory {device.memory_bytes / 2**30:.1f} GiB, largest array {device.max_buffer_bytes / 2**30:.1f} GiB, "
        f"local memory {device.local_memory_bytes // 1024} KiB\n"
        f"   {device.compute_units} compute units, groups of up to {device.max_group_size}, "
        f"float64 {yes_or_no(device.has_float64)}, 64-bit atomics {yes_or_no(device.has_atomics64)}"
    )


def _main() -> None:
    parser = argparse.ArgumentParser("python -m clarrays", description="List the OpenCL devices and their limits.")
    parser.add_argument("--version", action="version", version=f"clarrays {__version__}")
    parser.parse_args()
    try:
        chosen = default_device()
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
    for index, device in enumerate(devices()):
        print(_report(index, device, device is chosen))
    print("Set CLARRAYS_DEVICE to an index, gpu, cpu or part of a name to choose another.")


if __name__ == "__main__":
    _main()
