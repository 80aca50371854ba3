"""Finding and choosing elements by a condition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, INT64
from clarrays._core.layout import Role
from clarrays._core.trees import leaves, with_leaves
from clarrays._core.views import as_ndarray, role_of
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import as_input, asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.indexing.masked import Masked, call_elementwise
from clarrays._numpy.manipulation.shapes import reshape
from clarrays._numpy.operands import as_mask, as_operands
from clarrays._primitives.indexing.compact import coordinates
from clarrays._primitives.map import op as maps


@overload
def where(condition: Any, /) -> tuple[CLArray, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> CLArray: ...
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """`x` where `condition` is true, and `y` elsewhere. With neither, it is `nonzero(condition)`."""
    if x is None or y is None:
        if x is not y:
            raise ValueError("where: give both x and y, or neither")
        return nonzero(condition)
    if Masked in (type(condition), type(x), type(y)):
        return call_elementwise(where, condition, x, y)
    chosen = maps.where(*as_operands([condition, x, y]))
    return as_ndarray(chosen) if role_of(chosen) is Role.SCALAR else chosen


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> CLArray:
    """For each element, the value from `choicelist` whose condition is the first to be true, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: needs as many conditions as choices, not {len(condlist)} and {len(choicelist)}")
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(as_mask("select", condition, device_of([condlist, choicelist])), choice, result)
    return asarray(result)


def truth_of(x: Any) -> CLArray:
    return as_input(x).astype(BOOL, copy=False)


def nonzero(a: Any) -> tuple[CLArray, ...]:
    """The coordinates of the non-zero elements, as one vector for each axis."""
    flags = truth_of(a)
    if not flags.ndim:
        raise ValueError("nonzero: a 0-dimensional array has no coordinates; reshape it to one axis")
    return coordinates(flags)


def flatnonzero(a: Any) -> CLArray:
    """The positions of the non-zero elements in the flattened array."""
    return nonzero(reshape(truth_of(a), -1))[0]


def argwhere(a: Any) -> CLArray:
    """The coordinates of the non-zero elements, as a matrix with one row for each element."""
    flags = truth_of(a)
    if not flags.ndim:
        return empty((int(flags), 0), INT64, device=flags.device)
    return asarray(coordinates(flags)).T


def tree_where(condition: CLArray, first: Any, second: Any) -> Any:
    """`where`, for each pair of leaves of two trees."""
    return with_leaves(first, (where(condition, x, y) for x, y in zip(leaves(first), leaves(second), strict=True)))
