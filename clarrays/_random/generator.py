"""`Generator`: its distributions put together, with integers, permutations and choices."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, UINT64, is_boolean, is_exact, is_integer, is_real_float, supported
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import Shape, ShapeLike, as_shape
from clarrays._core.namespaces import with_missing_names
from clarrays._core.views import as_ndarray, as_scalar
from clarrays._numpy.arguments import as_output, require_destination
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.indexing.functions import along_lines, take
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._numpy.operands import as_operands, on_its_side
from clarrays._numpy.ordering.sorting import argsort, searchsorted
from clarrays._random.discrete import Discrete
from clarrays._random.distribution import Distribution, draw_op
from clarrays._random.domains import REAL
from clarrays._random.gamma import GammaFamily
from clarrays._random.multivariate import Multivariate
from clarrays._random.source import new_sample, shape_for
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike

# In 64-bit words, whose arithmetic wraps.
_BOUNDED = Distribution(
    "integers",
    lambda inputs, out, *_: [*[UINT64] * len(inputs), out],
    {"f": "start + bounded_random($bits, span)"},
    parameters={"span": REAL, "start": REAL},
)
_ZERO = np.uint64(0)


@with_missing_names(np.random.Generator)
class Generator(GammaFamily, Discrete, Multivariate):
    """Draws random arrays on a device, with the methods of `numpy.random.Generator`.

    Make one with `default_rng`. Its numbers are not NumPy's for the same seed. A single one stays on the device too.
    Parameters may be arrays, on the host or on the device.
    """

    __module__ = "clarrays.random"

    def _up_to(self, largest: Any, out: CLArray, start: Any = _ZERO) -> CLArray:
        return self._fill(draw_op(_BOUNDED), out, *as_operands([largest, start], [out]))

    def _words(self, shape: ShapeLike, device: Device) -> CLArray:
        return self._up_to(np.uint64(2**64 - 1), empty(shape, UINT64, device=device))

    def bytes(self, length: int) -> builtins.bytes:
        """`length` random bytes, which are read to the host."""
        if operator.index(length) < 0:
            raise ValueError(f"bytes: the length must not be negative, but is {length}")
        return self._words(-(-length // 8), self._place()).get().astype("<u8").tobytes()[:length]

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
        shape = shape_for("integers", size, (low, high))
        refuse_if(
            0 not in shape and np.any(is_wrong), f"integers: low must be below high, and both must fit in {found}"
        )
        device = self._place(low, high)
        start, end = (np.uint64(x % 2**64) if isinstance(x, int) else x.astype(UINT64) for x in (low, high))
        with np.errstate(over="ignore"):
            span = end - start - np.uint64(not endpoint)
        return self._up_to(span, new_sample(shape, size, found, device), start)

    def _shuffled_range(self, count: int, device: Device) -> CLArray:
        return argsort(self._words(count, device))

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

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> CLArray:
        """A copy of `x` with each line along `axis` shuffled on its own, or with all of its elements shuffled."""
        out = as_output("permuted", out)
        x = asarray(x, device=self._place(x, out))
        if out is not None and out.shape != x.shape:
            raise ValueError(f"permuted: out must have the shape {x.shape} of x, not {out.shape}")
        if out is not None and not np.can_cast(x.dtype, out.dtype):
            raise TypeError(f"permuted: {x.dtype} cannot be cast safely to the {out.dtype} of out")
        lines = x.reshape(-1) if axis is None else moveaxis(x, axis, -1)
        lines = along_lines(lines, argsort(self._words(lines.shape, x.device)))
        return deliver("permuted", lines.reshape(x.shape) if axis is None else moveaxis(lines, -1, axis), out, "safe")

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
            chosen = self._up_to(np.uint64(max(count - 1, 0)), empty(shape, INT64, device=device))
        else:
            chosen = self._shuffled_range(count, device)[:wanted].reshape(shape).copy()
        sample = chosen if isinstance(a, int) else take(a, chosen, axis)
        return as_scalar(sample) if size is None else as_ndarray(sample)

    def _weighted(self, p: CLArray, shape: Shape, replace: bool) -> CLArray:
        if replace:  # integer weights have the same sums on every device
            ends = (p * 2.0**62).astype(UINT64).cumsum()
            return searchsorted(ends, self._up_to(ends[-1] - 1, empty(shape, UINT64, device=p.device)), "right")
        # Give each item an exponential waiting time with rate p. The earliest ones are a sample without replacement.
        wanted = math.prod(shape)
        refuse_if((p > 0).sum() < wanted, f"choice: fewer than {wanted} probabilities are above zero")
        times = self.standard_exponential(out=empty(p.shape, device=p.device)) / abs(p)
        return argsort(times)[:wanted].reshape(shape).copy()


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
