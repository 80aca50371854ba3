"""Builds programs, and keeps them on disk for the drivers that do not do so themselves.

pyopencl's cache would hand a damaged binary to the driver, and Mesa aborts on one. Here each has a checksum.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from clarrays._runtime import batches, pocl, pocl_source
from clarrays._runtime.caches import Shelf
from clarrays._runtime.source import ProgramSource

_BINARIES = Shelf("kernels", 256 * 2**20)
# Those whose compilers several threads may call at once. Oclgrind's, for one, has no locks.
_THREAD_SAFE_PLATFORMS = "NVIDIA CUDA", "AMD Accelerated", "Intel(R) OpenCL", "Portable Computing Language"


def build(context: cl.Context, handle: cl.Device, source: ProgramSource, options: list[str]) -> cl.Program:
    side_by_side = handle.platform.name.startswith(_THREAD_SAFE_PLATFORMS)
    return batches.build(partial(_build, context, handle, options), source, side_by_side)


def _build(context: cl.Context, handle: cl.Device, options: list[str], source: ProgramSource) -> cl.Program:
    options = options + pocl.cache_options(handle)

    def built(*contents: object, more: Sequence[str] = ()) -> cl.Program:
        program = cl.Program(context, *contents)  # type: ignore[call-overload]
        return program.build([*options, *more], [handle], cache_dir=False)

    if has_src_build_cache(handle):
        if pocl.is_wheel(handle):
            with suppress(cl.Error):  # then the plain source either builds, or gives the right message
                return built(pocl_source.quick_to_build(source), more=[pocl_source.SKIP_OPTION])
        return built(source.text())
    identity = handle.platform.version, handle.name, handle.driver_version, options, source.text()
    if binary := _BINARIES.load(identity):
        with suppress(cl.Error):
            return built([handle], [binary])
    program = built(source.text())
    binary = bytes(program.binaries[program.devices.index(handle)])
    _BINARIES.store(identity, binary)
    if handle.platform.name == "Intel(R) OpenCL" and handle.type & cl.device_type.CPU:
        return built([handle], [binary])  # one from source holds 4 MB of the compiler's data for as long as it lives
    return program
