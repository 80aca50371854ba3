"""Builds programs, and keeps them on disk for the drivers that do not do so themselves.

pyopencl's cache would hand a damaged binary to the driver, and Mesa aborts on one. Here each has a checksum.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from clarrays._runtime import pocl, pocl_source
from clarrays._runtime.caches import own_folder, replace_file, trim
from clarrays._runtime.source import ProgramSource

_CHECKSUM_BYTES = sha256().digest_size
_LIMIT_BYTES = 256 * 2**20

# Trimming lists the whole folder, so a process does it at its first store, and then once for each 16th of the limit.
_bytes_until_trim = 0


def build(context: cl.Context, handle: cl.Device, source: ProgramSource, options: list[str]) -> cl.Program:
    options = options + pocl.cache_options(handle)

    def built(*contents: object, more: Sequence[str] = ()) -> cl.Program:
        program = cl.Program(context, *contents)  # type: ignore[call-overload]
        return program.build([*options, *more], [handle], cache_dir=False)

    if has_src_build_cache(handle):
        if pocl.is_wheel(handle):
            with suppress(cl.Error):  # then the plain source either builds, or gives the right message
                return built(pocl_source.quick_to_build(source), more=[pocl_source.SKIP_OPTION])
        return built(source.text())
    identity = repr((handle.platform.version, handle.name, handle.driver_version, options, source.text()))
    file = own_folder() / "kernels" / sha256(identity.encode()).hexdigest()
    with suppress(OSError, cl.Error):
        stored = file.read_bytes()
        checksum, binary = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == sha256(binary).digest():
            with suppress(OSError):
                os.utime(file)  # so that the least recently used go first
            return built([handle], [binary])
    program = built(source.text())
    binary = bytes(program.binaries[program.devices.index(handle)])
    with suppress(OSError):
        _store(file, sha256(binary).digest() + binary)
    if handle.platform.name == "Intel(R) OpenCL" and handle.type & cl.device_type.CPU:
        return built([handle], [binary])  # one from source holds 4 MB of the compiler's data for as long as it lives
    return program


def _store(file: Path, content: bytes) -> None:
    global _bytes_until_trim
    replace_file(file, content)
    _bytes_until_trim -= len(content)
    if _bytes_until_trim < 0:
        _bytes_until_trim = _LIMIT_BYTES // 16
        trim(file.parent, _LIMIT_BYTES - _bytes_until_trim)
