"""Solvers for sparse systems, modelled on `scipy.sparse.linalg`."""

__all__: list[str] = []
