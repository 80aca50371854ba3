"""Random numbers on the device, after `numpy.random`."""

from numpy.random import SeedSequence

from clarrays._generator import Generator, default_rng
from clarrays._missing import missing_names

__all__ = ["Generator", "SeedSequence", "default_rng"]
__getattr__ = missing_names(__name__, "numpy.random", "draw from clarrays.random.default_rng(seed)")
