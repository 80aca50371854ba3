"""`poly1d`, and the functions of polynomials that return one if they are given one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from clarrays._core.array import CLArray, to_host
from clarrays._core.host_reads import refuse_if
from clarrays._core.traced_number import SCALAR_CLASSES, is_per_call
from clarrays._core.trees import leaves, tree_map
from clarrays._core.views import has_values
from clarrays._linalg.polynomials import poly, roots
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import other_arrays
from clarrays._numpy.creation.filled import full_like
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.mathematics import polynomials as of_vectors
from clarrays._numpy.mathematics.polynomials import aligned, as_polynomials, without_leading_zeros

Parameters = ParamSpec("Parameters")


def _is_poly1d(x: Any) -> bool:
    return isinstance(x, poly1d | np.poly1d)


def _coefficients(x: Any) -> Any:
    return x.coeffs if _is_poly1d(x) else x


def _also_of_poly1d(function: Callable[Parameters, Any]) -> Callable[Parameters, Any]:
    @wraps(function)
    def public(*arguments: Any, **options: Any) -> Any:
        on_vectors: Any = function
        result = on_vectors(*map(_coefficients, arguments), **{name: _coefficients(x) for name, x in options.items()})
        if not any(map(_is_poly1d, [*arguments, *options.values()])):
            return result
        return tuple(map(poly1d, result)) if isinstance(result, tuple) else poly1d(result)

    return public


polyadd, polysub = _also_of_poly1d(of_vectors.polyadd), _also_of_poly1d(of_vectors.polysub)
polymul, _divided = _also_of_poly1d(of_vectors.polymul), _also_of_poly1d(of_vectors.polydiv)
polyder, polyint = _also_of_poly1d(of_vectors.polyder), _also_of_poly1d(of_vectors.polyint)


def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    """The quotient and the remainder of two polynomials. Under a transform the remainder keeps its leading zeros."""
    if isinstance(v, poly1d) and v.order:
        refuse_if(v.coeffs[0] == 0, "polydiv: the divisor's leading coefficient is zero, which a transform cannot drop")
    quotient, remainder = _divided(u, v)
    return quotient, remainder


def polyval(p: Any, x: Any) -> Any:
    """The polynomial `p` at each of `x`, by Horner's rule. `jit` fuses its steps, one for each coefficient.

    If `x` is a `poly1d`, so is the result, which is their composition.
    """
    if not _is_poly1d(x):
        return of_vectors.polyval(_coefficients(p), x)
    outer, inner = as_polynomials("polyval", _coefficients(p), x.coeffs)
    value = full_like(inner, 0, shape=1)
    for coefficient in outer:
        value = of_vectors.polyadd(of_vectors.polymul(value, inner), coefficient)
    return poly1d(value)


_OF_POLY1D = {f.__name__: f for f in (polyadd, polysub, polymul, polydiv, polyder, polyint, polyval)}


def _is_number(x: Any) -> bool:
    return isinstance(x, SCALAR_CLASSES) or (isinstance(x, CLArray | np.ndarray) and not x.ndim)


def _operators(of_polynomials: Any, of_arrays: Any, *, scales: bool = False) -> tuple[Any, Any]:
    """The methods for `p + x` and `x + p`. As in NumPy, an array on the left takes `p` for its coefficients."""

    def combined(first: Any, second: Any) -> Any:
        if scales and (_is_number(first) or _is_number(second)):
            return poly1d(of_arrays(_coefficients(first), _coefficients(second)))
        return of_polynomials(first, second)

    def reflected(self: poly1d, other: Any) -> Any:
        is_array = isinstance(other, CLArray | np.ndarray) and other.ndim
        return of_arrays(other, self.coeffs) if is_array else combined(other, self)

    return combined, reflected


def _quotient(u: Any, v: Any) -> tuple[Any, Any]:
    return polydiv(poly1d(u), poly1d(v))


@dataclass(init=False, repr=False, eq=False)  # so that transforms take it for a container of its coefficients
class poly1d:
    """A polynomial whose coefficients are on a device, the highest power first, as `numpy.poly1d`.

    With `r`, the first argument holds its roots. Call it to evaluate it, and combine it by `+`, `-`, `*`, `/` and `**`.
    `p[k]` is the coefficient of the k-th power. Under a transform, leading zeros on the device are not dropped.
    """

    __module__ = "clarrays"
    __array_priority__ = 2.0  # so that NumPy leaves `host * p` to this class

    _coeffs: CLArray
    variable: str = field(metadata={"static": True})

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        self.variable = variable or (c_or_r.variable if _is_poly1d(c_or_r) else "x")
        given = poly(c_or_r) if r and not _is_poly1d(c_or_r) else _coefficients(c_or_r)
        (p,) = as_polynomials("poly1d", given)
        if device_of([given]) or any(map(is_per_call, leaves(given))):
            p = without_leading_zeros(p)
        else:  # the host can drop them, also under a transform
            p = p[len(p) - len(np.trim_zeros(np.atleast_1d(given), "f")) :]
        self._coeffs = p if p.size else full_like(p, 0, shape=1)

    @property
    def coeffs(self) -> CLArray:
        """The coefficients, the highest power first. They may be changed in place."""
        return self._coeffs

    @coeffs.setter
    def coeffs(self, values: CLArray) -> None:
        if values is not self._coeffs:  # it is at the end of `p.coeffs *= 2`
            raise AttributeError("poly1d: the coefficients cannot be replaced; write into them with `[...] =`")

    @property
    def order(self) -> int:
        """The degree."""
        return len(self._coeffs) - 1

    @property
    def roots(self) -> CLArray:
        """The roots, as `clarrays.roots` gives them."""
        return roots(self._coeffs)

    c = coef = coefficients = coeffs
    o, r = order, roots

    def deriv(self, m: int = 1) -> poly1d:
        """The `m`-th derivative."""
        return polyder(self, m)

    def integ(self, m: int = 1, k: Any = 0) -> poly1d:
        """The `m`-th antiderivative. `k` is the constant of every integration, or one for each."""
        return polyint(self, m, k)

    def __call__(self, val: Any) -> Any:
        return polyval(self, val)

    __add__, __radd__ = _operators(polyadd, operator.add)
    __sub__, __rsub__ = _operators(polysub, operator.sub)
    __mul__, __rmul__ = _operators(polymul, operator.mul, scales=True)
    __truediv__, __rtruediv__ = _operators(_quotient, operator.truediv, scales=True)

    def __neg__(self) -> poly1d:
        return poly1d(-self._coeffs)

    def __pos__(self) -> poly1d:
        return self

    def __pow__(self, val: Any) -> poly1d:
        if not _is_number(val) or int(val) != val or val < 0:
            raise ValueError(f"poly1d: the exponent must be a whole number that is not negative, not {val!r}")
        result = full_like(self._coeffs, 1, int, shape=1)
        for _ in range(int(val)):
            result = of_vectors.polymul(result, self._coeffs)
        return poly1d(result)

    def __eq__(self, other: Any) -> bool:
        if not _is_poly1d(other):
            return NotImplemented
        ours, theirs = aligned("poly1d", self._coeffs, other.coeffs)
        return bool((ours == theirs).all())

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Iterator[CLArray]:
        return iter(self._coeffs)

    def __getitem__(self, power: int) -> CLArray:
        if 0 <= (power := operator.index(power)) <= self.order:
            return self._coeffs[self.order - power]
        return full_like(self._coeffs, 0, shape=())[()]

    def __setitem__(self, power: int, value: Any) -> None:
        if (power := operator.index(power)) < 0:
            raise ValueError(f"poly1d: there is no negative power, such as {power}")
        p = self._coeffs if power <= self.order else pad(self._coeffs, (power - self.order, 0))
        p[-1 - power] = value
        self._coeffs = p

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._coeffs.__array__(dtype, copy)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if ours := _OF_POLY1D.get(function.__name__):  # NumPy's would return the coefficients alone
            return ours(*arguments, **options)
        as_array = _coefficients if CLArray in types else np.asarray
        arguments, options = tree_map(lambda x: as_array(x) if _is_poly1d(x) else x, (arguments, options), _is_poly1d)
        return function(*arguments, **options)

    def _text(self, form: Callable[[Any], str]) -> str:
        if not has_values(self._coeffs):
            return f"poly1d({self._coeffs!r})"
        return form(np.poly1d(to_host(self._coeffs), variable=self.variable))

    def __repr__(self) -> str:
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str)


other_arrays[lambda x: isinstance(x, poly1d)] = lambda p, device: (p.coeffs, device)
