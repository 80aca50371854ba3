"""The Bessel functions of any real order, which are also called cylinder functions."""

from __future__ import annotations

from functools import cache

from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._special.records import refused, special


def _of_any_order(name: str, summary: str, family: str, n: int = 0, order: str = "x") -> Ufunc:
    """The `n`-th derivative of a family's function. One kernel sums its recurrence, with exact orders and limits."""
    return special(
        name,
        summary,
        f"real_{family}({order}, y, {n})",
        refused(f"{family if n else name} has no gradient for its order"),
        lambda g, x, y: g * _derivative(family, n + 1, order)(x, y),
        vectorises=False,
    )


@cache
def _derivative(family: str, n: int, order: str) -> Ufunc:
    name = f"{family}_derivative_{n}" + ("" if order == "x" else "_of_whole_order")
    return _of_any_order(name, f"A derivative of `{family}` in x.", family, n, order)


def _of_one_order(name: str, family: str, order: int, code: str = "{}") -> Ufunc:
    return special(
        name,
        f"{family}({order}, x).",
        code.format(f"real_{family}({order}, x, 0)"),
        lambda g, x: g * _derivative(family, 1, "x")(order, x),
        vectorises=False,
    )


jv = _of_any_order("jv", "J(v, x), the Bessel function of the first kind and real order v.", "jv")
yv = _of_any_order("yv", "Y(v, x), the Bessel function of the second kind and real order v.", "yv")
iv = _of_any_order("iv", "I(v, x), the modified Bessel function of the first kind and real order v.", "iv")
kv = _of_any_order("kv", "K(v, x), the modified Bessel function of the second kind and real order v.", "kv")
ive = _of_any_order("ive", "`iv(v, x) exp(-|x|)`.", "ive")
kve = _of_any_order("kve", "kv(v, x) exp(x).", "kve")
yn = _of_any_order("yn", "yv(n, x), with n truncated to a whole number.", "yv", order="trunc(x)")
kn = _of_any_order("kn", "kv(n, x), with n truncated to a whole number.", "kv", order="trunc(x)")

y0, y1 = (_of_one_order(f"y{order}", "yv", order) for order in (0, 1))
k0, k1 = (_of_one_order(f"k{order}", "kv", order) for order in (0, 1))
# SciPy's vanish at infinity, where its `kve` is NaN.
k0e, k1e = (_of_one_order(f"k{order}e", "kve", order, "x == INFINITY ? 0 : {}") for order in (0, 1))
