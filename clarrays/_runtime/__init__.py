"""Devices, memory, programs and profiling: the only importer of pyopencl."""

from clarrays._runtime import caches

caches.avoid_unwritable_folders()
