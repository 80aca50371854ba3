"""The Bessel functions of the first kind, of orders 0 and 1."""

from __future__ import annotations

from clarrays._numpy.mathematics.bessel import derivative
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._special.records import special

i0 = special("i0", "The modified Bessel function of order 0.", "real_i0(x)", lambda g, x: g * derivative("i0", 1)(x))
i1 = special("i1", "The modified Bessel function of order 1.", "real_i1(x)", lambda g, x: g * derivative("i0", 2)(x))
i0e = special("i0e", "`i0(x) exp(-|x|)`.", "real_i0e(x)", lambda g, x: g * derivative("i0e", 1)(x))
i1e = special("i1e", "`i1(x) exp(-|x|)`.", "real_i1e(x)", lambda g, x: g * derivative("i1e", 1)(x))
j0 = special("j0", "The Bessel function of order 0.", "real_j0(x)", lambda g, x: -g * j1(x))
j1: Ufunc = special("j1", "The Bessel function of order 1.", "real_j1(x)", lambda g, x: -g * derivative("j0", 2)(x))
