"""What the dense and sparse products have in common as operations."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._core.op import Backward, Forward, Op


class Bilinear(Op):
    """Linear in each of its two inputs, so the gradient for one needs only the other."""

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [1 - position for position in wanted]

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray]:
        first, *rest = (call.of_linear(place)[0] for place in (0, 1) if call.tangents[place] is not None)
        return [first + rest[0] if rest else first]

    @staticmethod
    def conjugated_inputs(call: Backward) -> list[Any]:
        return [x.conj() if x is not None and is_complex(x.dtype) else x for x in call.inputs]
