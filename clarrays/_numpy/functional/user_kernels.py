"""`kernel`: a user's own OpenCL C as an operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import BFLOAT16, BOOL, DType, is_complex, is_exact, is_inexact, real_part
from clarrays._core.layout import Layout, Shape, ShapeLike, as_integers, contiguous, overlap
from clarrays._core.op import Backward, Op
from clarrays._core.plan import HostPlan
from clarrays._core.stack import run_in
from clarrays._core.storage import new_storage
from clarrays._core.traced_number import SCALAR_TYPES, computed
from clarrays._core.views import is_same_view, layout_of, offset_of, parts_of, storage_of
from clarrays._numpy.arguments import device_of, taken_in
from clarrays._numpy.creation.conversion import asarray
from clarrays._primitives.map.filling import copied_unseen
from clarrays._runtime.device import Device
from clarrays._runtime.selection import default_device
from clarrays._runtime.user_kernel import Declaration, UserKernel, user_kernel

_STORED_AS = {BOOL: ("uint8", "int8"), BFLOAT16: ("uint16",)}


@dataclass(frozen=True, slots=True)
class kernel:
    """A kernel of your own in OpenCL C, to be called as `f(size, *arguments, group=None)`.

    `size` and `group` count work-items along up to three axes. The kernel reads its `const` pointers, and may read and
    write the others. It sees each array as contiguous in C order. A `local` pointer takes a number of elements.
    `name` picks one of several kernels in the source.
    """

    source: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, str) or not isinstance(self.name, str | None):
            raise TypeError(f"kernel: the source and the name must be strings, not {self.source!r} and {self.name!r}")

    def __call__(self, size: ShapeLike, /, *arguments: Any, group: ShapeLike | None = None) -> None:
        built = user_kernel(device_of(arguments) or default_device(), self.source, self.name)
        if len(arguments) != len(built.parameters):
            names = ", ".join(x.name for x in built.parameters)
            raise TypeError(
                f"{built.name} takes a size and then {len(built.parameters)} arguments ({names}), not {len(arguments)}"
            )
        sizes = _checked_sizes(built, size, group)
        inputs: list[Any] = []
        outs: list[CLArray] = []
        places = tuple(map(partial(_add_operands, built, inputs, outs), built.parameters, arguments))
        for first, second in combinations(outs, 2):
            if storage_of(first) is storage_of(second) and overlap(*parts_of(first)[1:], *parts_of(second)[1:]):
                raise ValueError(f"{built.name}: two different views that it may write to overlap; pass a copy")
        bind_all(_Call(built, *sizes, places), inputs, outs)


def _checked_sizes(built: UserKernel, size: ShapeLike, group: ShapeLike | None) -> tuple[Shape, Shape | None]:
    items = as_integers(size)
    if not 0 < len(items) <= 3 or min(items) < 0:
        raise ValueError(f"{built.name}: the size must be one to three counts of work-items, not {size!r}")
    required = built.required_group(len(items))
    members = required if group is None else as_integers(group)
    if members is None:
        return items, None
    if len(members) != len(items) or min(members) < 1 or any(map(int.__mod__, items, members)):
        raise ValueError(f"{built.name}: the group {members} must divide the size {items}; round the size up")
    if math.prod(members) > built.device.max_group_size or required not in (None, members):
        limit = f"it requires {required}" if required else f"{built.device.name} allows {built.device.max_group_size}"
        raise ValueError(f"{built.name}: cannot run in groups of {members}, as {limit}")
    return items, members


def _add_operands(built: UserKernel, inputs: list[Any], outs: list[CLArray], own: Declaration, x: Any) -> Any:
    """Check an argument. Returns its place among the outs or the inputs, those of a value's parts, or local bytes."""
    start, what = len(inputs), f"{built.name}: `{own.name}`"
    if own.kind == "local":
        return _local_bytes(what, own, x, built.device)
    if own.kind == "value":
        inputs += _components(what, own, x)
        return range(start, len(inputs))
    if own.kind == "input" and isinstance(x, np.ndarray):
        x = asarray(x, device=built.device)
    if not isinstance(x, CLArray):
        raise TypeError(f"{what} is a pointer, so it takes a CLArray, not {type(x).__name__}")
    if not _can_point_to(own, x.dtype):
        raise TypeError(f"{what} points to {own.type}, so it takes an array of {own.dtype}, not {x.dtype}; use astype")
    if own.kind == "input":
        inputs.append(x)
        return start
    if layout_of(x).is_scalar:
        raise TypeError(f"{what} is not const, so it cannot take a scalar, which is a copy; pass y[i : i + 1]")
    if not layout_of(x).writeable:
        raise ValueError(f"{what} is not const, but its array is read-only; declare it const, or pass a copy")
    if not any(is_same_view(x, out) for out in outs):
        outs.append(x)
    return next(place for place, out in enumerate(outs) if is_same_view(x, out))


def _can_point_to(own: Declaration, dtype: DType) -> bool:
    if own.dtype is None or own.dtype == dtype or own.dtype.name in _STORED_AS.get(dtype, ()):
        return True
    return is_complex(dtype) and own.dtype == real_part(dtype) and own.width == 2


def _local_bytes(what: str, own: Declaration, count: Any, device: Device) -> int:
    if not isinstance(count, int | np.integer):
        raise TypeError(f"{what} is local, so it takes a number of elements, not {type(count).__name__}")
    nbytes = int(count) * (1 if own.dtype is None else own.dtype.itemsize) * _padded(own.width)
    if not 0 < nbytes <= device.local_memory_bytes:
        raise ValueError(f"{what} would take {nbytes:,} bytes of local memory, of {device.local_memory_bytes:,}")
    return nbytes


def _padded(width: int) -> int:
    return 4 if width == 3 else width


def _components(what: str, own: Declaration, x: Any) -> list[Any]:
    """Of a value, as host scalars or 0-d arrays of the declared dtype."""
    assert own.dtype is not None
    x = taken_in(x)[()] if isinstance(x, np.ndarray) else x
    parts = list(x) if isinstance(x, tuple | list) or np.ndim(x) == 1 < own.width else [x]
    if own.width == 2 and len(parts) == 1 and _is_number(x) and is_complex(_dtype_of(x)):
        parts = [x.real, x.imag]
    if len(parts) != own.width or not all(map(_is_number, parts)):
        wanted = "a number" if own.width == 1 else f"{own.width} numbers"
        raise TypeError(f"{what} is a {own.type}, so it takes {wanted}, not {_described(x)}")
    for dtype in map(_dtype_of, parts):
        if is_complex(dtype) or (is_inexact(dtype) and is_exact(own.dtype)):
            raise TypeError(f"{what} is a {own.type}, so it cannot take a {dtype}; convert it first")
    convert = partial(_converted, own.dtype)
    return [part if isinstance(part, CLArray) else computed(convert, part) for part in parts]


def _is_number(x: Any) -> bool:
    return type(x) in SCALAR_TYPES or (isinstance(x, CLArray) and not x.ndim)


def _dtype_of(x: Any) -> DType:
    return x.dtype if isinstance(x, CLArray) else np.dtype(x.__class__)


def _described(x: Any) -> str:
    return f"an array of shape {x.shape}" if isinstance(x, CLArray | np.ndarray) else repr(x)


def _converted(dtype: DType, number: Any) -> Any:
    """By way of a Python int, since NumPy would wrap one of its own that does not fit."""
    try:
        return dtype.type(int(number) if is_exact(dtype) else number)
    except OverflowError:  # NumPy's message may name only C's long
        raise OverflowError(f"Python integer {number} out of bounds for {dtype}") from None


@dataclass(frozen=True)
class _Call(Op):
    built: UserKernel
    size: Shape
    group: Shape | None
    places: tuple[Any, ...]  # for each parameter, from `_add_operands`

    updates_out = True

    def __str__(self) -> str:
        return self.built.name

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Any]) -> _CallPlan:
        return _CallPlan(self, device, inputs, outs)

    def backward(self, call: Backward) -> None:
        raise TypeError(
            f"{self}: a kernel of your own has no gradient; call it inside a custom_vjp, or pass it stop_gradient(x)"
        )


class _CallPlan(HostPlan):
    """Only a run knows where its arrays start, and so which of them must be copied."""

    def __init__(self, call: _Call, device: Device, inputs: Sequence[Any], results: Sequence[Layout]) -> None:
        self._call, self.device, self.inputs, self.results = call, device, inputs, results

    def listed(self, inputs: Sequence[CLArray]) -> None:
        return None

    def run(self, operands: Sequence[Any]) -> None:
        call, count = self._call, len(self.inputs)
        if not all(call.size):
            return
        staged = [_from_its_start(x) for x in operands[count:]]
        argument: Callable[..., Any] = partial(_argument, operands[:count], staged)
        call.built.launch(call.size, call.group, list(map(argument, call.built.parameters, call.places)))
        for copy, out in zip(staged, operands[count:], strict=True):
            if copy is not out:
                copied_unseen(copy, out)


def _argument(inputs: Sequence[Any], outs: Sequence[CLArray], own: Declaration, place: Any) -> Any:
    if own.kind == "local":
        return place
    if own.kind == "value":
        assert own.dtype is not None
        numbers = [run_in(None, x.item) if type(x) is CLArray else x for x in map(inputs.__getitem__, place)]
        return b"".join(_converted(own.dtype, x).tobytes() for x in [*numbers, 0][: _padded(own.width)])
    return storage_of(outs[place] if own.kind == "output" else _from_its_start(inputs[place])).buffer


def _from_its_start(x: CLArray) -> CLArray:
    if not offset_of(x) and layout_of(x).is_c_contiguous:
        return x
    layout = contiguous(x.dtype, x.shape)
    copy = view_of(new_storage(x.device, layout), layout, 0)
    return copied_unseen(x, copy)
