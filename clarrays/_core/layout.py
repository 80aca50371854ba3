"""Where an array's elements lie in its storage. Nothing here needs a device."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clarrays._core.dtypes import DType
from clarrays._core.kept import kept_property

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

# NumPy's limit, which applies to the arrays that users see. Internal views for indexing have one more axis for each
# index array.
MAX_RANK = 64


class Role(Enum):
    """What a 0-d array stands for. One with axes is always an `ARRAY`, and so is any new view."""

    ARRAY = auto()
    SCALAR = auto()  # one of NumPy's scalars: `+=` gives a new one, and an array that is made of it is a copy
    NUMBER = auto()  # a Python number that a loop or a branch has put on the device: a scalar that promotes weakly

    __hash__ = object.__hash__  # an enum's own is written in Python


_ARRAY = Role.ARRAY


class Layout:
    """A dtype, a shape, strides counted in elements, and a role.

    Layouts are made by `strided` and `contiguous`, which reuse them, and are compared by identity: that
    makes them the cheapest of dictionary keys.
    """

    # A loop may make a new one in every step, so the rest is computed on demand.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "dtype",
        "is_scalar",
        "nbytes",
        "role",
        "shape",
        "size",
        "strides",
        "writeable",
    )

    def __init__(self, dtype: DType, shape: Shape, strides: Shape, writeable: bool, role: Role = _ARRAY) -> None:
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.writeable, self.role, self.is_scalar = writeable, role, role is not _ARRAY
        self.size = size = math.prod(shape)
        self.nbytes = size * dtype.itemsize

    @kept_property
    def widest_vector(self) -> int:
        """The most elements that a kernel reads as one aligned vector."""
        return max(4, 16 // self.dtype.itemsize)

    @kept_property
    def reach(self) -> tuple[int, int]:
        """The lowest and the highest offset of any element from the first."""
        lowest = highest = 0
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size and stride < 0:
                lowest += (size - 1) * stride
            elif size:
                highest += (size - 1) * stride
        return lowest, highest

    @property
    def lowest(self) -> int:
        return self.reach[0]

    @property
    def highest(self) -> int:
        return self.reach[1]

    @kept_property
    def order(self) -> Shape:
        """The axes from the slowest in memory to the fastest."""
        return memory_order(self.shape, [self.strides])

    @kept_property
    def is_dense(self) -> bool:
        """Whether the elements fill a block of memory, each once and running forwards."""
        return self.is_contiguous_in(self.order)

    @kept_property
    def of_row(self) -> Layout:
        """Without its first axis."""
        return self.viewed(self.shape[1:], self.strides[1:])

    def is_contiguous_in(self, order: Sequence[int]) -> bool:
        expected = _dense_strides(self.shape, order)
        return not self.size or all(
            size == 1 or stride == dense for size, stride, dense in zip(self.shape, self.strides, expected, strict=True)
        )

    def fills(self, whole: Layout) -> bool:
        """Whether a view with this layout shows each element of a storage with the layout `whole` once."""
        return self.is_dense and self.size == whole.size and self.dtype == whole.dtype

    @property
    def promoted_as(self) -> Any:
        """What NumPy's promotion is to be given for it: its dtype, or a Python zero if it stands for a number."""
        return self.dtype.type(0).item() if self.role is Role.NUMBER else self.dtype

    @property
    def is_c_contiguous(self) -> bool:
        return self.is_contiguous_in(range(len(self.shape)))

    @property
    def is_f_contiguous(self) -> bool:
        return self.is_contiguous_in(range(len(self.shape))[::-1])

    @property
    def broadcast_axes(self) -> Shape:
        """The axes along which one element is seen several times."""
        return tuple(axis for axis, size in enumerate(self.shape) if size > 1 and not self.strides[axis])

    @property
    def may_repeat(self) -> bool:
        """Whether an element may appear twice, as in a broadcast or in overlapping windows. False is certain."""
        reach = 0
        for stride, size in sorted((abs(stride), size) for stride, size in zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return True
            reach += stride * max(size - 1, 0)
        return False

    def viewed(self, shape: Iterable[int], strides: Iterable[int]) -> Layout:
        return strided(self.dtype, tuple(shape), tuple(strides), self.writeable)

    def as_read_only(self) -> Layout:
        return strided(self.dtype, self.shape, self.strides, False).in_role(self.role)

    def in_role(self, role: Role) -> Layout:
        """This layout in another role, unless it has axes."""
        return self if self.shape or role is self.role else _without_axes(self.dtype, self.writeable, role)

    def without_double_writes(self) -> Layout:
        """This layout, made read-only if it may show an element twice, as parallel writes to that would race."""
        return self.as_read_only() if self.may_repeat else self

    def permuted(self, axes: Sequence[int | None]) -> Layout:
        """With its axes in this order, and a new one of length one for each None."""
        return self._permuted(tuple(axes))

    @lru_cache(maxsize=4096)  # noqa: B019
    def _permuted(self, axes: tuple[int | None, ...]) -> Layout:
        shape = [1 if axis is None else self.shape[axis] for axis in axes]
        return self.viewed(shape, [0 if axis is None else self.strides[axis] for axis in axes])

    @lru_cache(maxsize=4096)  # noqa: B019 (layouts are small, and live in caches anyway)
    def strides_within(self, shape: Shape) -> Shape:
        """The strides that broadcast this layout to `shape`."""
        added = len(shape) - len(self.shape)
        if added < 0 or any(size not in (1, full) for size, full in zip(self.shape, shape[added:], strict=True)):
            raise ValueError(f"could not broadcast an array of shape {self.shape} to shape {shape}")
        kept = (stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True))
        return (0,) * added + tuple(kept)

    def phantom(self, offset: int = 0, *, writeable: bool = False) -> np.ndarray:
        """A NumPy array of this layout over no real memory, to ask NumPy about. Never read or print it."""
        itemsize = self.dtype.itemsize
        start = as_strided(_ANCHOR.view(self.dtype), (2,), (offset * itemsize,))[1:]
        return as_strided(start, self.shape, [stride * itemsize for stride in self.strides], writeable=writeable)


_ANCHOR = np.empty(16, np.uint8)


_CACHED_LAYOUTS = 8192
# One that the cache has dropped may still be in use, and an equal one would then make `jit` trace again.
_made: dict[tuple[Any, ...], weakref.ref[Layout]] = {}
_sweep_at = 4 * _CACHED_LAYOUTS


@lru_cache(maxsize=_CACHED_LAYOUTS)
def strided(dtype: DType, shape: Shape, strides: Shape, writeable: bool) -> Layout:
    global _made, _sweep_at
    key = dtype, shape, strides, writeable
    if (known := _made.get(key)) and (layout := known()):
        return layout
    if len(_made) >= _sweep_at:
        _made = {key: known for key, known in _made.copy().items() if known()}
        _sweep_at = max(2 * len(_made), 4 * _CACHED_LAYOUTS)
    _made[key] = weakref.ref(layout := Layout(dtype, shape, strides, writeable))
    return layout


@lru_cache(maxsize=128)
def _without_axes(dtype: DType, writeable: bool, role: Role) -> Layout:
    return strided(dtype, (), (), writeable) if role is Role.ARRAY else Layout(dtype, (), (), writeable, role)


@lru_cache(maxsize=4096)
def contiguous(dtype: DType, shape: Shape, order: Shape | None = None) -> Layout:
    """A dense layout whose axes lie in `order`, the slowest first: C order by default."""
    require_rank(len(shape))
    if math.prod(size for size in shape if size) * dtype.itemsize >= 2**63:
        raise ValueError(f"an array of shape {shape} and dtype {dtype} is too big: its size overflows")
    return strided(dtype, shape, _dense_strides(shape, order or range(len(shape))), True)


def require_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} axes, not {rank}")


def _dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def memory_order(shape: Shape, operands: Sequence[Sequence[int]]) -> Shape:
    """NumPy's "K" order for operands with these strides: C order wherever they disagree or do not care."""

    def is_slower(axis: int, other: int) -> bool | None:
        if shape[axis] == 1 or shape[other] == 1:
            return None
        votes = [abs(strides[axis]) > abs(strides[other]) for strides in operands if strides[axis] * strides[other]]
        return all(votes) if votes else None

    order: list[int] = []
    for axis in reversed(range(len(shape))):
        place = 0
        for position, other in enumerate(order):
            verdict = is_slower(other, axis)
            if verdict is False:
                break
            if verdict:
                place = position + 1
        order.insert(place, axis)
    return tuple(order)


@lru_cache(maxsize=4096)
def reshaped(layout: Layout, shape: Shape) -> tuple[Shape, Layout | None]:
    """`shape` with its -1 filled in, and the view of `layout` that has it, if there is one."""
    shape = np.broadcast_to(False, (layout.size,)).reshape(shape).shape
    try:
        view = layout.phantom().reshape(shape, copy=False)
    except ValueError:
        return shape, None
    return shape, layout.viewed(shape, [stride // view.itemsize for stride in view.strides])


def overlap(first: Layout, first_offset: int, second: Layout, second_offset: int) -> bool:
    """Whether two views of one storage share a byte. It is also True where ruling that out would take long."""
    if not first.size or not second.size:
        return False
    first_start, first_end = byte_range(first, first_offset)
    second_start, second_end = byte_range(second, second_offset)
    if first_end <= second_start or second_end <= first_start:
        return False
    if first.dtype is second.dtype and _take_turns(first, first_offset, second, second_offset):
        return False
    if first.is_dense and second.is_dense:
        return True
    most_work: Any = 10_000
    first, second = _without_idle_axes(first), _without_idle_axes(second)
    return bool(np.may_share_memory(first.phantom(first_offset), second.phantom(second_offset), most_work))


def _take_turns(first: Layout, first_offset: int, second: Layout, second_offset: int) -> bool:
    """Whether they keep to different parts of each long step, as different columns of a matrix do. True is certain."""
    period = max(map(abs, first.strides + second.strides), default=0)
    if period < 2:
        return False
    (low, high), (other_low, other_high) = _reach_within(first, period), _reach_within(second, period)
    distance = (second_offset + other_low - first_offset - low) % period
    return high - low < distance < period - (other_high - other_low)


def _reach_within(layout: Layout, period: int) -> tuple[int, int]:
    return layout.viewed(layout.shape, [stride if stride % period else 0 for stride in layout.strides]).reach


def _without_idle_axes(layout: Layout) -> Layout:
    """The same elements in few enough axes for NumPy, by dropping broadcast axes and those of length one."""
    if len(layout.shape) <= MAX_RANK:
        return layout
    return layout.permuted([axis for axis, size in enumerate(layout.shape) if size > 1 and layout.strides[axis]])


def byte_range(layout: Layout, offset: int) -> tuple[int, int]:
    (lowest, highest), itemsize = layout.reach, layout.dtype.itemsize
    return (offset + lowest) * itemsize, (offset + highest + 1) * itemsize


def broadcast_shapes(name: str, shapes: Sequence[Shape]) -> Shape:
    """The shape that `shapes` broadcast to. `numpy.broadcast_shapes` would stop at 32 axes."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"{name}: operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def as_integers(given: ShapeLike) -> Shape:
    """One integer or several, as a tuple."""
    if type(given) is tuple or (isinstance(given, Iterable) and getattr(given, "ndim", None) != 0):
        return tuple(map(operator.index, given))
    return (operator.index(given),)  # type: ignore[arg-type]


def as_order(given: str | None, default: str, allowed: str = "CFAK") -> str:
    """NumPy's `order` as one capital letter."""
    order = default if given is None else str(given).upper()
    if len(order) != 1 or order not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))}, not {given!r}")
    return order


def as_shape(given: ShapeLike) -> Shape:
    shape = as_integers(given)
    require_rank(len(shape))
    if shape and min(shape) < 0:
        raise ValueError(f"negative dimensions are not allowed: {shape}")
    return shape
