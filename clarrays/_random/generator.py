"""Random numbers from a counter. Element i of draw d is made from Philox's bits for the counter (i, d)."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import Operand, ScalarOp
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    is_boolean,
    is_exact,
    is_integer,
    is_real_float,
    requested_or_default,
    supported,
)
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import Shape, ShapeLike, as_shape
from clarrays._core.namespaces import with_missing_names
from clarrays._core.stack import innermost_scope, next_depth
from clarrays._core.traced_number import current_call, per_call
from clarrays._numpy.arguments import as_output, device_of, require_destination
from clarrays._numpy.conversion import asarray
from clarrays._numpy.creation import empty
from clarrays._numpy.indexing.functions import take
from clarrays._numpy.manipulation import broadcast_shapes
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.sorting import argsort, searchsorted
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._primitives.map.op import map_op
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike, find_device

_drawing = Lock()


def _from_words(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
    assert out is not None
    return [*[UINT64] * len(inputs), out]


def _distribution(name: str, code: str) -> Any:
    """`code` has the element's position in `x`, the draw in `y` and the key in `z`."""
    return map_op(ScalarOp(name, _from_words, {"u": code}, is_typed_by_result=True), counts=True)


_UNIT = _distribution("random", "unit_random(philox(x, y, z).x)")
_NORMAL = _distribution("normal", "normal_random(philox(x, y, z))")
_EXPONENTIAL = _distribution("exponential", "exponential_random(philox(x, y, z).x)")
_BOUNDED = _distribution("integers", "bounded_random(philox(x, y, z), w)")

# The key for one step of a loop or one example of a batch. Philox gives unrelated numbers for adjacent keys.
_branch_key = helper("branch_key", lambda *_: [UINT64] * 3, {"u": "scrambled(x) + y"})


@with_missing_names(np.random.Generator)
class Generator:
    """Draws random arrays on a device, with the main methods of `numpy.random.Generator`.

    Make one with `default_rng`. Its numbers are not NumPy's for the same seed, and without a `size` it returns a 0-d
    array, not a scalar.
    """

    __module__ = "clarrays.random"

    def __init__(self, seed: Any = None, *, device: DeviceLike | None = None) -> None:
        seed = seed.tolist() if isinstance(seed, CLArray) else seed
        sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        self.__setstate__({"key": int(sequence.generate_state(1, np.uint64)[0]), "draws": 0})
        self._device = None if device is None else find_device(device)
        # A generator that is seeded inside a jitted function is made anew in each call, so it must give the same
        # numbers each time.
        self._made_in = None if seed is None else current_call()
        self._made_at = -1 if seed is None else next_depth()  # likewise in each step of a loop, and in each example

    def __getstate__(self) -> dict[str, int]:
        if current_call() not in (None, self._made_in):
            raise TypeError(
                "jit: a random generator's state differs in each call, so it cannot be copied; do so outside"
            )
        return {"key": int(self._key), "draws": self._draws}

    def __setstate__(self, state: dict[str, int]) -> None:
        self._key, self._draws, self._device, self._made_in = np.uint64(state["key"]), state["draws"], None, None
        self._made_at = -1

    def _next_draw(self) -> np.uint64:
        with _drawing:
            self._draws += 1
            return np.uint64(self._draws - 1)

    def _fill(self, distribution: Any, out: CLArray, *parameters: Any) -> CLArray:
        key: Any
        if current_call() in (None, self._made_in):
            draw, key = self._next_draw(), self._key
        else:
            draw, key = (per_call(read, self._key) for read in (self._next_draw, lambda: self._key))
        scope = innermost_scope()
        for repetition in scope.repetitions if scope else ():
            if repetition.depth > self._made_at:
                key = _branch_key(key, repetition.number())
        return bind(distribution, (draw, key, *parameters), out)

    def _place(self, *parameters: Any) -> Device:
        return device_of(parameters) or find_device(self._device)

    def _floats(self, distribution: Any, size: ShapeLike | None, dtype: DTypeLike | None, out: Any = None) -> CLArray:
        out = as_output("random", out)
        device = self._place(out)
        found = requested_or_default(dtype, float if out is None else out.dtype, device)
        if found not in (FLOAT32, FLOAT64) or (out is not None and out.dtype != found):
            raise TypeError(f"random: the dtype must be float32 or float64, and that of any output, not {found}")
        if out is not None and size is not None and as_shape(size) != out.shape:
            raise ValueError(f"random: size {size} does not match an output of shape {out.shape}")
        return self._fill(
            distribution, empty(() if size is None else size, found, device=device) if out is None else out
        )

    def _standard(self, distribution: Any, size: ShapeLike | None, *parameters: Any) -> CLArray:
        device = self._place(*parameters)
        return self._fill(distribution, empty(_shape_for(size, parameters), device=device))

    def random(self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        """Uniform random floats in [0, 1)."""
        return self._floats(_UNIT, size, dtype, out)

    def standard_normal(
        self, size: ShapeLike | None = None, dtype: DTypeLike | None = None, out: Any = None
    ) -> CLArray:
        """Normal random values of mean 0 and variance 1."""
        return self._floats(_NORMAL, size, dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Uniform random floats between `low` and `high`, which may be arrays."""
        device = self._place(low, high)
        low, high = (
            x if isinstance(x, float) else float(x) if isinstance(x, int) else asarray(x, float, device=device)
            for x in (low, high)
        )
        refuse_if(np.any(high < low), "uniform: high must not be below low")
        return self._standard(_UNIT, size, low, high) * (high - low) + low

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Normal random values of mean `loc` and standard deviation `scale`, which may be arrays."""
        refuse_if(np.any(np.less(scale, 0)), "normal: the scale must not be negative")
        return self._standard(_NORMAL, size, loc, scale) * scale + loc

    def exponential(self, scale: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Exponential random values of mean `scale`, which may be an array."""
        refuse_if(np.any(np.less(scale, 0)), "exponential: the scale must not be negative")
        return self._standard(_EXPONENTIAL, size, scale) * scale

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = INT64,
        endpoint: bool = False,
    ) -> CLArray:
        """Random integers in [low, high), or in [0, low) if `high` is None. `endpoint` includes the upper end."""
        found, (low, high) = supported(dtype), (0, low) if high is None else (low, high)
        if not is_exact(found):
            raise TypeError(f"integers: the dtype must be an integer or bool, not {found}")
        low, high = (int(x) if isinstance(x, int | float | np.integer) else on_its_side(x) for x in (low, high))
        if any(not isinstance(x, int) and not is_integer(x.dtype) for x in (low, high)):
            raise TypeError("integers: the bounds must be integers")
        smallest, largest = (0, 1) if is_boolean(found) else (np.iinfo(found).min, np.iinfo(found).max)
        is_wrong = (low > high if endpoint else low >= high) | (low < smallest) | (high > largest + (not endpoint))
        shape = _shape_for(size, (low, high))
        refuse_if(
            0 not in shape and np.any(is_wrong), f"integers: low must be below high, and both must fit in {found}"
        )
        device = self._place(low, high)
        # In 64-bit words, whose arithmetic wraps.
        start, end = (np.uint64(x % 2**64) if isinstance(x, int) else x.astype(UINT64) for x in (low, high))
        with np.errstate(over="ignore"):
            span, start = end - start - np.uint64(not endpoint), start.astype(found)
        out = empty(shape, found, device=device)
        self._fill(_BOUNDED, out, span if np.isscalar(span) else asarray(span, device=device))
        return out if np.isscalar(start) and not start else out + start

    def _shuffled_range(self, count: int, device: Device) -> CLArray:
        return argsort(self._fill(_BOUNDED, empty(count, UINT64, device=device), np.uint64(2**64 - 1)))

    def permutation(self, x: Any, axis: int = 0) -> CLArray:
        """A copy of `x` shuffled along `axis`, or for an integer, a shuffled `arange`."""
        if not np.ndim(x):
            return self._shuffled_range(max(operator.index(x), 0), self._place())
        x = asarray(x, device=self._place(x))
        return take(x, self._shuffled_range(x.shape[normalize_axis_index(axis, x.ndim)], x.device), axis)

    def shuffle(self, x: CLArray, axis: int = 0) -> None:
        """Shuffle `x` in place along `axis`."""
        require_destination("shuffle", x)
        x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: Any,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> CLArray:
        """A random sample of the slices of `a` along `axis`, or of `arange(a)`, with the probabilities `p` if given."""
        device, shape = self._place(a, p), () if size is None else as_shape(size)
        a = asarray(a, device=device) if np.ndim(a) else operator.index(a)
        count, wanted = a if isinstance(a, int) else a.shape[normalize_axis_index(axis, a.ndim)], math.prod(shape)
        if count < 0 or (wanted and not count) or (wanted > count and not replace):
            raise ValueError(f"choice: cannot take a sample of {wanted} from {count} with replace={replace}")
        if p is not None:
            chosen = self._weighted(_probabilities(asarray(p, device=device), count), shape, replace)
        elif replace:
            chosen = self._fill(_BOUNDED, empty(shape, INT64, device=device), np.uint64(max(count - 1, 0)))
        else:
            chosen = self._shuffled_range(count, device)[:wanted].reshape(shape).copy()
        return chosen if isinstance(a, int) else take(a, chosen, axis)

    def _weighted(self, p: CLArray, shape: Shape, replace: bool) -> CLArray:
        if replace:  # integer weights have the same sums on every device
            ends = (p * 2.0**62).astype(UINT64).cumsum()
            return searchsorted(
                ends, self._fill(_BOUNDED, empty(shape, UINT64, device=p.device), ends[-1] - 1), "right"
            )
        # Give each item an exponential waiting time with rate p. The earliest ones are a sample without replacement.
        wanted = math.prod(shape)
        refuse_if((p > 0).sum() < wanted, f"choice: fewer than {wanted} probabilities are above zero")
        return argsort(self._standard(_EXPONENTIAL, None, p) / abs(p))[:wanted].reshape(shape).copy()


def _shape_for(size: ShapeLike | None, parameters: Sequence[Any]) -> Shape:
    shapes = [np.shape(x) for x in parameters]
    if size is not None and broadcast_shapes(size, *shapes) != as_shape(size):
        raise ValueError(f"random: parameters of shapes {shapes} do not broadcast to size {size}")
    return broadcast_shapes(*shapes) if size is None else as_shape(size)


def _probabilities(p: CLArray, count: int) -> CLArray:
    if p.shape != (count,):
        raise ValueError(f"choice: p must be a vector of {count} probabilities, not of shape {p.shape}")
    tolerance = math.sqrt(np.finfo(p.dtype if is_real_float(p.dtype) else float).eps)
    p = p.astype(float, casting="same_kind", copy=False)
    refuse_if(~((p >= 0).all() & (abs(p.sum() - 1) <= tolerance)), "choice: p must be non-negative and sum to 1")
    return p


def default_rng(seed: Any = None, *, device: DeviceLike | None = None) -> Generator:
    """A new `Generator` that draws on `device`, or on the default one. Given a generator, it returns that.

    `seed` is anything that `numpy.random.SeedSequence` takes. The numbers are not NumPy's for the same seed.
    """
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)
