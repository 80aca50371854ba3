"""The groups of pixels that `labels` and `index` pick, and the few reductions over them that measurements are made of.

A reduction gives a *table*, with a slot for each group, and `picked` puts that in the order of `index`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, INT64, DType, computed_as, is_complex, is_exact
from clarrays._core.host_reads import is_known, worked_out
from clarrays._core.views import as_scalar
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full, zeros
from clarrays._numpy.indexing.accumulation import combine_at
from clarrays._numpy.indexing.selection import Selection
from clarrays._numpy.manipulation.shapes import broadcast_arrays, broadcast_to
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import searchsorted, sort
from clarrays._numpy.statistics.reductions import MAX, MIN, highest, lowest
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.indexing.precise_sums import add_precisely


class OneGroup:
    """The pixels where `members` is true, or all of them. Its tables are 0-d."""

    length = 1

    def __init__(self, image: CLArray, members: CLArray | None) -> None:
        self._image, self._members = image, members

    @property
    def slots(self) -> CLArray:
        if self._members is None:
            return zeros(self._image.shape, INT32, device=self._image.device)
        return (~self._members).astype(INT32)

    def _only(self, values: CLArray, others: Any) -> CLArray:
        values = broadcast_to(values, self._image.shape)
        return values if self._members is None else where(self._members, values, values.dtype.type(others))

    def counts(self) -> CLArray:
        return asarray(self._image.size, device=self._image.device) if self._members is None else self._members.sum()

    def sums(self, values: CLArray, dtype: DType | None) -> CLArray:
        return self._only(values, 0).sum(dtype=dtype)

    def extremes(self, values: CLArray, is_least: bool) -> CLArray:
        kept = self._only(values, (highest if is_least else lowest)(values.dtype))
        return kept.min() if is_least else kept.max()

    def at_pixels(self, table: CLArray) -> CLArray:
        return table

    def picked(self, table: CLArray) -> CLArray:
        return as_scalar(table.reshape(()))


class Groups:
    """The pixels with each label in an array `index`. `slots` has each pixel's slot, or at least `length` for none."""

    def __init__(self, labels: CLArray, index: CLArray, bounds: tuple[int, int] | None) -> None:
        if bounds and is_exact(labels.dtype) and 0 <= bounds[0] <= bounds[1] <= min(labels.size + index.size, 2**30):
            # The usual case: a label can be its own slot, and needs no search.
            self.length, self.picks = bounds[1] + 1, index.astype(INT64, copy=False)
            # A small dtype may not hold `length`, and a scatter would take a huge uint64 for a negative index.
            labels = labels.astype(INT32 if labels.itemsize <= 4 else INT64, copy=False)
            self.slots = where(labels >= bounds[0], labels, self.length)
        else:
            wanted = sort(index.ravel())
            self.length, self.picks, places = index.size, searchsorted(wanted, index), searchsorted(wanted, labels)
            self.slots = where(_looked_up(wanted, places) == labels, places, self.length)

    def _table(self, value: Any, dtype: DType) -> CLArray:
        return full(self.length, value, dtype, device=self.slots.device)

    def counts(self) -> CLArray:
        table = self._table(0, INT32 if self.slots.size < 2**31 else INT64)
        add_precisely(self._indexable(table), [self.slots], 1)
        return table

    def sums(self, values: CLArray, dtype: DType) -> CLArray:
        table = self._table(0, dtype)
        add_precisely(self._indexable(table), [self.slots], values if dtype.itemsize > 4 else values.astype(dtype))
        return table

    def extremes(self, values: CLArray, is_least: bool) -> CLArray:
        # Atomics take whole words.
        dtype = INT32 if is_exact(values.dtype) and values.itemsize < 4 else computed_as(values.dtype)
        table = self._table((highest if is_least else lowest)(values.dtype), dtype)
        combine_at(
            MIN if is_least else MAX, Selection(self._indexable(table), [self.slots]), values.astype(dtype, copy=False)
        )
        return table.astype(values.dtype, copy=False)

    def _indexable(self, table: CLArray) -> CLArray:
        return table[(None,) * self.slots.ndim]

    def at_pixels(self, table: CLArray) -> CLArray:
        return _looked_up(table, self.slots)

    def picked(self, table: CLArray) -> CLArray:
        return _looked_up(table, self.picks)


def _looked_up(table: CLArray, places: CLArray) -> CLArray:
    """Zero for a place past the end."""
    if not table.size:
        return zeros(places.shape, table.dtype, device=table.device)
    return gather(table[(None,) * places.ndim], [places])


def _bounds(index: Any) -> tuple[int, int]:
    return int(index.min()), int(index.max())


def grouped(name: str, image: Any, labels: Any, index: Any) -> tuple[CLArray, OneGroup | Groups]:
    """The image, broadcast against the labels, and its groups."""
    if labels is None:
        image = asarray(image)
        return image, OneGroup(image, None)
    image, labels = broadcast_arrays(*as_arrays([image, labels]))
    if is_complex(labels.dtype):
        raise TypeError(f"{name}: the labels must be real, not {labels.dtype}")
    if index is None or not np.ndim(index):
        return image, OneGroup(image, labels > 0 if index is None else labels == index)
    given, bounds = index, None
    index = asarray(
        np.arange(index.start, index.stop, index.step) if isinstance(index, range) else index, device=image.device
    )
    if index.size and is_exact(index.dtype):
        if isinstance(given, range | np.ndarray):
            bounds = _bounds(np.asarray([given[0], given[-1]] if isinstance(given, range) else given))
        elif is_known(index):
            bounds = worked_out(_bounds, index)
    return image, Groups(labels, index, bounds)
