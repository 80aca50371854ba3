"""The assertions of `numpy.testing`, for device arrays. They fetch the arrays, so `jit` and `vmap` refuse them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, to_host
from clarrays._core.namespaces import missing_names
from clarrays._core.trees import is_sparse, tree_map
from clarrays._core.views import is_scalar

__all__ = [
    "assert_",
    "assert_allclose",
    "assert_almost_equal",
    "assert_approx_equal",
    "assert_array_almost_equal",
    "assert_array_almost_equal_nulp",
    "assert_array_equal",
    "assert_array_less",
    "assert_array_max_ulp",
    "assert_equal",
    "assert_raises",
    "assert_raises_regex",
]


def _fetched(x: Any) -> Any:
    if not isinstance(x, CLArray):
        return x
    return to_host(x)[()] if is_scalar(x) else to_host(x)


def _assertion(name: str, *, fetches: bool = True) -> Callable[..., Any]:
    """It looks up NumPy's at the call, as `numpy.testing` is slow to import."""

    def assertion(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True  # pytest then shows the caller's line
        if fetches:
            arguments, options = tree_map(_fetched, (arguments, options), is_sparse)
        return getattr(np.testing, name)(*arguments, **options)

    assertion.__name__ = assertion.__qualname__ = name
    assertion.__doc__ = f"`numpy.testing.{name}`{', on host copies of any device arrays' * fetches}."
    return assertion


assert_ = _assertion("assert_")
assert_allclose = _assertion("assert_allclose")
assert_almost_equal = _assertion("assert_almost_equal")
assert_approx_equal = _assertion("assert_approx_equal")
assert_array_almost_equal = _assertion("assert_array_almost_equal")
assert_array_almost_equal_nulp = _assertion("assert_array_almost_equal_nulp")
assert_array_equal = _assertion("assert_array_equal")
assert_array_less = _assertion("assert_array_less")
assert_array_max_ulp = _assertion("assert_array_max_ulp")
assert_equal = _assertion("assert_equal")
assert_raises = _assertion("assert_raises", fetches=False)
assert_raises_regex = _assertion("assert_raises_regex", fetches=False)

__getattr__ = missing_names(__name__, "numpy.testing")
