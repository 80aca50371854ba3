"""From a template to a kernel that can be launched."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Hashable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from clarrays._runtime.caches import damaged_pyopencl_cache
from clarrays._runtime.device import Device
from clarrays._runtime.profile import KernelRun, active_profiles
from clarrays._runtime.queue import building
from clarrays._runtime.templates import render

DriverError = cl.Error

_SIGNATURE = re.compile(r"void\s+(\w+)\s*\(([^)]*)\)\s*\{")
_COMMENT = re.compile(r"//.*")
_RAW_BYTES = np.dtype("V")


def build_log(error: cl.Error) -> str:
    """The compiler's own words, without pyopencl's around them."""
    return "\n".join(str(error).partition("(options:")[0].strip().splitlines()[2:]).strip()


class Program:
    """A built template, and those of its kernels that have been asked for."""

    def __init__(self, device: Device, source: str) -> None:
        self.queue = device._queue
        self.source = source
        self.built = self.queue.build(source)
        self._kernels: dict[str, Kernel] = {}

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            with building:
                if name not in self._kernels:
                    try:
                        self._kernels[name] = Kernel(self, name)
                    except sqlite3.Error as error:
                        raise damaged_pyopencl_cache(error) from error
        return self._kernels[name]


@lru_cache(maxsize=2048)
def program(device: Device, template: str, **parameters: Hashable) -> Program:
    """The template `kernels/<template>.mako`, rendered and built for `device`."""
    return Program(device, render(template, serial=device._serial, **parameters))


class Kernel:
    """Takes a buffer for each pointer, a Python int for each `offset_t`, and `bytes` for anything else."""

    def __init__(self, program: Program, name: str) -> None:
        self._name = name
        self._source, self._built, self._queue = program.source, program.built, program.queue
        self._kernel = cl.Kernel(program.built, name)
        parameters = dict(_SIGNATURE.findall(_COMMENT.sub("", program.source)))[name].split(",")
        dtypes = [None if "*" in text else np.int64 if "offset_t" in text else _RAW_BYTES for text in parameters]
        self._kernel.set_scalar_arg_dtypes(dtypes)
        self._pointers = [place for place, dtype in enumerate(dtypes) if dtype is None]
        self._values_of = itemgetter(*(place for place, dtype in enumerate(dtypes) if dtype is not None))
        self._values: Any = None  # the arguments other than buffers that the kernel holds now

    def launch(self, items: tuple[int, ...], group: tuple[int, ...], arguments: list[Any]) -> None:
        """Enqueue `items` work-items in groups of `group`."""
        if active_profiles.get():
            return self._launch_timed(items, group, arguments)
        queue, kernel, values = self._queue, self._kernel, self._values_of(arguments)
        with queue.lock:
            if values == self._values:
                try:
                    for place in self._pointers:
                        kernel.set_arg(place, arguments[place])
                except TypeError:  # before pyopencl 2026.1.3, only `set_args` takes None for a null pointer
                    kernel.set_args(*arguments)
            else:
                self._values = None  # in case of an interrupt
                kernel.set_args(*arguments)
                self._values = values
            event = enqueue_nd_range_kernel(queue.commands, kernel, items, group)
        queue.launches_left_in_batch -= 1
        if queue.launches_left_in_batch <= 0:
            queue.end_batch(event)

    def _launch_timed(self, items: tuple[int, ...], group: tuple[int, ...], arguments: list[Any]) -> None:
        self._queue.finish()  # nothing else orders the two queues
        with self._queue.lock:
            self._values = None
            self._kernel.set_args(*arguments)
            event = enqueue_nd_range_kernel(self._queue.timed_commands, self._kernel, items, group)
        event.wait()
        seconds = (event.profile.end - event.profile.start) * 1e-9
        for profile in active_profiles.get():
            profile.kernels.append(KernelRun(self._name, self._source, seconds, self._built))
