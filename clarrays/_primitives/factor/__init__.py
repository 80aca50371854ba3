"""The kernels of the factorisations. `_linalg/algorithms/` puts them together."""
