"""Devices, memory, programs and profiling: the only importer of pyopencl."""
