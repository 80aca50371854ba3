"""Buffers and queues that are shared with a user's own pyopencl code."""

from __future__ import annotations

from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from clarrays._runtime import driver
from clarrays._runtime.device import Device, describe
from clarrays._runtime.memory import Buffer
from clarrays._runtime.queue import Queue

_by_context: WeakValueDictionary[int, Device] = WeakValueDictionary()


def queue_of(device: Device) -> cl.CommandQueue:
    commands = device._queue.commands
    _by_context.setdefault(commands.context.int_ptr, device)
    return commands


def as_pyopencl(device: Device, buffer: Buffer, shape: Any, dtype: np.dtype, strides: Any, offset: int) -> Any:
    from pyopencl.array import Array

    if buffer is None:
        return Array(queue_of(device), shape, dtype)
    return Array(queue_of(device), shape, dtype, data=buffer, strides=strides, offset=offset)


def device_for(array: Any) -> Device:
    """The device of a `pyopencl.array.Array`, once the work on that is done. Another context is another device."""
    from pyopencl.array import Array

    if not isinstance(array, Array) or not isinstance(array.base_data, cl.MemoryObjectHolder | None):
        raise TypeError(f"from_pyopencl: needs a pyopencl.array.Array in a buffer, not {type(array).__name__}")
    context, theirs = array.context, array.queue
    assert context is not None
    device = _by_context.get(context.int_ptr)
    array.finish()
    if theirs and (device is None or theirs != device._queue.commands):
        # Before a new queue corrects PoCL's name for the processor, as their work may be compiling.
        driver.finish(theirs)
    if device is None:
        described = describe(theirs.device if theirs else context.devices[0])
        if described._capabilities.float_atomics == "amd":  # any of their buffers may lie in the host's memory
            described = replace(described, _capabilities=replace(described._capabilities, float_atomics=""))
        device = _by_context[context.int_ptr] = replace(described, platform=f"{described.platform}, in your context")
        is_in_order = theirs and not theirs.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        commands = theirs if is_in_order else cl.CommandQueue(context)
        vars(device)["_queue"] = Queue(device._handle, device._capabilities, commands)
    flags = array.base_data.flags if array.base_data else 0
    if device._capabilities.float_atomics == "amd" and flags & (
        cl.mem_flags.ALLOC_HOST_PTR | cl.mem_flags.USE_HOST_PTR
    ):
        raise ValueError(
            "from_pyopencl: this card's atomic sums can miss a buffer in the host's memory; "
            "make it without ALLOC_HOST_PTR and USE_HOST_PTR, or in a context of your own"
        )
    return device
