"""Functions on nested lists, tuples, dicts and dataclasses, as in `jax.tree`."""

from clarrays._core.namespaces import publish as _publish
from clarrays._transforms.trees import flatten, leaves, map, structure, unflatten

__all__ = ["flatten", "leaves", "map", "structure", "unflatten"]

_publish(__name__)
