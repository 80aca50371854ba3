"""The parts of a length, which has a corner at zero. Its first derivative is zero there, like that of `abs`.

That zero would make the second derivative of a squared length zero too. So second derivatives are NaN where the sides
of a zero length move. Sides that stay zero, such as those from a point to itself, add nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from clarrays._codegen.scalar import Gradient, ScalarOp, like, promoted
from clarrays._core.array import CLArray
from clarrays._numpy.ufuncs.slopes import divide_or_zero
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._primitives.map.op import where


def _op(name: str, code: Mapping[str, str], reverse: Sequence[Gradient], forward: Sequence[Gradient] = ()) -> Ufunc:
    return Ufunc._of(ScalarOp(name, promoted, code, reverse, tangents=forward), name)


# Where one operation has both the sides and the length.

_ALONG = {
    "f": "x * (z == 0 ? 0 : isinf(y) ? sign(y) : DIVIDE(y, z))",
    "c": "complex_multiply(x, z.x == 0 || isinf(z.x) ? complex_sign(y) : complex_over_real(y, z.x))",
}


def _turn(g: CLArray, factor: CLArray, length: CLArray, move: CLArray) -> CLArray:
    return factor * divide_or_zero(g, length) * where((length == 0) & (move != 0), math.nan, g.real.dtype.type(1))


def _by_length(g: CLArray, z: CLArray, out: CLArray) -> CLArray:
    return -g * divide_or_zero(out, z)


# x times the side y over the length z. In the first, x is the length's gradient, and in the second the side's tangent.
along: Ufunc = _op(
    "along",
    _ALONG,
    [lambda g, y, z: moved_along(g, y, z), lambda g, x, z: _turn(g, x, z, g), _by_length],
    [lambda g, y, z: along(g, y, z), lambda g, x, z: _turn(g, x, z, g), _by_length],
)
moved_along: Ufunc = _op(
    "moved_along",
    _ALONG,
    [lambda g, y, z: along(g, y, z), lambda g, x, z: _turn(g, x, z, x), _by_length],
    [lambda g, y, z: moved_along(g, y, z), lambda g, x, z: _turn(g, x, z, x), _by_length],
)

# Where a sum lies between them. Only the root knows of the corner, so it passes its infinite slope back. The terms,
# which are zero, make zero of that, and NaN if they move. So only sums and positive factors may lie between.


def _by_root(g: CLArray, y: CLArray, out: CLArray) -> CLArray:
    return -g * divide_or_zero(out, y)


def _over_root(name: str, at_corner: str, reverse: Gradient, forward: Gradient) -> Ufunc:
    code = {
        "f": f"y == 0 ? {at_corner} : DIVIDE(x, y + y)",
        "c": f"all(y == 0) ? (T)({at_corner.replace('x', 'x.x')}, 0) : complex_divide(x, y + y)",
    }
    return _op(name, code, [reverse, _by_root], [forward, _by_root])


# x times the slope of the root y, for a gradient, a tangent, and a tangent's own tangent.
_root_gradient: Ufunc = _over_root(
    "root_gradient", "INFINITY", lambda g, y: _root_tangent(g, y), lambda g, y: divide_or_zero(g, y + y)
)
_root_tangent: Ufunc = _over_root("root_tangent", "0", lambda g, y: _root_gradient(g, y), lambda g, y: _root_bend(g, y))
_root_bend: Ufunc = _over_root(
    "root_bend", "(x == 0 ? 0 : NAN)", lambda g, y: _root_gradient(g, y), lambda g, y: _root_bend(g, y)
)

# The square root of a sum of `squared_side`, `side_product` or `weighted_square`.
root_of_squares: Ufunc = Ufunc._of(
    ScalarOp(
        "root_of_squares",
        like(np.sqrt),
        {"f": "SQRT(x)", "c": "complex_sqrt(x)"},
        [lambda g, out: _root_gradient(g, out)],
        vectorises=True,
        tangents=[lambda g, out: _root_tangent(g, out)],
    ),
    "root_of_squares",
)

# The gradient x times a term's other factor y. Below these bounds, the sum of the terms may have underflowed to zero.
_term_gradient: Ufunc = _op(
    "term_gradient",
    {"f": "isinf(x) && fabs(y) < 1e-12 ? 0 : x * y", "d": "isinf(x) && fabs(y) < 1e-100 ? 0 : x * y"},
    [lambda g, y: _term_tangent(g, y), lambda g, x: _term_bend(x, g)],
    [lambda g, y: g * y, lambda g, x: _term_bend(x, g)],
)
# The tangent x of one factor times the other.
_term_tangent: Ufunc = _op(
    "term_tangent",
    {"f": "x * y"},
    [lambda g, y: _term_gradient(g, y), lambda g, x: _term_bend(g, x)],
    [lambda g, y: g * y, lambda g, x: g * x],
)
# The gradient x times the tangent y.
_term_bend: Ufunc = _op(
    "term_bend",
    {"f": "isinf(x) ? (y == 0 ? 0 : NAN) : x * y"},
    [lambda g, y: g * y, lambda g, x: _term_bend(x, g)],
)


squared_side: Ufunc = _op(
    "squared_side",
    {"iu": "(U)x * (U)x", "f": "x * x"},
    [lambda g, x: _term_gradient(g, x + x)],
    [lambda g, x: _term_tangent(g, x + x)],
)
# Both factors must be zero at a corner.
side_product: Ufunc = _op(
    "side_product",
    {"f": "x * y"},
    [lambda g, y: _term_gradient(g, y), lambda g, x: _term_gradient(g, x)],
    [lambda g, y: _term_tangent(g, y), lambda g, x: _term_tangent(g, x)],
)


def _by_weight(g: CLArray, x: CLArray, y: CLArray) -> CLArray:
    """A zero weight can make a length zero though its side is not, and that is a corner too."""
    return _term_gradient(g, where((g == math.inf) & (y == 0), 0, x * x))


# The square of x times the weight y.
weighted_square: Ufunc = _op(
    "weighted_square",
    {"f": "x * x * y"},
    [lambda g, x, y: _term_gradient(g, (x + x) * y), _by_weight],
    [lambda g, x, y: _term_tangent(g, (x + x) * y), lambda g, x: _term_tangent(g, x * x)],
)
