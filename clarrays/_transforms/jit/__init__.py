"""`jit`: from a trace to a graph, to fused kernels, to the steps that each call replays."""
