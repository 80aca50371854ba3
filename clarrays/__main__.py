"""`python -m clarrays`: lists the devices, or checks, times or tunes one."""

import argparse
import platform
import sys
from importlib.metadata import version

import numpy as np

from clarrays import Device, __version__, default_device, devices
from clarrays._cli.bench import bench
from clarrays._cli.check import check
from clarrays._cli.tune import tune
from clarrays._runtime.vendors import missing_drivers
from clarrays._tuning.races import FAMILIES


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


def _description(device: Device) -> str:
    """For a report that a user sends."""
    return (
        f"clarrays {__version__}, pyopencl {version('pyopencl')}, NumPy {np.__version__}\n"
        f"Python {platform.python_version()} on {platform.platform()}\n"
        + _report(devices().index(device), device, chosen=False)
    )


def _main() -> None:
    parser = argparse.ArgumentParser("python -m clarrays", description="List the OpenCL devices and their limits.")
    parser.add_argument("--version", action="version", version=f"clarrays {__version__}")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("check", help="compare every primitive with NumPy on the chosen device, and print a report")
    commands.add_parser("bench", help="time each family of kernels on the chosen device, and print a report")
    tuning = commands.add_parser("tune", help="find and store the fastest tilings for the chosen device")
    tuning.add_argument(
        "--candidates", type=_positive, metavar="N", help="try at most N tilings for each kind of shape"
    )
    arguments = parser.parse_args()
    for advice in missing_drivers(devices()):
        print(advice)
    try:
        chosen = default_device()
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
    if arguments.command == "check":
        sys.exit(not check(_description(chosen)))
    if arguments.command == "bench":
        return bench(chosen, _description(chosen))
    if arguments.command == "tune":
        try:
            return tune(chosen, FAMILIES, arguments.candidates)
        except OSError as error:
            sys.exit(f"cannot store the tuning: {error}; set CLARRAYS_CACHE_DIR to a folder that can be written")
        except KeyboardInterrupt:
            sys.exit("stopped; the stored tuning is unchanged")
    for index, device in enumerate(devices()):
        print(_report(index, device, device is chosen))
    print("Set CLARRAYS_DEVICE to an index, gpu, cpu or part of a name to choose another.")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


if __name__ == "__main__":
    _main()
