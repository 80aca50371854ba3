"""NumPy's Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_complex, real_part
from clarrays._fft.arguments import as_length, as_signal, lengths_and_axes, scale_for
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._primitives.fft.op import Fft


def along(x: CLArray, kind: Any, length: int, axis: int, is_inverse: bool, scale: float) -> CLArray:
    if x.size:
        return bind(Fft(kind, length, axis, is_inverse, scale), (x,))
    shape = (*x.shape[:axis], length // 2 + 1 if kind == "from_real" else length, *x.shape[axis + 1 :])
    return zeros(shape, real_part(x.dtype) if kind == "to_real" else np.result_type(x.dtype, 1j), device=x.device)


def _transformed(
    name: str, a: Any, s: Any, axes: Any, norm: str | None, out: Any, kind: str, *, is_inverse: bool
) -> CLArray:
    """The last of the axes has the transform of this `kind`, and the others complex ones."""
    x = as_signal(a)
    if kind == "from_real" and is_complex(x.dtype):
        raise TypeError(f"{name}: needs real numbers, not {x.dtype}; take the real part, or use a complex transform")
    pairs = lengths_and_axes(name, x, s, axes)
    if not pairs and kind != "complex":
        raise IndexError(f"{name}: needs at least one axis")
    steps = []
    for place, (n, axis) in enumerate(pairs, 1):
        own = kind if place == len(pairs) else "complex"
        length = as_length(name, n if n is not None else 2 * x.shape[axis] - 2 if own == "to_real" else x.shape[axis])
        steps.append((own, length, axis, is_inverse, scale_for(name, norm, length, is_inverse)))
    for step in steps if kind == "to_real" else reversed(steps):
        x = along(x.astype(np.result_type(x.dtype, 1j), copy=False) if step[0] == "to_real" else x, *step)
    return deliver(name, x, out, "same_kind")


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> CLArray:
    """The discrete Fourier transform along `axis`, which is first cut or padded with zeros to the length `n`.

    Any length works, and single precision stays single. `norm` says which direction is divided by `n`: "backward" by
    default, "forward", or "ortho" for √n in both.
    """
    return _transformed("fft", a, [n], [axis], norm, out, "complex", is_inverse=False)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> CLArray:
    """The inverse of `fft`."""
    return _transformed("ifft", a, [n], [axis], norm, out, "complex", is_inverse=True)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> CLArray:
    """The first `n // 2 + 1` elements of `fft`, for real numbers. The others are their conjugates."""
    return _transformed("rfft", a, [n], [axis], norm, out, "from_real", is_inverse=False)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> CLArray:
    """The inverse of `rfft`. By default the result has the even length `2 * (m - 1)`, for `m` elements.

    The imaginary parts of the first element, and for an even length of the last, are ignored.
    """
    return _transformed("irfft", a, [n], [axis], norm, out, "to_real", is_inverse=True)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> CLArray:
    """The real transform of a Hermitian signal, given its first half."""
    return _transformed("hfft", a, [n], [axis], norm, out, "to_real", is_inverse=False)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> CLArray:
    """The inverse of `hfft`."""
    return _transformed("ihfft", a, [n], [axis], norm, out, "from_real", is_inverse=True)


def fft2(
    a: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> CLArray:
    """`fft` over two axes, the last by default, with the lengths `s`."""
    return _transformed("fft2", a, s, axes, norm, out, "complex", is_inverse=False)


def ifft2(
    a: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> CLArray:
    """`ifft` over two axes, the last by default, with the lengths `s`."""
    return _transformed("ifft2", a, s, axes, norm, out, "complex", is_inverse=True)


def rfft2(
    a: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> CLArray:
    """`rfft` over two axes, the last by default. Only the last is real, and `s` has the lengths."""
    return _transformed("rfft2", a, s, axes, norm, out, "from_real", is_inverse=False)


def irfft2(
    a: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    out: Any = None,
) -> CLArray:
    """`irfft` over two axes, the last by default. Only the last is real, and `s` has the lengths."""
    return _transformed("irfft2", a, s, axes, norm, out, "to_real", is_inverse=True)


def fftn(
    a: Any, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None, out: Any = None
) -> CLArray:
    """`fft` over several axes, all by default, with the lengths `s`."""
    return _transformed("fftn", a, s, axes, norm, out, "complex", is_inverse=False)


def ifftn(
    a: Any, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None, out: Any = None
) -> CLArray:
    """`ifft` over several axes, all by default, with the lengths `s`."""
    return _transformed("ifftn", a, s, axes, norm, out, "complex", is_inverse=True)


def rfftn(
    a: Any, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None, out: Any = None
) -> CLArray:
    """`rfft` over several axes, all by default. Only the last is real, and `s` has the lengths."""
    return _transformed("rfftn", a, s, axes, norm, out, "from_real", is_inverse=False)


def irfftn(
    a: Any, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None, out: Any = None
) -> CLArray:
    """`irfft` over several axes, all by default. Only the last is real, and `s` has the lengths."""
    return _transformed("irfftn", a, s, axes, norm, out, "to_real", is_inverse=True)
