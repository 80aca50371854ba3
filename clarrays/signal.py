"""SciPy's `signal`: filters, resampling and spectra."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._signal import filtering as _filtering
from clarrays._signal import spectral as _spectral
from clarrays._signal.filtering import *  # noqa: F403
from clarrays._signal.spectral import *  # noqa: F403

__all__: list[str] = []
__all__ += _filtering.__all__
__all__ += _spectral.__all__
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "scipy.signal")

_publish(__name__, follows="scipy.signal")
