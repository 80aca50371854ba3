"""What the dense and sparse products have in common as operations."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from clarrays._core.dtypes import is_complex
from clarrays._core.op import Backward, Op


class Bilinear(Op):
    """Linear in each of its two inputs, so the gradient for one needs only the other."""

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [1 - position for position in wanted]

    @staticmethod
    def conjugated_inputs(call: Backward) -> list[Any]:
        return [x.conj() if x is not None and is_complex(x.dtype) else x for x in call.inputs]
