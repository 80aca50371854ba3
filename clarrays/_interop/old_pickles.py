"""Stand-ins for the private modules that a release's pickles name, and that are gone.

A pickle names a function or class by the module that defined it. A stand-in finds the name in a public module when
it is asked, so nothing here depends on where the definition is now.
"""

from __future__ import annotations

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any, get_type_hints

# By public module, the private ones that defined its names in 0.1.0, and the classes of results in 0.2.0.
_MOVED = {
    "clarrays": [
        *("_accumulation", "_array_api", "_comparing", "_creation", "_cumulative", "_data_types", "_dlpack"),
        *("_einsum", "_elementwise", "_files", "_grids", "_indexing", "_jit", "_jit.jitted", "_joining"),
        *("_linear_algebra", "_manipulation", "_nan_reductions", "_numerical", "_pad", "_quantiles", "_reductions"),
        *("_repeat", "_sets", "_sorting", "_stacking", "_statistics", "_transforms.custom", "_transforms.gradients"),
        *("_ufuncs", "_ufuncs.user", "_numpy.sets"),
    ],
    "clarrays.linalg": ["_matrices", "_norms"],
    "clarrays.random": ["_generator", "_legacy_random"],
}
# The classes of results have no public name, and are found through the functions that return them.
_RETURNED_BY = {
    "UniqueAllResult": "unique_all",
    "UniqueCountsResult": "unique_counts",
    "UniqueInverseResult": "unique_inverse",
}


def _find(old: str, public: str, name: str) -> Any:
    package, home = sys.modules["clarrays"], sys.modules.get(public)
    if (old, name) == ("clarrays._matrices", "cross_along"):
        return package.cross
    if old.endswith("sets") and name in _RETURNED_BY:
        return get_type_hints(getattr(package, _RETURNED_BY[name]))["return"]
    if name in getattr(home, "__all__", ()):
        return getattr(home, name)
    raise AttributeError(f"module {old!r} has no attribute {name!r}")


def _install() -> None:
    for public, privates in _MOVED.items():
        for private in privates:
            old = f"clarrays.{private}"
            stand_in = module_from_spec(ModuleSpec(old, None))
            vars(stand_in)["__getattr__"] = partial(_find, old, public)
            sys.modules.setdefault(old, stand_in)


_install()
