"""Initial value problems, modelled on `scipy.integrate`."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._integrate.ivp import OdeResult, solve_ivp

__all__ = ["OdeResult", "solve_ivp"]
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "scipy.integrate")


_publish(__name__, follows="scipy.integrate")
