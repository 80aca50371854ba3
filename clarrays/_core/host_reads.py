"""The reads to the host that the library itself needs, in forms that also work under `jit`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from clarrays._core.array import CLArray, differs_by_example, view_of
from clarrays._core.examples import batch_mark, with_batch_axis
from clarrays._core.refusals import refuse_host_read, refuse_read_in_batch
from clarrays._core.stack import active_trace, adopted, beneath, run_in
from clarrays._core.trace import Assumption, Check

Answer = TypeVar("Answer")


def defer(check: Check) -> bool:
    """Under `jit`, arrange for the check to be made in every call. Under `vmap`, make it for all examples.

    Returns False if it is left to the caller.
    """
    array = adopted(check.array)
    if mark := batch_mark(array):
        beneath(mark.transform, require, check._replace(array=with_batch_axis(array, mark)))
    elif trace := active_trace():
        trace.steps.append(check._replace(array=array))
    else:
        return False
    return True


def require(check: Check) -> None:
    """Make the check, now or in every call."""
    if not defer(check):
        check.start(check.array)()


def refuse_if(is_wrong: Any, message: str, error: type[Exception] = ValueError) -> None:
    """Raise `error` if `is_wrong`, a bool or a device array, is true. `jit` checks an array in every call."""
    if isinstance(is_wrong, CLArray):
        require(Check(is_wrong, range(1), partial(_refuse, error, message), partial(_start, error, message)))
    else:
        _refuse(error, message, is_wrong)


def _refuse(error: type[Exception], message: str, flag: Any) -> None:
    if flag:
        raise error(message)


def _start(error: type[Exception], message: str, flags: CLArray) -> Callable[[], None]:
    return partial(_refuse, error, message, flags if flags.size == 1 else flags.any())


def is_known(*arrays: CLArray) -> bool:
    """Whether `worked_out` can read these arrays."""
    trace = active_trace()
    if any(map(differs_by_example, arrays)):
        return False
    return trace is None or all(
        trace.origins.get(trace.adopt(x)._storage, [None])[0] in trace.constants for x in arrays
    )


def worked_out(
    function: Callable[..., Answer], *arrays: CLArray, shortcuts: Sequence[CLArray] = (), may_change: bool = False
) -> Answer:
    """Call `function(*arrays)`, which reads the arrays to the host, in a way that also works under `jit`.

    `shortcuts` are results already computed from the arrays. Outside `jit` they are passed too, to save that work.

    Under `jit` the arrays must be constants. With `may_change` they may also be inputs that have not been written to:
    `function` then runs in every call, and a different answer causes a new trace.
    """
    if any(map(differs_by_example, arrays)):
        raise refuse_read_in_batch()
    trace = active_trace()
    if trace is None:
        return function(*arrays, *shortcuts)
    arrays = tuple(map(trace.adopt, arrays))
    trace.consulted.update(x._storage for x in arrays)
    origins = [trace.origins.get(x._storage) for x in arrays]
    real = [
        view_of(origin[0], x._layout, x._offset + origin[1] // x.itemsize)
        for x, origin in zip(arrays, origins, strict=True)
        if origin and (may_change or origin[0] in trace.constants)
    ]
    if len(real) < len(arrays):
        raise refuse_host_read()
    answer = run_in(None, function, *real)
    if not trace.constants.issuperset(x._storage for x in real):
        inputs = [
            trace.in_outermost(trace.adopt(actual) if actual._storage in trace.constants else x)
            for x, actual in zip(arrays, real, strict=True)
        ]
        trace.assumptions.append(Assumption(function, inputs, answer))
    return answer


def note_departure(name: str) -> None:
    """Tell any trace that the function `name` may give it another shape or dtype than it gives eager code."""
    if trace := active_trace():
        trace.departures.add(name)


def note_host_input(host: np.ndarray) -> None:
    """Tell any trace that it depends on a NumPy array's values."""
    if trace := active_trace():
        trace.hosts.append(host)
