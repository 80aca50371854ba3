"""Distances between all pairs of points, modelled on `scipy.spatial.distance`."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names as _missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._spatial.condensed import squareform
from clarrays._spatial.pairwise import cdist, pdist

__all__ = ["cdist", "pdist", "squareform"]

if not TYPE_CHECKING:
    __getattr__ = _missing_names(__name__, "scipy.spatial.distance")
_publish(__name__, follows="scipy.spatial.distance")
