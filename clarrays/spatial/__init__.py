"""SciPy's `spatial`."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names as _missing_names
from clarrays.spatial import distance

__all__ = ["distance"]

if not TYPE_CHECKING:
    __getattr__ = _missing_names(__name__, "scipy.spatial")
