"""SciPy's `ndimage`: filters, interpolation, morphology and measurements of N-d images."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._ndimage import filters as _filters
from clarrays._ndimage import interpolation as _interpolation
from clarrays._ndimage import regions as _regions
from clarrays._ndimage.filters import *  # noqa: F403
from clarrays._ndimage.interpolation import *  # noqa: F403
from clarrays._ndimage.regions import *  # noqa: F403

__all__: list[str] = []
__all__ += _filters.__all__
__all__ += _interpolation.__all__
__all__ += _regions.__all__
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "scipy.ndimage")

_publish(__name__, follows="scipy.ndimage")
