"""SciPy's `ndimage`: filters, interpolation, morphology and measurements of N-d images."""

from clarrays._ndimage.filters import *  # noqa: F403
from clarrays._ndimage.interpolation import *  # noqa: F403
from clarrays._ndimage.regions import *  # noqa: F403
