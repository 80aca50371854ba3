"""The methods and operators of `Masked`, the result of a mask that cannot be counted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.unsized import Unsized
from clarrays._methods.array import ArrayMethods
from clarrays._methods.operators import HOST_OPERANDS
from clarrays._numpy.indexing.masked import Masked
from clarrays._numpy.indexing.uncounted_masks import subscripted, write_subscripted
from clarrays._numpy.ufuncs import arithmetic, logic
from clarrays._numpy.ufuncs.powers import power

_OPERANDS = (Masked, CLArray, *HOST_OPERANDS)


def _operators(ufunc: Any) -> tuple[Callable[[Any, Any], Any], ...]:
    """The methods for `x + y`, `y + x` and `x += y`."""
    return (
        lambda self, other: ufunc(self, other) if isinstance(other, _OPERANDS) else NotImplemented,
        lambda self, other: ufunc(other, self) if isinstance(other, _OPERANDS) else NotImplemented,
        lambda self, other: ufunc(self, other, out=self),
    )


def _refused(use: str) -> Callable[..., NoReturn]:
    def method(self: Any, *arguments: Any, **options: Any) -> NoReturn:
        raise self._refusal(use)

    return method


class MaskedMethods(Unsized):
    """These are copied to `Masked`, so each `self` is one."""

    # These only pass the array to public functions, which know what to do with a selection.
    astype, copy, fill = ArrayMethods.astype, ArrayMethods.copy, ArrayMethods.fill
    real, imag, conj, conjugate = ArrayMethods.real, ArrayMethods.imag, ArrayMethods.conj, ArrayMethods.conjugate
    clip, round = ArrayMethods.clip, ArrayMethods.round
    sum, prod, max, min = ArrayMethods.sum, ArrayMethods.prod, ArrayMethods.max, ArrayMethods.min
    any, all = ArrayMethods.any, ArrayMethods.all
    mean, var, std = ArrayMethods.mean, ArrayMethods.var, ArrayMethods.std
    __copy__, __deepcopy__ = ArrayMethods.__copy__, ArrayMethods.__deepcopy__
    __neg__, __pos__ = ArrayMethods.__neg__, ArrayMethods.__pos__
    __abs__, __invert__ = ArrayMethods.__abs__, ArrayMethods.__invert__
    __array_ufunc__, __array_function__ = ArrayMethods.__array_ufunc__, ArrayMethods.__array_function__
    __array_namespace__, __pandas_priority__ = ArrayMethods.__array_namespace__, ArrayMethods.__pandas_priority__

    __getitem__: Any = subscripted
    __setitem__: Any = write_subscripted

    __add__, __radd__, __iadd__ = _operators(arithmetic.add)
    __sub__, __rsub__, __isub__ = _operators(arithmetic.subtract)
    __mul__, __rmul__, __imul__ = _operators(arithmetic.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(arithmetic.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(arithmetic.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(arithmetic.remainder)
    __pow__, __rpow__, __ipow__ = _operators(power)
    __and__, __rand__, __iand__ = _operators(logic.bitwise_and)
    __or__, __ror__, __ior__ = _operators(logic.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(logic.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(logic.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(logic.right_shift)
    __divmod__, __rdivmod__ = _operators(arithmetic.divmod)[:2]
    __lt__, __gt__ = _operators(logic.less)[:2]
    __le__, __ge__ = _operators(logic.less_equal)[:2]
    __eq__, __ne__ = ArrayMethods.__eq__, ArrayMethods.__ne__

    __len__ = __iter__ = __contains__ = _refused("is asked for its length or its elements")
    __bool__ = __int__ = __float__ = __complex__ = __str__ = _refused("is read to the host")
    __matmul__ = __rmatmul__ = __imatmul__ = _refused("is used in a matrix product")
    __array__ = _refused("is returned, or passed to a function that needs its length")

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and (hasattr(np.ndarray, name) or hasattr(CLArray, name)):
            raise self._refusal(f"is asked for `.{name}`")
        raise AttributeError(f"'CLArray' object has no attribute {name!r}")
