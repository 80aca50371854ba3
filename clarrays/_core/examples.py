"""The hidden axes of arrays under `vmap`. A storage's layout is that of one example, and its mark has them all."""

from __future__ import annotations

from clarrays._core.array import CLArray, view_of
from clarrays._core.layout import strided
from clarrays._core.storage import Mark


def with_batch_axis(x: CLArray, mark: Mark) -> CLArray:
    """The same view of every example, along a new first axis."""
    examples, layout = mark.examples, x._layout
    assert examples is not None
    start, step = (count * examples.itemsize for count in (examples._offset, examples._layout.strides[0]))
    if start % x.itemsize or step % x.itemsize:
        raise ValueError(f"vmap: the examples are not all aligned as {x.dtype} must be; view a copy of this array")
    shape, strides = (len(examples), *layout.shape), (step // x.itemsize, *layout.strides)
    stacked = strided(x.dtype, shape, strides, layout.writeable and examples._layout.writeable)
    return view_of(examples._storage, stacked, start // x.itemsize + x._offset)


def batch_mark(x: CLArray) -> Mark | None:
    """That of the innermost batch in which `x` differs by example."""
    marks = [mark for mark in x._storage.marks if mark.examples is not None]
    return max(marks, key=lambda mark: mark.transform.depth, default=None)


def for_all_examples(x: CLArray) -> CLArray:
    """`x` with a first axis for each batch in which it differs by example, the outermost first."""
    while mark := batch_mark(x):
        x = with_batch_axis(x, mark)
    return x
