"""NumPy arrays as outputs, as in `host += device`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarrays._core.array import is_differentiated
from clarrays._core.refusals import refuse_host_write
from clarrays._core.stack import innermost_scope
from clarrays._numpy.arguments import device_of, unwrapped
from clarrays._numpy.creation.conversion import asarray


def is_on_host(out: Any) -> bool:
    return isinstance(unwrapped(out), np.ndarray)


def through_device(name: str, write: Callable[..., Any], outs: Sequence[Any], operands: Sequence[Any]) -> Any:
    """`write(*outs)`, with a device copy in place of each NumPy array, which then gets that copy's values.

    The copies are made beside `operands`. Where `write` returns one, the NumPy array is returned.
    """
    if (scope := innermost_scope()) and (scope.trace or scope.batches):
        raise refuse_host_write(name)
    outs, device = list(map(unwrapped, outs)), device_of([*outs, *operands])
    if any(is_on_host(out) and not out.flags.writeable for out in outs):
        raise ValueError(f"{name}: the output array is read-only")
    staged = [asarray(out, device=device) if is_on_host(out) else out for out in outs]
    result = write(*staged)
    copies = [(out, copy) for out, copy in zip(outs, staged, strict=True) if out is not copy]
    if any(is_differentiated(copy) for _, copy in copies):
        raise refuse_host_write(name)
    for out, copy in copies:
        out[...] = copy.get()

    def original(x: Any) -> Any:
        return next((out for out, copy in copies if x is copy), x)

    return tuple(map(original, result)) if isinstance(result, tuple) else original(result)
