"""Views whose place is known only on the device, such as `x[i : i + n]` under `jit`.

No layout can describe one. So the user gets a *handle*, an array with a storage of its own, and `bind` redirects every
use of that storage: a read fetches the elements from the source, and a write also puts them back.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.examples import for_all_examples
from clarrays._core.op import Op
from clarrays._core.saved import watchers_of
from clarrays._core.stack import Binder, Outs, adopted, innermost_scope


class Window:
    """A part of `source`. `fetch` copies it to a new array in C order, and `store` writes such an array to it."""

    def __init__(self, source: CLArray, fetch: Callable[[], CLArray], store: Callable[[CLArray], None]) -> None:
        self.source, self._fetch, self._store = source, fetch, store
        self._copy, self._copied_at = fetch(), self._moment()

    def _moment(self) -> tuple[object, ...]:
        """It changes at each write to the source. It also differs in a loop's body, which later writes may precede."""
        scope = innermost_scope()
        assert scope
        facts = watchers_of(for_all_examples(adopted(self.source))).facts  # which any write clears
        return scope.depth, facts.setdefault("version", object())

    def contents(self) -> CLArray:
        if (now := self._moment()) != self._copied_at:
            self._copy, self._copied_at = self._fetch(), now
        return self._copy

    def copy_of(self, view: CLArray) -> CLArray:
        """The values that a view of the handle has now. It is read-only, as a write would not reach the source."""
        return view_of(self.contents()._storage, view._layout.as_read_only(), view._offset)

    def write_back(self) -> None:
        self._store(self._copy)
        self._copied_at = self._moment()


def handle_for(window: Window) -> CLArray:
    scope, handle = innermost_scope(), window.contents().copy()
    assert scope
    scope.windows[handle._storage] = window
    return handle if window.source._layout.writeable else view_of(handle._storage, handle._layout.as_read_only(), 0)


def window_of(x: Any) -> Window | None:
    """The window that `x` is a view of, if there is one."""
    scope = innermost_scope()
    return scope.windows.get(x._storage) if scope and type(x) is CLArray else None


def _redirected(x: Any) -> Any:
    """For a view of a handle, the same view of its window's contents. Anything else is unchanged."""
    window = window_of(x)
    return view_of(window.contents()._storage, x._layout, x._offset) if window else x


def through_windows(bind_all: Binder, op: Op, inputs: Sequence[Any], outs: Outs) -> Sequence[CLArray]:
    """Apply an operation to operands of which some are views of windows."""
    results = bind_all(op, list(map(_redirected, inputs)), list(map(_redirected, outs)))
    for window in dict.fromkeys(filter(None, map(window_of, outs))):
        window.write_back()
    return [result if out is None else out for result, out in zip(results, outs, strict=True)]
