"""The reads to the host that the library itself needs, in forms that also work under `jit`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.refusals import refuse_host_read
from clarrays._core.stack import active_trace, run_in
from clarrays._core.trace import Assumption, Check

Answer = TypeVar("Answer")


def defer(check: Check) -> bool:
    """Under `jit`, arrange for the check to be made in every call, and return True. Otherwise return False."""
    if trace := active_trace():
        trace.steps.append(check._replace(array=trace.adopt(check.array)))
    return trace is not None


def refuse_if(is_wrong: Any, message: str, error: type[Exception] = ValueError) -> None:
    """Raise `error` if `is_wrong`, a bool or a device array, is true. `jit` checks an array in every call."""

    def refuse(flag: Any) -> None:
        if flag:
            raise error(message)

    if not (isinstance(is_wrong, CLArray) and defer(Check(is_wrong, range(1), refuse, lambda x: partial(refuse, x)))):
        refuse(is_wrong)


def worked_out(
    function: Callable[..., Answer], *arrays: CLArray, shortcuts: Sequence[CLArray] = (), may_change: bool = False
) -> Answer:
    """Call `function(*arrays)`, which reads the arrays to the host, in a way that also works under `jit`.

    `shortcuts` are results already computed from the arrays. Outside `jit` they are passed too, to save that work.

    Under `jit` the arrays must be constants. With `may_change` they may also be inputs that have not been written to:
    `function` then runs in every call, and a different answer causes a new trace.
    """
    trace = active_trace()
    if trace is None:
        return function(*arrays, *shortcuts)
    arrays = tuple(map(trace.adopt, arrays))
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
            trace.adopt(actual) if actual._storage in trace.constants else x
            for x, actual in zip(arrays, real, strict=True)
        ]
        trace.assumptions.append(Assumption(function, inputs, answer))
    return answer


def note_host_input(host: np.ndarray) -> None:
    """Tell any trace that it depends on a NumPy array's values."""
    if trace := active_trace():
        trace.hosts.append(host)
