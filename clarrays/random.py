"""Random numbers on the device, modelled on `numpy.random`."""

from numpy.random import SeedSequence

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._random.generator import Generator, default_rng
from clarrays._random.legacy import (
    choice,
    exponential,
    normal,
    permutation,
    rand,
    randint,
    randn,
    random,
    seed,
    shuffle,
    standard_normal,
    uniform,
)

__all__ = [
    "Generator",
    "SeedSequence",
    "choice",
    "default_rng",
    "exponential",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]
__getattr__ = missing_names(__name__, "numpy.random")


_publish(__name__, follows="numpy.random")
