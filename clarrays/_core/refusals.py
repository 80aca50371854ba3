"""The errors for what cannot be done with a value that exists only in a trace."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from clarrays._core.stack import active_trace

ESCAPED = (
    "this value was made inside jit, vmap, a loop or a branch, and has escaped from it; "
    "return it, or write it into an array that exists outside, as in `array[...] = value`"
)


def users_frames() -> Iterator[traceback.FrameSummary]:
    """The frames of the call stack that are outside this library and NumPy, the innermost first."""
    libraries = {Path(__file__).parent.parent, Path(np.__file__).parent}
    return (f for f in reversed(traceback.extract_stack()) if libraries.isdisjoint(Path(f.filename).parents))


def refuse_host_read() -> TypeError:
    frame = next(users_frames())
    return TypeError(
        f"jit: line {frame.lineno} of {frame.filename} needs an array's values on the host, which has none while "
        f"the function is traced:\n    {frame.line}\n"
        "Printing, `if`, `float`, `get` and shapes that depend on data, as a mask's does, all do that. "
        "Use clarrays.where, return the array, or move the line out of the jitted function."
    )


def refuse_read_in_batch() -> TypeError:
    frame = next(users_frames())
    return TypeError(
        f"vmap: line {frame.lineno} of {frame.filename} needs an array's values on the host, but they differ by "
        f"example:\n    {frame.line}\n"
        "`if`, `float`, `get` and shapes that depend on data all do that. Use clarrays.where or clarrays.cond."
    )


def require_no_trace() -> None:
    """Raise a `TypeError` under `jit`. Call it before work that needs an array's values on the host."""
    if active_trace():
        raise refuse_host_read()
