"""`sliding_window_view`, under the module name that NumPy uses for it."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._numpy.creation.grids import sliding_window_view

__all__ = ["sliding_window_view"]
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "numpy.lib.stride_tricks")


_publish(__name__, follows="numpy.lib.stride_tricks")
