"""The parts of `numpy.lib`."""

from clarrays.lib import stride_tricks

__all__ = ["stride_tricks"]
