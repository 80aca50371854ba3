"""A body's results are new arrays in C order. This passes views of its slots through them, and rebuilds the views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.views import arranged, broadcast_view
from clarrays._transforms.control_flow.body import Body, Frame, Ref, Step


def compact(ref: Ref) -> Ref:
    """The view's distinct elements, with its axes in the order of memory."""
    layout = ref.layout
    shape = [1 if axis in layout.broadcast_axes else size for axis, size in enumerate(layout.shape)]
    return ref._replace(layout=layout.viewed(shape, layout.strides).permuted(layout.order))


def _expanded(stored: CLArray, layout: Layout) -> CLArray:
    view = arranged(stored, [layout.order.index(axis) for axis in range(stored.ndim)])
    return view if view.shape == layout.shape else broadcast_view(view, layout.shape)


def restored_views(
    body: Body,
    wanted: Sequence[Ref],
    fixed: Mapping[int, CLArray],
    stored: Mapping[Ref, CLArray],
    steps: Sequence[Step] = (),
) -> list[CLArray]:
    """`stored` has the `compact` values of some views and whole slots. `steps` computes further slots from those."""
    values = {ref: _expanded(x, ref.layout) for ref, x in stored.items()}
    whole = {ref.slot: x for ref, x in values.items() if ref == Ref(ref.slot, body.layouts[ref.slot])}
    frame = Frame(body, {**fixed, **whole})
    frame.run(steps)
    return [values[x] if x in values else frame.view(x) for x in wanted]
