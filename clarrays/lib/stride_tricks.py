"""Where NumPy keeps `sliding_window_view`."""

from clarrays._core.missing import missing_names
from clarrays._numpy.grids import sliding_window_view

__all__ = ["sliding_window_view"]
__getattr__ = missing_names(__name__, "numpy.lib.stride_tricks")
