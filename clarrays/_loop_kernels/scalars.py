"""The host's numbers in a loop's kernel. Most are arguments, so that a new value needs no new kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._core.dtypes import computed_as, is_complex
from clarrays._core.traced_number import is_per_call
from clarrays._fusion.nodes import scalar_key

_LITERALS = range(-16, 17)  # which a compiler can make much of, as in x % 2
MOST_ARGUMENTS = 40


class Scalars:
    def __init__(self, most: int) -> None:
        self._most = most
        self._arguments: dict[Any, tuple[ir.Variable, Any]] = {}

    @property
    def arguments(self) -> dict[ir.Variable, Any]:
        """Each parameter's bytes, or its number if that changes from call to call."""
        return dict(self._arguments.values())

    def term(self, x: Any, type: CType) -> ir.Term:
        if is_per_call(x):
            return self._argument(scalar_key(x), x, type)
        packed = type.pack(x)
        (value,) = np.frombuffer(packed, computed_as(type.dtype))
        if not is_complex(type.dtype) and value in _LITERALS and packed == type.pack(int(value)):
            return ir.cast(type, int(value))
        if (packed, type) in self._arguments or len(self._arguments) < self._most:
            return self._argument(packed, packed, type)
        vector = f"uchar{len(packed)}" if len(packed) > 1 else "uchar"
        return ir.operation(f"as_{type.value}(({vector})({', '.join(map(str, packed))}))")

    def _argument(self, key: Any, value: Any, type: CType) -> ir.Variable:
        return self._arguments.setdefault((key, type), (ir.Variable(f"scalar{len(self._arguments)}", type), value))[0]
