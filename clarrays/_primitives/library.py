"""Instantiates the type-generic OpenCL C of `kernels/scalar/` and of the operation records.

That code is written once for a type `T`, with double-precision literals. It may also use `R` (the real
part's type), `R_MAX`, `R_MIN`, `R_EPSILON` and `R_LOG_MAX`, and for integers `BITS` and `U` (an unsigned
type that arithmetic wraps in). A program gets only the helpers that it calls.
"""

from __future__ import annotations

import re
from functools import cache

from clarrays._core.dtypes import computed_as, real_part
from clarrays._primitives.c_types import CType
from clarrays._runtime.templates import KERNELS

_DEFINITION = re.compile(r"^\w+ (\w+)\([^)]*\)\n\{\n.*?^\}$", re.MULTILINE | re.DOTALL)
_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_FLOAT_LITERAL = re.compile(r"(?<![\w.])\d+\.\d+(e[-+]?\d+)?(?![\w.])")


@cache
def _definitions() -> dict[str, str]:
    texts = (path.read_text(encoding="utf-8") for path in sorted(KERNELS.glob("scalar/*.cl")))
    return {match[1]: match[0] for text in texts for match in _DEFINITION.finditer(text)}


def instantiate(code: str, type: CType, width: int = 1) -> str:
    """`code` for `type`, or for vectors of `width` of them."""
    vector = str(width) if width > 1 else ""
    limits = "DBL" if type.is_double else "FLT"
    meanings = {
        "T": type.value + vector,
        "R": CType(real_part(type.dtype)).value + vector,
        "U": "ulong" if type.dtype.itemsize == 8 else "uint",
        "BITS": str(type.dtype.itemsize * 8),
        "R_MAX": f"{limits}_MAX",
        "R_MIN": f"{limits}_MIN",
        "R_EPSILON": f"{limits}_EPSILON",
        "R_LOG_MAX": "709" if type.is_double else "88",
    }
    suffix = CType(computed_as(type.dtype)).suffix + (f"x{width}" if width > 1 else "")

    def meaning(word: re.Match[str]) -> str:
        return f"{word[0]}_{suffix}" if word[0] in _definitions() else meanings.get(word[0], word[0])

    code = _WORD.sub(meaning, code)
    return code if type.is_double else _FLOAT_LITERAL.sub(r"\g<0>f", code)


@cache
def helpers(code: str, type: CType, width: int = 1) -> tuple[str, ...]:
    """The definitions that `code` needs, each after those that it calls."""
    needed: list[str] = []
    for word in _WORD.findall(code):
        if definition := _definitions().get(word):
            needed += helpers(definition.partition("\n")[2], type, width)
            needed.append(f"static inline {instantiate(definition, type, width)}")
    return tuple(dict.fromkeys(needed))
