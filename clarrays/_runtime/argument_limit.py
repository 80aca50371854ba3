"""Keeps a kernel's arguments within the bytes that its device allows, which are 1,024 on AMD's cards.

Every program passes through `within_limit` before a driver sees it. What outgrows the limit is mostly the structs of
sizes and strides, as they grow with the axes and the operands. Such a kernel then reads its structs from buffers.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

import pyopencl as cl

from clarrays._runtime.device import Device
from clarrays._runtime.fallback import Refusal
from clarrays._runtime.source import KernelSource, Parameter, ProgramSource

if TYPE_CHECKING:
    from clarrays._runtime.launches import Launch

PROMISED_BYTES = 1024  # on every device
WRAPPERS_BYTES = 64  # left free for the parameters that `kernels/wrappers/` add
_PACKED_OFFSET_BYTES = 8  # that `wrappers/packed.mako` adds for each pointer


class TooManyArguments(Refusal, ValueError):
    """An optional form gives way to the next. From the plainest, it reaches the user."""


def has_room(device: Device, parameters: Iterable[Parameter]) -> bool:
    """Whether a kernel with these parameters fits, even when it is wrapped."""
    nbytes = sum(x.nbytes + _PACKED_OFFSET_BYTES * x.is_pointer for x in parameters)
    return nbytes + WRAPPERS_BYTES <= device._capabilities.most_argument_bytes


def room_for_numbers(device: Device, arrays: int) -> int:
    """How many numbers of 8 bytes fit beside so many arrays, each of which is a pointer and an offset."""
    return (device._capabilities.most_argument_bytes - WRAPPERS_BYTES - arrays * (16 + _PACKED_OFFSET_BYTES)) // 8


def within_limit(device: Device, source: ProgramSource) -> ProgramSource:
    return ProgramSource(tuple(part if isinstance(part, str) else _fitted(device, part) for part in source.parts))


def _fitted(device: Device, kernel: KernelSource) -> KernelSource:
    if not has_room(device, kernel.parameters):
        kernel = _reading_structs(kernel)
    nbytes, limit = sum(x.nbytes for x in kernel.parameters), device._capabilities.most_argument_bytes
    if nbytes > limit:
        raise TooManyArguments(
            f"{kernel.name}: its arguments take {nbytes:,} bytes, and {device.name} allows {limit:,}; "
            "use fewer arrays in one operation"
        )
    return kernel


def _reading_structs(kernel: KernelSource) -> KernelSource:
    parameters = tuple(
        Parameter(f"{x.name}_in_buffer", f"__global {x.type} *", "input") if x.is_struct else x
        for x in kernel.parameters
    )
    copies = "".join(f"    {x} = *{x.name}_in_buffer;\n" for x in kernel.parameters if x.is_struct)
    return kernel._replace(parameters=parameters, body=copies + kernel.body)


def with_structs_in_buffers(device: Device, launch: Launch) -> Launch:
    """The launch, with a buffer for each struct that `within_limit` has moved into one."""
    pairs = zip(launch.kernel.parameters, launch.arguments, strict=True)
    arguments = (_buffer_of(device, x) if own.is_pointer and isinstance(x, bytes) else x for own, x in pairs)
    return launch._replace(arguments=tuple(arguments))


@lru_cache(maxsize=256)
def _buffer_of(device: Device, struct: bytes) -> cl.Buffer:
    """It is no array's, so it lies outside the pool."""
    queue, flags = device._queue, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    with queue.lock:
        return cl.Buffer(queue.commands.context, flags, hostbuf=struct)
