"""Linear operators and iterative solvers."""
