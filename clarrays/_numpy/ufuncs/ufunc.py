"""`Ufunc`: the argument handling around a scalar operation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import DTypeRule, Gradient, ScalarOp, like
from clarrays._core.array import CLArray
from clarrays._core.bind import bind, bind_all
from clarrays._core.dtypes import DType, inferred, supported
from clarrays._core.layout import as_order
from clarrays._core.namespaces import with_missing_names
from clarrays._core.stack import open_transforms
from clarrays._core.views import layout_of
from clarrays._numpy.arguments import DIRECT_TYPES, as_output, device_of, unwrapped
from clarrays._numpy.host_outputs import is_on_host, through_device
from clarrays._numpy.indexing.masked import Masked, call_ufunc
from clarrays._numpy.operands import as_mask, as_operands
from clarrays._primitives.map.op import map_op
from clarrays._runtime.selection import default_device

# The methods that need the reductions are attached by `clarrays/_methods/ufunc.py`. Type checkers see a base class.
if TYPE_CHECKING:
    from clarrays._methods.ufunc import UfuncMethods as _Methods
else:
    _Methods = object


@with_missing_names(np.ufunc)
class Ufunc(_Methods):
    """An elementwise function that is called like NumPy's of the same name."""

    nin: int = 1
    nout = 1
    identity: Any = None
    signature = None  # it has no core axes

    def __init__(
        self,
        numpy_ufunc: np.ufunc,
        code: Mapping[str, str],
        *gradients: Gradient | None,
        vectorises: bool = False,
        output: int = 0,
        tangents: Sequence[Gradient] = (),
    ) -> None:
        # A second result gets a name of its own, as one kernel may need the C functions of both.
        name, rules = numpy_ufunc.__name__ + "_second" * output, gradients or [None] * numpy_ufunc.nin
        scalar = ScalarOp(name, like(numpy_ufunc, output), code, rules, vectorises, tangents=tangents)
        self._define(scalar, f"`numpy.{name}` on the device.")

        self.identity = numpy_ufunc.identity

    @classmethod
    def _of(cls, scalar: ScalarOp, summary: str) -> Self:
        """A ufunc that NumPy does not have."""
        ufunc = cls.__new__(cls)
        ufunc._define(scalar, summary)
        return ufunc

    def _define(self, scalar: ScalarOp, summary: str) -> None:
        self.__name__, self.nin = scalar.name, len(scalar.gradients)
        self.__doc__ = f"{summary}\n\nIt takes `out`, `where`, `dtype`, `casting` and `order`."
        self._scalar, self._plain = scalar, map_op(scalar)
        self._scalars: tuple[ScalarOp, ...] = (scalar,)

    @classmethod
    def _of_pair(cls, name: str, first: Ufunc, second: Ufunc) -> Any:
        """A ufunc with two results, such as `divmod`."""
        ufunc = cls._of(replace(first._scalar, name=name), f"`numpy.{name}` on the device, with a pair of results.")
        ufunc._scalars += (second._scalar,)
        ufunc.nout = 2
        return ufunc

    @property
    def nargs(self) -> int:
        """The number of inputs and results."""
        return self.nin + self.nout

    def resolve_dtypes(self, dtypes: tuple[Any, ...], *, casting: str | None = None) -> tuple[DType, ...]:
        """The dtypes that a call computes in, given those of its inputs, and of each `out` or None.

        `int`, `float` and `complex` stand for Python's scalars. NumPy's `signature` and `reduction` are not supported.
        """
        if not isinstance(dtypes, tuple) or len(dtypes) != self.nargs or any(x is None for x in dtypes[: self.nin]):
            raise TypeError(
                f"{self.__name__}.resolve_dtypes: needs a tuple of {self.nin} dtypes, "
                f"and then a dtype or None for each of {self.nout} results, not {dtypes}"
            )
        given: list[Any] = [
            x if any(x is kept for kept in (None, int, float, complex)) else supported(x) for x in dtypes
        ]
        loops = [
            scalar.dtypes(given[: self.nin], out, None, casting or "same_kind")
            for scalar, out in zip(self._scalars, given[self.nin :], strict=True)
        ]
        return tuple(inferred(x, default_device()) for x in (*loops[0][:-1], *(loop[-1] for loop in loops)))

    def __repr__(self) -> str:
        return f"<clarrays ufunc {self.__name__!r}>"

    def __call__(self, *arguments: Any, **options: Any) -> CLArray:
        if (
            not options
            and len(arguments) == self.nin
            and self.nout == 1
            and DIRECT_TYPES.issuperset(map(type, arguments))
        ):
            return bind(self._plain, arguments)
        if not self.nin <= len(arguments) <= self.nin + self.nout:
            outputs = "an output" if self.nout == 1 else "two outputs"
            raise TypeError(f"{self.__name__} takes {self.nin} inputs and {outputs}, not {len(arguments)} arguments")
        if outs := arguments[self.nin :]:
            if "out" in options:
                raise TypeError(f"{self.__name__}: give `out` by position or by name, not both")
            return self._call(arguments[: self.nin], outs[0] if self.nout == 1 else (*outs, None)[:2], **options)
        return self._call(arguments, **options)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if "__module__" not in vars(self):  # only public ufuncs have one, set by `publish`
            return super().__reduce_ex__(protocol)
        return resolve_name, (f"{self.__module__}:{self.__name__}",)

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
        if self.nout > 1 and out is not None and not (isinstance(out, tuple) and len(out) == self.nout):
            raise TypeError(f"{self.__name__}: `out` must be a tuple of two arrays, either of which may be None")
        given = [out] * self.nout if self.nout == 1 or out is None else out
        if open_transforms and Masked in map(type, [*inputs, *(given := list(map(unwrapped, given))), where]):
            return call_ufunc(self, inputs, given, where, dtype=dtype, casting=casting, order=order)
        if out is not None and any(map(is_on_host, given)):
            options: dict[str, Any] = {"where": where, "dtype": dtype, "casting": casting, "order": order}
            return through_device(
                self.__name__, lambda *outs: self._call(inputs, outs, **options), given, [*inputs, where]
            )
        outs = [as_output(self.__name__, x) for x in given]
        masked = where is not True
        if masked:
            mask = as_mask(self.__name__, where, device_of([*outs, *inputs]))
            # NumPy leaves the rest of a new result undefined; here it is zero.
            inputs = [*inputs, mask, *(False if x is None else x for x in outs)]
        inputs = as_operands(inputs, beside=outs)
        if order != "K" and (order := as_order(order, "K")) == "A":
            order = "F" if all(layout_of(x).is_f_contiguous for x in inputs if isinstance(x, CLArray)) else "C"
        op = map_op(self._scalars, None if dtype is None else supported(dtype), casting, order, masked)
        return bind(op, inputs, outs[0]) if self.nout == 1 else tuple(bind_all(op, inputs, outs))  # type: ignore[return-value]


def helper(name: str, dtypes: DTypeRule, code: Mapping[str, str], *gradients: Gradient) -> Callable[..., CLArray]:
    """An operation that NumPy has no ufunc for, as a function of arrays and scalars."""
    op = map_op(ScalarOp(name, dtypes, code, gradients))
    return lambda *inputs: bind(op, inputs)
