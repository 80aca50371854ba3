"""The errors for what cannot be done with a value that exists only in a trace."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from clarrays._core.stack import Scope, active_trace, innermost_scope

ESCAPED = (
    "this value was made inside jit, vmap, a loop or a branch, and has escaped from it; "
    "return it, or write it into an array that exists outside, as in `array[...] = value`. "
    "If a custom rule uses it, pass it as an argument"
)

_NONZERO = (
    "The number of true elements depends on data. Keep the whole shape with `clarrays.where(mask, x, 0)`, or use "
    "`clarrays.argsort(~mask, axis=None)`, whose first `mask.sum()` elements are their flat positions."
)
_UNIQUE = (
    "The number of distinct values depends on data. With `s = clarrays.sort(x)`, they are `s[0]` and `s[1:]` where "
    "`s[1:] != s[:-1]`. `clarrays.isin(x, y)` tests membership with a fixed shape."
)
# For each of our functions whose result has a shape that depends on data, a spelling whose shape is fixed.
_SPELLINGS = {
    "bincount": (
        "The length of bincount's result depends on the largest value, even with `minlength`. For n bins, write "
        "`counts = clarrays.zeros(n, int)` and `clarrays.add.at(counts, x, 1)`, with any weights in place of the 1."
    ),
    "repeat": (
        "The length of repeat's result depends on the counts. Pass them as Python ints or a NumPy array. Or, if you "
        "know their total n, write `x[clarrays.searchsorted(counts.cumsum(), clarrays.arange(n), side='right')]`."
    ),
    "compress": _NONZERO,
    "_mask_as_group": (
        "The length of a mask's selection depends on data, so the mask must be the only array in its subscript. "
        "Index in two steps, as in `x[:, columns][mask]`, or keep the whole shape with `clarrays.where(mask, x, 0)`."
    ),
    **dict.fromkeys(["nonzero", "flatnonzero", "argwhere"], _NONZERO),
    **dict.fromkeys(["unique", "setdiff1d"], _UNIQUE),
}
# A logger or a debugger may fail to print an array, and a subscript that misses the short way takes the long one.
_MAY_FAIL = frozenset(["text_of", "__format__", "basic_view"])
_LIBRARIES = {Path(__file__).parent.parent, Path(np.__file__).parent}


def _is_users(frame: traceback.FrameSummary) -> bool:
    return _LIBRARIES.isdisjoint(Path(frame.filename).parents)


def users_frames() -> Iterator[traceback.FrameSummary]:
    """The frames of the call stack that are outside this library and NumPy, the innermost first."""
    return filter(_is_users, reversed(traceback.extract_stack()))


def _users_line(frame: traceback.FrameSummary | None = None) -> tuple[str, str]:
    """Where the user's line is, and its text."""
    frame = frame or next(users_frames())
    return f"line {frame.lineno} of {frame.filename}", f"\n    {frame.line}\n"


def _our_callers() -> list[str]:
    """The names of the functions between here and the user's line, the innermost first."""
    return [frame.name for frame in takewhile(lambda frame: not _is_users(frame), reversed(traceback.extract_stack()))]


def _fixed_shape_advice() -> str | None:
    """What to write in place of the public function that is running, if the shape of its result depends on data."""
    names = [name for name in _our_callers() if name in _SPELLINGS]
    return _SPELLINGS[names[-1]] if names else None


def _refusal(scope: Scope | None, message: str) -> TypeError:
    """An error that the scope raises again if it is caught, as the function would go on otherwise than eager code."""
    if scope and _MAY_FAIL.isdisjoint(_our_callers()):
        scope.refusals.append(message)
    return TypeError(message)


def refuse_host_read() -> TypeError:
    (place, text), trace = _users_line(), active_trace()
    name, function = ("loops, cond and checkpoint", "traced") if trace and trace.is_body else ("jit", "jitted")
    advice = _fixed_shape_advice() or (
        "Printing, `if`, `float`, `get` and shapes that depend on data all do that. "
        f"Use clarrays.where or clarrays.cond, return the array, or move the line out of the {function} function."
    )
    need = "needs an array's values on the host, which has none while the function is traced"
    return _refusal(trace, f"{name}: {place} {need}:{text}{advice}")


def refuse_host_write(name: str) -> TypeError:
    place, text = _users_line()
    return _refusal(
        innermost_scope(),
        f"{name}: {place} writes to a NumPy array, which jit, grad, vmap and loops cannot follow:{text}"
        "Write `a = a + x` in place of `a += x`, or make the array with clarrays.",
    )


def refuse_selection(use: str, made_at: traceback.FrameSummary | None = None) -> TypeError:
    """The error for a `use` of `x[mask]` that needs its length."""
    (place, text), (later_place, later_text) = _users_line(made_at), _users_line()
    if later_place != place:
        text += f"That happens in {later_place}:{later_text}"
    return _refusal(
        innermost_scope(),
        f"under jit, vmap and loops the length of `x[mask]` is unknown, but the selection in {place} {use}:{text}"
        "It can be used elementwise, assigned through the same mask, and reduced by sum, mean, max and the like. "
        "For anything else keep the whole shape, as in `clarrays.where(mask, x, 0)`, and count with `mask.sum()`.",
    )


def different_masks() -> str:
    place, text = _users_line()
    return (
        f"under jit, vmap and loops, selections can be combined only if their masks are the same, but {place} has "
        f"different ones:{text}Use one mask throughout, as in `x[mask] = y[mask]` or `clarrays.where(mask, y, x)`."
    )


def refuse_moving_slice() -> TypeError:
    place, text = _users_line()
    return _refusal(
        innermost_scope(),
        f"under jit, vmap and loops a slice needs a fixed length, but that in {place} depends on data:{text}"
        "Write it as `x[i : i + n]`, where n is a Python int. For a length that varies, keep the whole shape, "
        "as in `clarrays.where(clarrays.arange(len(x)) < i, x, 0)` for `x[:i]`.",
    )


def refuse_read_in_batch() -> TypeError:
    place, text = _users_line()
    advice = _fixed_shape_advice() or (
        "`if`, `float`, `get` and shapes that depend on data all do that. Use clarrays.where or clarrays.cond."
    )
    need = "needs an array's values on the host, but they differ by example"
    return _refusal(innermost_scope(), f"vmap: {place} {need}:{text}{advice}")


def require_no_trace() -> None:
    """Raise a `TypeError` under `jit`. Call it before work that needs an array's values on the host."""
    if active_trace():
        raise refuse_host_read()
