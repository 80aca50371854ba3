"""How an image goes on beyond its edges, as array code. The kernels do the same as they read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._ndimage.arguments import as_mode
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.ufuncs.arithmetic import add

# NumPy's name for each mode, in the order of the kernels' numbers for them.
_PADDINGS = {"constant": "constant", "nearest": "edge", "wrap": "wrap", "reflect": "symmetric", "mirror": "reflect"}

Margins = Sequence[tuple[int, int]]  # before and after each axis


class Boundary(NamedTuple):
    mode: str = "constant"
    cval: Any = 0.0  # a Python number, which is zero in the other modes

    @classmethod
    def of(cls, name: str, mode: Any, cval: Any) -> Boundary:
        if not isinstance(mode, str) and np.iterable(mode):
            raise RuntimeError(f"{name}: a sequence of modes is not supported, as this filter is not separable")
        mode = as_mode(name, mode).removeprefix("grid-")
        cval = complex(cval) if np.iscomplexobj(cval) else float(cval)
        return cls(mode, cval if mode == "constant" else 0.0)

    @property
    def number(self) -> int:
        return list(_PADDINGS).index(self.mode)

    def extend(self, x: CLArray, margins: Margins) -> CLArray:
        if not any(map(any, margins)):
            return x
        options = {"constant_values": self.cval} if self.mode == "constant" else {}
        return pad(x, margins, _PADDINGS[self.mode], **options)

    def fold(self, extended: CLArray, margins: Margins) -> CLArray:
        """The transpose of `extend`: each element of a margin is added to the one that it repeats."""
        for axis, (before, after) in enumerate(margins):
            leading, size = (slice(None),) * axis, extended.shape[axis] - before - after
            inner = extended[(*leading, slice(before, before + size))]
            if self.mode != "constant" and before + after:
                inner, sources = inner.copy(), np.pad(np.arange(size), (before, after), _PADDINGS[self.mode])  # type: ignore[call-overload]
                for margin in (slice(before), slice(before + size, None)):
                    add.at(inner, (*leading, sources[margin]), extended[(*leading, margin)])
            extended = inner
        return extended
