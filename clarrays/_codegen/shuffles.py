"""Builds a template that uses `kernels/codegen/shuffles.mako`."""

from collections.abc import Hashable
from functools import partial

from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.programs import Program, program
from clarrays._runtime.racing import trusts


def program_with_shuffles(device: Device, template: str, **parameters: Hashable) -> Program:
    """As `program`, with the device's shuffles if it has any and its driver builds them."""
    plain, shuffles = partial(program, device, template, **parameters), device._capabilities.shuffles
    return first_working([partial(plain, shuffles=shuffles)] if shuffles and trusts(device, "shuffles") else [], plain)
