"""Builds programs, and keeps them on disk for the drivers that do not do so themselves.

pyopencl's cache would hand a damaged binary to the driver, and Mesa aborts on one. Here each has a checksum.
"""

from __future__ import annotations

from contextlib import suppress
from hashlib import sha256

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from clarrays._runtime.caches import own_folder, replace_file

_CHECKSUM_BYTES = sha256().digest_size


def build(context: cl.Context, handle: cl.Device, source: str, options: list[str]) -> cl.Program:
    def built(*contents: object) -> cl.Program:
        return cl.Program(context, *contents).build(options, [handle], cache_dir=False)  # type: ignore[call-overload]

    if has_src_build_cache(handle):
        return built(source)
    identity = repr((handle.platform.version, handle.name, handle.driver_version, options, source))
    file = own_folder() / "kernels" / sha256(identity.encode()).hexdigest()
    with suppress(OSError, cl.Error):
        stored = file.read_bytes()
        checksum, binary = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == sha256(binary).digest():
            return built([handle], [binary])
    program = built(source)
    binary = bytes(program.binaries[program.devices.index(handle)])
    with suppress(OSError):
        replace_file(file, sha256(binary).digest() + binary)
    return program
