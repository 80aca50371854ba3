"""The gradients gathered so far, one for each storage.

An adjoint is a flat array over its storage's elements, so the gradient of a view is the same view of the
adjoint, and views need no rules. All the arithmetic here is ordinary array code, which an outer tape
records: that is how gradients of any order come about.
"""

from __future__ import annotations

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import strided
from clarrays._core.tape import Node, Region
from clarrays._core.upward import ca
from clarrays._primitives.reduce.op import reduce_op
from clarrays._runtime.settings import is_deterministic


class Adjoints:
    def __init__(self) -> None:
        # The first gradient to cover a node is adopted as it is, even with a stride of zero.
        self._flat: dict[Node, CLArray] = {}
        self._owned: set[Node] = set()  # those that nothing else sees, so they can be changed in place

    def __contains__(self, region: Region) -> bool:
        return region.node in self._flat

    def add(self, region: Region, gradient: CLArray) -> None:
        """Add a gradient that broadcasts to the region's shape, or has been broadcast from it."""
        if not region.layout.size or not gradient.size:
            return
        region, gradient = _unbroadcast(region, gradient)
        node = region.node
        if overlaps_itself(region):
            _add_through_windows(self.writable(region), gradient)
        elif not _covers(region):
            view = self.writable(region)
            ca.add(view, gradient, out=view)
        elif node in self._flat:
            self._flat[node] = _flattened(region, self._view(region) + gradient)
            self._owned.add(node)
        else:
            self._flat[node] = _flattened(region, gradient)

    def take(self, region: Region) -> CLArray:
        """The region's gradient, leaving zeros: what was there before a write has no say after it."""
        if _covers(region):
            gradient = self._view(region)
            del self._flat[region.node]
            self._owned.discard(region.node)
            return gradient
        view = self.writable(region)
        gradient = view.copy("K")
        view[...] = 0
        return gradient

    def writable(self, region: Region) -> CLArray:
        """The region's gradient, to be changed in place."""
        node = region.node
        if node not in self._flat:
            self._flat[node] = ca.zeros(node.layout.size, node.layout.dtype, device=node.device)
        elif node not in self._owned:
            self._flat[node] = self._flat[node].copy()
        self._owned.add(node)
        return self._view(region)

    def _view(self, region: Region) -> CLArray:
        flat, layout = self._flat[region.node], region.layout
        if layout.dtype != flat.dtype:  # real or imaginary parts, of an adjoint that `writable` made dense
            step, start = 1, 2 * flat._offset
        else:
            step, start = flat._layout.strides[0], flat._offset
        strides = tuple(stride * step for stride in layout.strides)
        return view_of(flat._storage, strided(layout.dtype, layout.shape, strides, True), start + region.offset * step)


def _covers(region: Region) -> bool:
    return region.layout.fills(region.node.layout)


def overlaps_itself(region: Region) -> bool:
    """Whether a view may show an element twice other than by broadcasting, as sliding windows do."""
    layout = region.layout
    if layout.is_dense:
        return False
    return layout.viewed(
        [n if step else 1 for n, step in zip(layout.shape, layout.strides, strict=True)], layout.strides
    ).may_repeat


def _add_through_windows(windows: CLArray, gradient: CLArray) -> None:
    """Several of the gradient's elements meet in one of the adjoint's, which only a scatter adds up safely."""
    layout = windows._layout
    length = layout.highest - layout.lowest + 1
    line = windows._view(layout.viewed([*[1] * windows.ndim, length], [*[0] * windows.ndim, 1]), layout.lowest)
    counts = ca.arange(length, device=windows.device)
    positions = counts._view(counts._layout.viewed(layout.shape, layout.strides), -layout.lowest)
    ca._numpy.indexing.assignment.accumulate(ca._numpy.reductions.SUM, line, [positions], gradient)


def _flattened(region: Region, gradient: CLArray) -> CLArray:
    layout = region.layout
    full = gradient if gradient.shape == layout.shape else ca.broadcast_to(gradient, layout.shape)
    return full._view(full._layout.permuted(layout.order)).reshape(-1)


def _unbroadcast(region: Region, gradient: CLArray) -> tuple[Region, CLArray]:
    """Sum the gradient wherever the operation, or the view itself, repeated an element."""
    layout = region.layout
    gradient = _of_kind(gradient, layout.dtype)
    repeated = layout.broadcast_axes
    if repeated or gradient.shape != layout.shape:
        gradient = ca.broadcast_to(gradient, ca.broadcast_shapes(gradient.shape, layout.shape))
        distinct = tuple(1 if axis in repeated else size for axis, size in enumerate(layout.shape))
        aligned = (1,) * (gradient.ndim - len(distinct)) + distinct
        axes = tuple(axis for axis, size in enumerate(gradient.shape) if size != aligned[axis])
        if axes:  # for a broadcast view, which is what `repeat` copies, this is `repeat_adjoint`
            op = reduce_op(
                ca._numpy.reductions.SUM, axes, gradient.dtype, atomic=bool(repeated) and not is_deterministic()
            )
            gradient = bind(op, (gradient,))
        gradient = gradient.reshape(distinct)
        region = region._replace(layout=layout.viewed(distinct, layout.strides))
    return region, gradient if gradient.dtype == layout.dtype else gradient.astype(layout.dtype)


def _of_kind(gradient: CLArray, dtype: DType) -> CLArray:
    return gradient if dtype.kind == "c" else gradient.real
