"""What the transforms need to know of an array whose length depends on data, such as `x[mask]` under `jit`."""

from __future__ import annotations

from typing import Self

from clarrays._core.array import CLArray


class Unsized:
    """It keeps its elements in an array of a fixed shape, and can be used only inside the function that made it."""

    __slots__ = ("_values",)

    _values: CLArray

    def _with(self, values: CLArray) -> Self:
        """The same elements of another array."""
        raise NotImplementedError

    def _refusal(self, use: str) -> TypeError:
        """The error for a use that needs its length."""
        raise NotImplementedError
