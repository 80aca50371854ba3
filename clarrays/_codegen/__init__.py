"""The parts that kernels are written from: expressions, C types, walks and atomics."""
