"""`Ufunc`: the argument handling around a scalar operation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import DTypeRule, Gradient, ScalarOp, like
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import supported
from clarrays._core.layout import as_order
from clarrays._core.missing import with_missing_names
from clarrays._core.upward import ca
from clarrays._numpy.operands import DIRECT_TYPES, as_mask, as_operands, as_output, device_of
from clarrays._numpy.ufuncs import methods
from clarrays._primitives.map.op import map_op


@with_missing_names(np.ufunc)
class Ufunc:
    """An elementwise function that is called like NumPy's of the same name."""

    nin: int = 1
    nout = 1
    identity: Any = None

    def __init__(
        self,
        numpy_ufunc: np.ufunc,
        code: Mapping[str, str],
        *gradients: Gradient | None,
        vectorises: bool = False,
        output: int = 0,
    ) -> None:
        # A second result has a name of its own, as both may meet in one kernel.
        name, rules = numpy_ufunc.__name__ + "_second" * output, gradients or [None] * numpy_ufunc.nin
        self._define(
            ScalarOp(name, like(numpy_ufunc, output), code, rules, vectorises), f"`numpy.{name}` on the device."
        )

        self.identity = numpy_ufunc.identity

    @classmethod
    def _of(cls, scalar: ScalarOp, summary: str) -> Self:
        """One that NumPy does not have."""
        ufunc = cls.__new__(cls)
        ufunc._define(scalar, summary)
        return ufunc

    def _define(self, scalar: ScalarOp, summary: str) -> None:
        self.__name__, self.nin = scalar.name, len(scalar.gradients)
        self.__doc__ = f"{summary}\n\nIt takes `out`, `where`, `dtype`, `casting` and `order`."
        self._scalar, self._plain = scalar, map_op(scalar)

    def __repr__(self) -> str:
        return f"<clarrays ufunc {self.__name__!r}>"

    def __call__(self, *arguments: Any, **options: Any) -> CLArray:
        if not options and len(arguments) == self.nin and DIRECT_TYPES.issuperset(map(type, arguments)):
            return bind(self._plain, arguments)
        if not self.nin <= len(arguments) <= self.nin + 1:
            raise TypeError(f"{self.__name__} takes {self.nin} inputs and an output, not {len(arguments)} arguments")
        return self._call(arguments[: self.nin], *arguments[self.nin :], **options)

    def at(self, x: CLArray, indices: Any, values: Any = None, /) -> None:
        """`x[indices] = self(x[indices], values)` in place, once for every occurrence of an index."""
        ca._numpy.indexing.accumulation.apply_at(self, x, indices, values)

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> CLArray:
        """Combine the elements along `axis`, from the first to the last."""
        return methods.reduce(self, array, axis, dtype, out, keepdims, initial, where)

    def accumulate(self, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        """The result of `reduce` up to each place along `axis`."""
        return methods.accumulate(self, array, axis, dtype, out)

    def outer(self, a: Any, b: Any, /, **options: Any) -> CLArray:
        """The result for every pair of an element of `a` and one of `b`."""
        return methods.outer(self, a, b, options)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _by_name(self) or super().__reduce_ex__(protocol)

    def _call(
        self,
        inputs: Sequence[Any],
        /,
        out: Any = None,
        *,
        where: Any = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
    ) -> CLArray:
        out = as_output(self.__name__, out)
        masked = where is not True
        if masked:
            mask = as_mask(self.__name__, where, device_of([out, *inputs]))
            # NumPy leaves the rest of a new result undefined; here it is zero.
            inputs = [*inputs, mask, False if out is None else out]
        inputs = as_operands(inputs, beside=out)
        if order != "K" and (order := as_order(order, "K")) == "A":
            order = "F" if all(x._layout.is_f_contiguous for x in inputs if isinstance(x, CLArray)) else "C"
        op = map_op(self._scalar, None if dtype is None else supported(dtype), casting, order, masked)
        return bind(op, inputs, out)


class TwoOutputUfunc:
    """A NumPy ufunc with two results, such as `divmod`."""

    nout = 2

    def __init__(self, name: str, first: Ufunc, second: Ufunc) -> None:
        self.__name__ = name
        self.__doc__ = f"`numpy.{name}` on the device. `out` is a pair."
        self.nin = first.nin
        self._parts = first, second

    def __reduce__(self) -> Any:
        return _by_name(self)

    def __repr__(self) -> str:
        return f"<clarrays ufunc {self.__name__!r}>"

    def __call__(self, *arguments: Any, out: Any = None, **options: Any) -> tuple[CLArray, CLArray]:
        if not self.nin <= len(arguments) <= self.nin + (2 if out is None else 0):
            raise TypeError(f"{self.__name__} takes {self.nin} inputs and two outputs, each given once")
        if out is not None and not (isinstance(out, tuple) and len(out) == 2):
            raise TypeError(f"{self.__name__}: `out` must be a tuple of two arrays, either of which may be None")
        given = [*(out or arguments[self.nin :]), None, None][:2]
        outs = [as_output(self.__name__, target) for target in given]
        inputs = as_operands(arguments[: self.nin], beside=next((o for o in outs if o is not None), None))
        first, second = self._parts
        if outs[0] is None:
            return first(*inputs, **options), second(*inputs, out=outs[1], **options)
        # The first result waits in a copy: it may overwrite an input, and the second may yet be refused.
        waiting = first(*inputs, out=outs[0].copy("K") if outs[0]._layout.writeable else outs[0], **options)
        other = second(*inputs, out=outs[1], **options)
        outs[0][...] = waiting
        return outs[0], other


def _by_name(ufunc: Ufunc | TwoOutputUfunc) -> Any:
    """How a public one is pickled."""
    homes = (module for module in (ca, ca.special) if getattr(module, ufunc.__name__, None) is ufunc)
    return next(((resolve_name, (f"{module.__name__}:{ufunc.__name__}",)) for module in homes), None)


def helper(name: str, dtypes: DTypeRule, code: Mapping[str, str], *gradients: Gradient) -> Callable[..., CLArray]:
    """An operation that NumPy has no ufunc for, as a function of arrays and scalars."""
    op = map_op(ScalarOp(name, dtypes, code, gradients))
    return lambda *inputs: bind(op, inputs)
