"""Least squares and minimisation, modelled on `scipy.optimize`. They work under `jit`, `vmap` and `grad`."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._optimize.fitting import OptimizeWarning, curve_fit, least_squares
from clarrays._optimize.minimizing import minimize
from clarrays._optimize.problem import OptimizeResult

__all__ = ["OptimizeResult", "OptimizeWarning", "curve_fit", "least_squares", "minimize"]
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "scipy.optimize")

_publish(__name__, follows="scipy.optimize")
