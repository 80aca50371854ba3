"""`sliding_window_view`, under the module name that NumPy uses for it."""

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._numpy.creation.grids import sliding_window_view

__all__ = ["sliding_window_view"]
__getattr__ = missing_names(__name__, "numpy.lib.stride_tricks")


_publish(__name__, follows="numpy.lib.stride_tricks")
