"""A generator's state, and how a draw is made from it. Element i of draw d comes from Philox's bits for (i, d)."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, inferred, requested_or_default
from clarrays._core.layout import Shape, ShapeLike, as_shape, broadcast_shapes
from clarrays._core.op import Op
from clarrays._core.stack import innermost_scope, next_depth
from clarrays._core.traced_number import current_call, per_call
from clarrays._core.views import as_scalar
from clarrays._numpy.arguments import as_output, device_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._random.distribution import Distribution, draw_op
from clarrays._random.parameters import checked
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike, find_device

_drawing = Lock()

# The key for one step of a loop or one example of a batch. Philox gives unrelated numbers for adjacent keys.
_branch_key = helper("branch_key", lambda *_: [UINT64] * 3, {"u": "scrambled(x) + y"})


class Source:
    """What the parts of `Generator` share."""

    def __init__(self, seed: Any = None, *, device: DeviceLike | None = None) -> None:
        seed = seed.tolist() if isinstance(seed, CLArray) else seed
        key = _key_of(seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed))
        self._device = None if device is None else find_device(device)
        if "_key" in vars(self) and self._differs_by_call:  # one from outside a jitted function is seeded again
            per_call(partial(Source.__init__, self, deepcopy(seed), device=device))
            return
        self._restart(key)
        # A generator that is seeded inside a jitted function is made anew in each call, so it must give the same
        # numbers each time.
        self._made_in = None if seed is None else current_call()
        self._made_at = -1 if seed is None else next_depth()  # likewise in each step of a loop, and in each example

    def _restart(self, key: int, draws: int = 0, children: int = 0) -> None:
        self._key, self._draws, self._children = np.uint64(key), draws, children

    @property
    def _differs_by_call(self) -> bool:
        return current_call() not in (None, self._made_in)

    def __getstate__(self) -> dict[str, int]:
        if self._differs_by_call:
            raise TypeError(
                "jit: a random generator's state differs in each call, so it cannot be copied; do so outside"
            )
        return {"key": int(self._key), "draws": self._draws, "children": self._children}

    def __setstate__(self, state: dict[str, int]) -> None:
        restart = partial(self._restart, state["key"], state["draws"], state.get("children", 0))
        if "_key" not in vars(self):
            self._device, self._made_in, self._made_at = None, None, -1
            restart()
        elif self._differs_by_call:
            per_call(restart)
        else:
            restart()

    def __copy__(self, memo: object = None) -> Self:
        """Unlike a pickle, it keeps the device, and which calls and steps repeat its numbers."""
        self.__getstate__()  # refuses a state that differs in each call
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    __deepcopy__ = __copy__

    def spawn(self, n_children: int) -> list[Self]:
        """A list of new generators on the same device, independent of this one and of all its other children."""
        if operator.index(n_children) < 0:
            raise ValueError(f"spawn: n_children must not be negative, but is {n_children}")
        children = [object.__new__(type(self)) for _ in range(n_children)]
        for child in children:
            vars(child).update(vars(self))

        def seed_children() -> None:
            with _drawing:
                first, self._children = self._children, self._children + len(children)
            for number, child in enumerate(children, first):
                child._restart(_key_of(np.random.SeedSequence(int(self._key), spawn_key=(number,))))

        if self._differs_by_call:
            per_call(seed_children)
        else:
            seed_children()
        return children

    def _next_draw(self) -> np.uint64:
        with _drawing:
            self._draws += 1
            return np.uint64(self._draws - 1)

    def _fill(self, op: Op, out: CLArray, *parameters: Any) -> CLArray:
        key: Any
        if self._differs_by_call:
            draw, key = (per_call(read, self._key) for read in (self._next_draw, lambda: self._key))
        else:
            draw, key = self._next_draw(), self._key
        scope = innermost_scope()
        for repetition in scope.repetitions if scope else ():
            if repetition.depth > self._made_at:
                key = _branch_key(key, repetition.number())
        return bind(op, (draw, key, *parameters), out)

    def _place(self, *parameters: Any) -> Device:
        return device_of(parameters) or find_device(self._device)

    def _sample(
        self,
        distribution: Distribution,
        size: ShapeLike | None,
        *given: Any,
        dtype: DTypeLike | None = None,
        out: Any = None,
    ) -> CLArray:
        """One launch, after any that check parameters on the device."""
        name, out = distribution.name, as_output(distribution.name, out)
        device = self._place(out, *given)
        parameters = checked(distribution, given, device)
        found = INT64 if distribution.is_discrete else _float_dtype(name, dtype, out, device)
        if out is not None and size is not None and as_shape(size) != out.shape:
            raise ValueError(f"{name}: size {size} does not match an output of shape {out.shape}")
        shape = shape_for(name, size if out is None else out.shape, parameters)
        operands = [
            asarray(x, inferred(x.dtype, device), device=device) if isinstance(x, np.ndarray) else x for x in parameters
        ]
        return self._fill(
            draw_op(distribution), new_sample(shape, size, found, device) if out is None else out, *operands
        )


def _key_of(sequence: np.random.SeedSequence) -> int:
    return int(sequence.generate_state(1, np.uint64)[0])


def _float_dtype(name: str, dtype: DTypeLike | None, out: CLArray | None, device: Device) -> DType:
    found = requested_or_default(dtype, float if out is None else out.dtype, device)
    if found not in (FLOAT32, FLOAT64) or (out is not None and out.dtype != found):
        raise TypeError(f"{name}: the dtype must be float32 or float64, and that of any output, not {found}")
    return found


def new_sample(shape: Shape, size: ShapeLike | None, dtype: DType, device: Device) -> CLArray:
    """The array for a draw. As in NumPy, a single value is a scalar unless `size` is `()`."""
    sample = empty(shape, dtype, device=device)
    return as_scalar(sample) if size is None else sample


def shape_for(name: str, size: ShapeLike | None, parameters: Sequence[Any]) -> Shape:
    shapes = [x.shape for x in parameters if isinstance(x, CLArray | np.ndarray)]
    if size is None:
        return broadcast_shapes(name, shapes)
    if shapes and broadcast_shapes(name, [as_shape(size), *shapes]) != as_shape(size):
        raise ValueError(f"{name}: parameters of shapes {shapes} do not broadcast to size {size}")
    return as_shape(size)
