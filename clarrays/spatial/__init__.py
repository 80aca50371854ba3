"""SciPy's `spatial`."""

from clarrays._core.namespaces import missing_names as _missing_names
from clarrays.spatial import distance

__all__ = ["distance"]

__getattr__ = _missing_names(__name__, "scipy.spatial")
