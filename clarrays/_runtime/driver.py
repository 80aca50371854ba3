"""The calls that each launch makes, and reads of one element, sent straight to the OpenCL loader where it can be found.

pyopencl asks for an event with every launch, which doubles the time that a small kernel takes on the device. Where the
loader cannot be found, or reports an error, the call goes through pyopencl, which also raises that error.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pyopencl as cl
from pyopencl import _cl, enqueue_nd_range_kernel

_FewBytes = ctypes.c_char * 16


@cache
def _loader() -> ctypes.CDLL | None:
    """The library that pyopencl is linked with. Except on Windows, its extension also gives that one's functions."""
    library = str(_cl.__file__)
    if sys.platform == "win32":  # a wheel brings its own
        library = str(next(Path(library).parents[1].glob("pyopencl.libs/opencl*.dll"), "OpenCL.dll"))
    try:
        loader = ctypes.CDLL(library)
    except OSError:
        return None
    return loader if hasattr(loader, "clEnqueueNDRangeKernel") and hasattr(loader, "clSetKernelArg") else None


class Enqueuer(NamedTuple):
    """Launches a kernel with the arguments that it holds. If `direct()` is not 0, call `through_pyopencl()`."""

    direct: Callable[[], int]
    through_pyopencl: Callable[[], object]

    @staticmethod
    def of(commands: cl.CommandQueue, kernel: cl.Kernel, items: int, group: int) -> Enqueuer:
        def through_pyopencl() -> object:
            return enqueue_nd_range_kernel(commands, kernel, (items,), (group,))

        sizes = (ctypes.byref(ctypes.c_size_t(size)) for size in (items, group))
        return Enqueuer(partial(enqueuer_of_any_size(commands, kernel), *sizes, 0, None, None), through_pyopencl)


def enqueuer_of_any_size(commands: cl.CommandQueue, kernel: cl.Kernel) -> Callable[..., int]:
    """It takes the last five arguments of `clEnqueueNDRangeKernel`. If it does not give 0, go through pyopencl."""
    if not (loader := _loader()):
        return lambda *_: 1
    handles = (ctypes.c_void_p.from_param(x.int_ptr) for x in (commands, kernel))
    return partial(loader.clEnqueueNDRangeKernel, *handles, 1, None)


def reader(commands: cl.CommandQueue) -> Callable[[cl.Buffer, int, int], bytes]:
    """It waits for a few bytes of a buffer, given where they start and their number."""
    loader, handle = _loader(), ctypes.c_void_p.from_param(commands.int_ptr)

    def read(buffer: cl.Buffer, start: int, nbytes: int) -> bytes:
        host, sizes = _FewBytes(), (ctypes.c_size_t(start), ctypes.c_size_t(nbytes))
        source = ctypes.c_void_p(buffer.int_ptr)
        if not loader or loader.clEnqueueReadBuffer(handle, source, 1, *sizes, host, 0, None, None):
            cl.enqueue_copy(commands, memoryview(host)[:nbytes], buffer, src_offset=start)
        return host.raw[:nbytes]

    return read


def set_bytes(kernel: cl.Kernel, place: int, value: bytes) -> None:
    """pyopencl's `set_arg` first tries the value as every other kind of argument, which takes microseconds."""
    loader = _loader()
    if not loader or loader.clSetKernelArg(ctypes.c_void_p(kernel.int_ptr), place, ctypes.c_size_t(len(value)), value):
        kernel.set_arg(place, value)


def bytes_setter(kernel: cl.Kernel, place: int, nbytes: int) -> Callable[[bytes], None]:
    """`set_bytes` for one argument that is set very often."""
    if not (loader := _loader()):
        return partial(kernel.set_arg, place)
    direct = partial(loader.clSetKernelArg, ctypes.c_void_p.from_param(kernel.int_ptr), place, ctypes.c_size_t(nbytes))
    return lambda value: kernel.set_arg(place, value) if direct(value) else None


def finish(commands: cl.CommandQueue, may_be_flushed: bool = True) -> None:
    """Wait for all work in the queue. On Mesa 22, `clFinish` alone does not wait for what has been flushed."""
    if may_be_flushed:
        cl.enqueue_marker(commands).wait()
    commands.finish()
