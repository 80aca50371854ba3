"""How each dtype is spelt, loaded and stored in OpenCL C."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT64,
    TRAITS,
    DType,
    computed_as,
    is_16_bit_float,
    kind_of,
    real_part,
)

# For the usual cases `struct` gives NumPy's bytes, several times sooner.
_QUICK_PACKERS = {
    (np.dtype(code), kind): struct.Struct(code).pack
    for code in "fdiq"
    for kind in (int, np.dtype(code).type, *([float] if code in "fd" else []))
}


class CType(NamedTuple):
    dtype: DType

    @property
    def stored(self) -> str:
        """The type in memory."""
        return TRAITS[self.dtype].c_name

    @property
    def value(self) -> str:
        """The type in registers."""
        return TRAITS[computed_as(self.dtype)].c_name

    @property
    def zero(self) -> str:
        return f"({self.value})0"

    @property
    def suffix(self) -> str:
        return {BOOL: "bool", BFLOAT16: "bf16"}.get(self.dtype) or f"{kind_of(self.dtype)}{self.dtype.itemsize * 8}"

    @property
    def is_double(self) -> bool:
        return real_part(self.dtype) == FLOAT64

    def vector(self, width: int) -> str:
        return f"{self.value}{width}" if width > 1 else self.value

    @staticmethod
    def element(vector: str, which: int, width: int) -> str:
        return f"{vector}.s{which:x}" if width > 1 else vector

    def load(self, pointer: str, index: str) -> str:
        if self.dtype == FLOAT16:
            return f"vload_half(0, {pointer} + ({index}))"
        element = f"{_term(pointer)}[{index}]"
        if self.dtype == BFLOAT16:
            return f"from_bfloat16({element})"
        # In memory any byte but zero is true, as in NumPy. In registers true is 1.
        return f"(uchar)({element} != 0)" if self.dtype == BOOL else element

    def store(self, pointer: str, index: str, value: str) -> str:
        if self.dtype == FLOAT16:
            return f"vstore_half_rte({value}, 0, {pointer} + ({index}))"
        return f"{_term(pointer)}[{index}] = {f'to_bfloat16({value})' if self.dtype == BFLOAT16 else value}"

    def load_vector(self, pointer: str, width: int) -> str:
        """From a `pointer` that is aligned for the vector."""
        if width == 1:
            return self.load(pointer, "0")
        if self.dtype == FLOAT16:
            return f"vloada_half{width}(0, {pointer})"
        stored = f"*(__global const {self.stored}{width} *)({pointer})"
        return f"as_float{width}(convert_uint{width}({stored}) << 16)" if self.dtype == BFLOAT16 else stored

    def store_vector(self, pointer: str, values: Sequence[str]) -> str:
        """To a `pointer` that is aligned for the vector."""
        if len(values) == 1:
            return self.store(pointer, "0", values[0])
        width, convert = len(values), "to_bfloat16" if self.dtype == BFLOAT16 else f"({self.value})"
        elements = ", ".join(f"{convert}({value})" for value in values)
        if self.dtype == FLOAT16:
            return f"vstorea_half{width}_rte((float{width})({elements}), 0, {pointer})"
        return f"*(__global {self.stored}{width} *)({pointer}) = ({self.stored}{width})({elements})"

    def pack(self, value: Any) -> bytes:
        """A host scalar as a kernel argument. NumPy refuses those that do not fit."""
        if quick := _QUICK_PACKERS.get((self.dtype, type(value))):
            try:
                return quick(value)
            except (OverflowError, struct.error):
                pass
        converted = self.dtype.type(value)
        return bytes((np.float32(converted) if is_16_bit_float(self.dtype) else converted).data)


def raw_type(dtype: DType) -> CType:
    """For moving elements unchanged, so that all dtypes of one size share a kernel."""
    return CType(np.dtype(f"u{dtype.itemsize}") if dtype.itemsize <= 8 else dtype)


def _term(expression: str) -> str:
    return expression if expression.isidentifier() else f"({expression})"
