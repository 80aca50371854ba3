"""The part of `numpy.lib` that clarrays has: `stride_tricks`."""

from clarrays.lib import stride_tricks

__all__ = ["stride_tricks"]
