"""Warns of a function that is traced again and again, and names the cause."""

from __future__ import annotations

import inspect
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

from clarrays._core.refusals import users_frames

_TRACES_WORTH_A_WARNING = 8  # for one cause
_CALLS_THAT_FORGIVE = 64  # a trace that serves this many has paid for itself


class Retracing:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._causes: Counter[str] = Counter()
        self._signature: Any = None  # of the latest trace
        self.calls_since_trace = 0

    def note_trace(self, signature: Any, cause: str | None) -> None:
        """`cause` is why no earlier trace of this signature would do, or None if there was none."""
        previous, self._signature = self._signature, signature
        if self.calls_since_trace >= _CALLS_THAT_FORGIVE:
            self._causes.clear()
        self.calls_since_trace = 0
        cause = cause or (previous and self._difference(previous, signature))
        # A user can do nothing about the functions that the library compiles for itself.
        if cause and not str(getattr(self._function, "__module__", "")).startswith("clarrays._"):
            self._causes[cause] += 1
            if self._causes[cause] == _TRACES_WORTH_A_WARNING:
                name = getattr(self._function, "__qualname__", type(self._function).__name__)
                message = f"jit: {name} keeps being traced again, which is slow, because {cause}"
                frame = next(users_frames())
                warnings.warn_explicit(message, RuntimeWarning, frame.filename, frame.lineno or 0)

    def _difference(self, old: Any, new: Any) -> str | None:
        before, after = self._by_name(old), self._by_name(new)
        name = next((name for name, part in after.items() if before.get(name, part) != part), None)
        return name and (
            f"its argument `{name}` keeps changing; arrays should keep their shape, "
            "objects and functions should be the same ones, and a number that varies should be a float or an array"
        )

    def _by_name(self, signature: Any) -> dict[str, Any]:
        positional, options, *_ = signature
        try:
            parameters = inspect.signature(self._function).parameters.values()
            names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        except (TypeError, ValueError):
            names = []
        names += map(str, range(len(names), len(positional)))
        return dict(zip(names, positional, strict=False)) | dict(options)
