"""From a trace to fused kernels: its graph, which operations share a kernel, and the code of each."""
