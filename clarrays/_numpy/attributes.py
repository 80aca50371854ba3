"""The implementation of `CLArray.flags`, `flat` and `view`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, Reshapes, require_no_gradient, view_of
from clarrays._core.dtypes import requested
from clarrays._core.layout import strided
from clarrays._core.views import (
    as_ndarray,
    as_scalar,
    become,
    layout_of,
    note_question_about_memory,
    offset_of,
    storage_of,
    with_layout,
)
from clarrays._numpy.creation.filled import arange
from clarrays._numpy.manipulation.shapes import reshape


class Flags:
    """An array's flags, read by attribute (`flags.c_contiguous`) or by key (`flags["C_CONTIGUOUS"]`)."""

    def __init__(self, array: CLArray) -> None:
        self._array = array
        self.c_contiguous = self.contiguous = layout_of(array).is_c_contiguous
        self.f_contiguous = self.fortran = layout_of(array).is_f_contiguous
        self.forc = self.c_contiguous or self.f_contiguous
        self.aligned = True

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def writeable(self) -> bool:
        """Whether the array may be written to through this view. It can be set."""
        return layout_of(self._array).writeable

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        note_question_about_memory()
        layout = layout_of(self._array)
        if allowed and not layout.writeable and layout.may_repeat:
            raise ValueError("a view that shows an element twice cannot be made writeable; write into a copy")
        changed = strided(layout.dtype, layout.shape, layout.strides, bool(allowed))
        become(self._array, with_layout(self._array, changed.in_role(layout.role)))
        Reshapes.latest = object()

    def __getitem__(self, key: str) -> bool:
        name = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}.get(key, key.lower())
        if not isinstance(value := getattr(self, name, None), bool):
            raise KeyError(f"no flag is named {key!r}")
        return value

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"only WRITEABLE can be set, not {key!r}")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(f"  {key} : {self[key]}\n" for key in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE"))


def _of_flattened(name: str) -> Any:
    return lambda self, *arguments, **options: getattr(reshape(self.base, -1), name)(*arguments, **options)


class Flat:
    """An array's elements in C order, for reading and assignment."""

    def __init__(self, array: CLArray) -> None:
        self.base = array

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__, __array__ = (
        _of_flattened(f"__{name}__") for name in ("eq", "ne", "lt", "le", "gt", "ge", "array")
    )

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[CLArray]:
        return iter(reshape(self.base, -1))

    def __getitem__(self, key: Any) -> CLArray:
        return self.base.take(key) if isinstance(key, int) else reshape(self.base, -1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.base.put(key if isinstance(key, int) else arange(len(self), device=self.base.device)[key], value)


def reinterpreted(x: CLArray, dtype: DTypeLike) -> CLArray:
    """The same bytes as another dtype, by NumPy's rules for the last axis."""
    if layout_of(x).is_scalar:
        return as_scalar(reinterpreted(as_ndarray(x), dtype))
    target = requested(dtype, x.device)
    if target == x.dtype:
        return x[...]
    require_no_gradient(x, "view: no gradient can flow through an array's bits; view stop_gradient(x) instead")
    seen = layout_of(x).phantom().view(target)
    offset, spare = divmod(offset_of(x) * x.itemsize, target.itemsize)
    if spare or any(step % target.itemsize for step, size in zip(seen.strides, seen.shape, strict=True) if size > 1):
        raise ValueError(f"view: these elements are not aligned as {target} must be; view a copy of them")
    strides = tuple(step // target.itemsize for step in seen.strides)
    return view_of(storage_of(x), strided(target, seen.shape, strides, layout_of(x).writeable), offset)
