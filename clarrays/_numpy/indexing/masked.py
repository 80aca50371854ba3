"""What `x[mask]` gives when the mask cannot be counted: under `jit`, or as it differs by example."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from traceback import FrameSummary
from typing import TYPE_CHECKING, Any, NamedTuple, final

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._core.refusals import different_masks, refuse_selection, users_frames
from clarrays._core.unsized import Unsized
from clarrays._core.views import arranged, broadcast_view
from clarrays._numpy.arguments import DIRECT_TYPES, as_axes
from clarrays._numpy.provenance import Provenance, provenance_of
from clarrays._primitives.map.op import where
from clarrays._runtime.device import Device

# The methods that need the public functions are attached by `clarrays/_methods/masked.py`.
if TYPE_CHECKING:
    from clarrays._methods.masked import MaskedMethods as _Methods
else:
    _Methods = Unsized


class Flags(NamedTuple):
    """A mask's values at one moment."""

    vector: CLArray  # a copy of them in C order
    provenance: Provenance | None
    used_at: FrameSummary  # the user's line, for errors

    @staticmethod
    def of(mask: CLArray) -> Flags:
        return Flags(mask.copy().reshape(-1), provenance_of(mask), next(users_frames()))

    def require_same(self, other: Flags) -> None:
        """Masks that the trace does not prove equal are compared on the device."""
        if self is other or (self.provenance and self.provenance == other.provenance):
            return
        differ = self.vector.size != other.vector.size or (self.vector != other.vector).any()
        refuse_if(differ, different_masks(), TypeError)


@final
class Masked(_Methods):
    """A selection that keeps the unselected elements in their places, so that its shape is fixed.

    Along `axis`, `values` has an element for each flag. Those whose flag is false may hold anything. It is not a
    `CLArray`, so a function that knows nothing of masks refuses it and cannot mistake its length.
    """

    __slots__ = ("_axis", "_flags")

    def __init__(self, values: CLArray, flags: Flags, axis: int) -> None:
        self._values, self._flags = values, flags
        self._axis = axis % values.ndim - values.ndim  # counted from the end, so that broadcasting keeps it

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def ndim(self) -> int:
        return self._values.ndim

    @property
    def device(self) -> Device:
        return self._values.device

    def __repr__(self) -> str:
        sizes = [str(size) for size in self._values.shape]
        sizes[self._axis] = "?"
        return f"CLArray(<selected by a mask>, shape=({', '.join(sizes)}{',' * (self.ndim == 1)}), dtype={self.dtype})"

    def _refusal(self, use: str) -> TypeError:
        return refuse_selection(use, self._flags.used_at)

    @property
    def _mask(self) -> CLArray:
        return arranged(self._flags.vector, [0, *[None] * (-1 - self._axis)])

    def _with(self, values: CLArray) -> Masked:
        return Masked(values, self._flags, self._axis)

    def _aligned(self, operand: Any) -> Any:
        """An operand that is to be broadcast with this selection, as one that is broadcast with its `values`."""
        if type(operand) is Masked:
            if operand._axis != self._axis:
                raise refuse_selection("is broadcast against another selection")
            self._flags.require_same(operand._flags)
            return operand._values
        if operand is not None and type(operand) not in DIRECT_TYPES and np.ndim(operand):
            operand = CLArray(operand, device=self.device)
        if type(operand) is CLArray and operand.ndim >= -self._axis and operand.shape[self._axis] != 1:
            raise refuse_selection(f"is combined with an array of shape {operand.shape}, which must match its length")
        return operand

    def _harmless(self, x: Any) -> Any:
        """`x` with ones for the unselected elements. No gradient flows back through those, not even NaN."""
        return where(self._mask, x, 1) if type(x) is CLArray and is_inexact(x.dtype) else x


def first_masked(operands: Sequence[Any]) -> Masked | None:
    return next((x for x in operands if type(x) is Masked), None)


def call_ufunc(ufunc: Any, inputs: Sequence[Any], outs: Sequence[Any], where: Any = True, **options: Any) -> Any:
    """Apply a ufunc to operands of which some are `Masked`. Its `where` keeps it from the unselected elements."""
    model = first_masked([*inputs, *outs, where])
    assert model is not None
    if any(out is not None and type(out) is not Masked for out in outs):
        raise refuse_selection("is written to an array that must match its length")
    mask = model._mask if where is True else model._mask & model._aligned(where)
    found = ufunc(*map(model._aligned, inputs), out=tuple(map(model._aligned, outs)), where=mask, **options)
    pairs = zip(found if len(outs) > 1 else [found], outs, strict=True)
    results = tuple(model._with(values) if out is None else out for values, out in pairs)
    return results if len(outs) > 1 else results[0]


def call_elementwise(function: Callable[..., CLArray], *operands: Any, out: Any = None, **options: Any) -> Any:
    """Apply an elementwise function that makes a new array to operands of which some are `Masked`."""
    model = first_masked([*operands, out])
    assert model is not None
    if out is not None and type(out) is not Masked:
        raise refuse_selection("is written to an array that must match its length")
    operands = tuple(model._harmless(model._aligned(x)) for x in operands)
    if out is None:
        return model._with(function(*operands, **options))
    function(*operands, out=model._aligned(out), **options)
    return out


def call_on_values(function: Callable[..., CLArray], x: Masked, *arguments: Any, **options: Any) -> Any:
    """Apply a function that only views, copies or casts each element."""
    return x._with(function(x._values, *arguments, **options))


def call_reduction(
    function: Callable[..., CLArray],
    x: Masked,
    axis: ShapeLike | None,
    out: Any,
    keepdims: bool,
    chosen: Any,
    identity: Any = None,
    **options: Any,
) -> Any:
    """Reduce a selection. `chosen` is the user's `where`. `identity` is for a reduction that refuses an empty axis."""
    axes, place = as_axes(axis, x.ndim), x._axis % x.ndim
    chosen = x._aligned(chosen)
    if place not in axes:
        if out is not None:
            raise refuse_selection("is written to an array that must match its length")
        values = function(x._harmless(x._values), axes, keepdims=keepdims, where=chosen, **options)
        return Masked(values, x._flags, place if keepdims else place - sum(other < place for other in axes))
    mask = broadcast_view(x._mask if chosen is True else x._mask & chosen, x._values.shape)
    if identity is not None and chosen is True and options["initial"] is None:
        refuse_if(~x._flags.vector.any(), f"{function.__name__}: the mask selects nothing; pass `initial`")
        options["initial"] = identity
    return function(x._values, axes, out=out, keepdims=keepdims, where=mask, **options)
