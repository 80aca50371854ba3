"""Devices, memory, programs and profiling: the only importer of pyopencl."""

from clarrays._runtime import caches

caches.choose_folders()
