"""The gradients gathered so far, one for each storage.

An adjoint is a flat array over its storage's elements, so the gradient of a view is the same view of the
adjoint, and views need no rules. All the arithmetic here is ordinary array code, which an outer tape
records: that is how gradients of any order come about.

In bfloat16, 256 + 1 is 256. So the adjoint of 16-bit floats becomes float32 as soon as it has two terms to add.
"""

from __future__ import annotations

from clarrays._codegen.scalar import ADD
from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, computed_as, is_16_bit_float, is_complex
from clarrays._core.layout import broadcast_shapes, strided
from clarrays._core.tape import Region, Variable
from clarrays._core.views import arranged, as_ndarray, broadcast_view, layout_of, offset_of, storage_of, with_layout
from clarrays._primitives.indexing.op import accumulate
from clarrays._primitives.map.filling import counting, filled
from clarrays._primitives.map.op import map_op
from clarrays._primitives.reduce.op import SUM, reduce_op
from clarrays._runtime.settings import is_deterministic


class Adjoints:
    def __init__(self) -> None:
        # The first gradient that covers a whole variable is kept without a copy, even if it is a broadcast view.
        self._flat: dict[Variable, CLArray] = {}
        self._owned: set[Variable] = set()  # their adjoints are not shared, so they can be changed in place
        # The first term for 16-bit floats waits here. If no other comes, it needs no adjoint in float32.
        self._lone: dict[Variable, tuple[Region, CLArray]] = {}

    def __contains__(self, region: Region) -> bool:
        return region.variable in self._flat or region.variable in self._lone

    def add(self, region: Region, gradient: CLArray) -> None:
        """Add a gradient that broadcasts to the region's shape, or has been broadcast from it."""
        if not region.layout.size or not gradient.size:
            return
        region, gradient = _unbroadcast(region, gradient)
        variable = region.variable
        if overlaps_itself(region):
            _add_through_windows(self.summable(region), gradient)
        elif region not in self and is_16_bit_float(region.layout.dtype):
            self._lone[variable] = region, gradient
        elif not _covers(region):
            view = self.summable(region)
            view += gradient
        elif region in self:
            dtype = computed_as(region.layout.dtype)
            self._settle(variable, dtype)
            self.own(region, bind(map_op(ADD, dtype), (self._view(region), gradient)))
        else:
            self._flat[variable] = _flattened(region, gradient)

    def own(self, region: Region, adjoint: CLArray) -> None:
        """Use this array, which lies in memory as the region's whole storage does, as its adjoint."""
        self._flat[region.variable] = _flattened(region, adjoint)
        self._owned.add(region.variable)

    def take(self, region: Region) -> CLArray:
        """Remove and return the gradient of a region that was written. The overwritten values had no later effect.

        For 16-bit floats it may be float32.
        """
        if _covers(region):
            self._settle(region.variable, region.layout.dtype)
            gradient = self._view(region)
            del self._flat[region.variable]
            self._owned.discard(region.variable)
            return gradient
        view = self.writable(region)
        gradient = view.copy("K")
        view[...] = 0
        return gradient

    def writable(self, region: Region) -> CLArray:
        """The region's gradient, to be changed in place. It stays in the dtype that its terms have so far."""
        variable = region.variable
        terms = self._lone[variable][1] if variable in self._lone else self._flat.get(variable, variable.layout)
        return self._in_place(region, terms.dtype if is_16_bit_float(variable.layout.dtype) else variable.layout.dtype)

    def summable(self, region: Region) -> CLArray:
        """The region's gradient, to be added to in place any number of times."""
        return self._in_place(region, computed_as(region.variable.layout.dtype))

    def _in_place(self, region: Region, dtype: DType) -> CLArray:
        variable = region.variable
        self._settle(variable, dtype)
        if variable not in self._flat:
            self._flat[variable] = filled(variable.device, dtype, (variable.layout.size,), 0)
        elif variable not in self._owned or self._flat[variable].dtype != dtype:
            self._flat[variable] = self._flat[variable].astype(dtype)
        self._owned.add(variable)
        return self._view(region)

    def _settle(self, variable: Variable, dtype: DType) -> None:
        """Make an adjoint of any lone term. It has this dtype, or 16 bits if the term covers it and has no more."""
        if variable in self._lone:
            region, term = self._lone.pop(variable)
            if _covers(region):
                is_exact = term.dtype == region.layout.dtype
                self._flat[variable] = _flattened(region, term if is_exact else term.astype(dtype, copy=False))
            else:
                self._in_place(region, dtype)[...] = term

    def _view(self, region: Region) -> CLArray:
        flat, layout = self._flat[region.variable], region.layout
        if is_complex(flat.dtype) and not is_complex(layout.dtype):  # parts of an adjoint that `writable` made dense
            dtype, step, start = layout.dtype, 1, 2 * offset_of(flat)
        else:
            dtype, step, start = flat.dtype, layout_of(flat).strides[0], offset_of(flat)
        strides = tuple(stride * step for stride in layout.strides)
        return view_of(storage_of(flat), strided(dtype, layout.shape, strides, True), start + region.offset * step)


def _covers(region: Region) -> bool:
    return region.layout.fills(region.variable.layout)


def overlaps_itself(region: Region) -> bool:
    """Whether a view may show an element twice other than by broadcasting, as sliding windows do."""
    layout = region.layout
    if layout.is_dense:
        return False
    return layout.viewed(
        [n if step else 1 for n, step in zip(layout.shape, layout.strides, strict=True)], layout.strides
    ).may_repeat


def _add_through_windows(windows: CLArray, gradient: CLArray) -> None:
    """Add `gradient` to overlapping windows. Several elements land on one, so it takes a scatter to avoid a race."""
    layout = layout_of(windows)
    length = layout.highest - layout.lowest + 1
    line = with_layout(windows, layout.viewed([*[1] * windows.ndim, length], [*[0] * windows.ndim, 1]), layout.lowest)
    counts = counting(windows.device, length)
    positions = with_layout(counts, layout_of(counts).viewed(layout.shape, layout.strides), -layout.lowest)
    accumulate(SUM, line, [positions], gradient)


def _flattened(region: Region, gradient: CLArray) -> CLArray:
    layout = region.layout
    full = gradient if gradient.shape == layout.shape else broadcast_view(gradient, layout.shape)
    return arranged(full, layout.order).reshape(-1)


def _unbroadcast(region: Region, gradient: CLArray) -> tuple[Region, CLArray]:
    """Sum the gradient wherever the operation, or the view itself, repeated an element."""
    layout = region.layout
    gradient = _of_kind(gradient, layout.dtype)
    repeated = layout.broadcast_axes
    if repeated or gradient.shape != layout.shape:
        gradient = broadcast_view(gradient, broadcast_shapes("grad", [gradient.shape, layout.shape]))
        distinct = tuple(1 if axis in repeated else size for axis, size in enumerate(layout.shape))
        aligned = (1,) * (gradient.ndim - len(distinct)) + distinct
        axes = tuple(axis for axis, size in enumerate(gradient.shape) if size != aligned[axis])
        if axes:  # for a broadcast view, which is what `repeat` copies, this is `repeat_adjoint`
            op = reduce_op(SUM, axes, gradient.dtype, atomic=bool(repeated) and not is_deterministic())
            gradient = bind(op, (gradient,))
        gradient = as_ndarray(gradient).reshape(distinct)
        region = region._replace(layout=layout.viewed(distinct, layout.strides))
    is_ready = gradient.dtype in (layout.dtype, computed_as(layout.dtype))
    return region, gradient if is_ready else gradient.astype(computed_as(layout.dtype))


def _of_kind(gradient: CLArray, dtype: DType) -> CLArray:
    return gradient if is_complex(dtype) else gradient.real
