"""Instantiates the type-generic OpenCL C of `kernels/scalar/` and of the operation records.

That code is written once for a type `T`, with double-precision literals. It may also use `R` (the real
part's type), `R_MAX`, `R_MIN`, `R_EPSILON`, `R_LOG_MAX` and `R_FRACTION_BITS`, and for integers `BITS` and `U`
(an unsigned type that arithmetic wraps in). Code for floats that also takes vectors has `I`, the integers as wide
as `T`, with `as_I`, `as_T` and `convert_T`, and `SOME(mask)` for whether any lane is true. `DIVIDE` and `SQRT`
are the correctly rounded operations of `kernels/codegen/division.mako`, for real numbers.

What differs between the precisions is in `float32/` and `float64/`. A program gets only the helpers that it calls.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache

from clarrays._codegen.c_types import CType
from clarrays._core.dtypes import computed_as, real_part
from clarrays._runtime.templates import KERNELS

_FUNCTION = re.compile(r"^\w+ (\w+)\([^)]*\)\n\{\n.*?^\}$", re.MULTILINE | re.DOTALL)
_STRUCT = re.compile(r"^typedef struct \{\n.*?^\} (\w+);$", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"//.*")
_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_FLOAT_LITERAL = re.compile(r"(?<![\w.])\d+\.\d+(e[-+]?\d+)?(?![\w.])")


@cache
def _definitions(is_double: bool) -> dict[str, str]:
    paths = [*KERNELS.glob("scalar/*.cl"), *KERNELS.glob(f"scalar/float{64 if is_double else 32}/*.cl")]
    text = "\n".join(path.read_text(encoding="utf-8") for path in sorted(paths))
    functions = {match[1]: f"static inline {match[0]}" for match in _FUNCTION.finditer(text)}
    return functions | {match[1]: match[0] for match in _STRUCT.finditer(text)}


def instantiate(code: str, type: CType, width: int = 1) -> str:
    """`code` for `type`, or for vectors of `width` of them."""
    vector = str(width) if width > 1 else ""
    limits = "DBL" if type.is_double else "FLT"
    integers = ("long" if type.is_double else "int") + vector
    meanings = {
        "T": type.value + vector,
        "R": CType(real_part(type.dtype)).value + vector,
        "U": "ulong" if type.dtype.itemsize == 8 else "uint",
        "BITS": str(type.dtype.itemsize * 8),
        "R_MAX": f"{limits}_MAX",
        "R_MIN": f"{limits}_MIN",
        "R_EPSILON": f"{limits}_EPSILON",
        "R_LOG_MAX": "709" if type.is_double else "88",
        "R_FRACTION_BITS": "52" if type.is_double else "23",
        "I": integers,
        "as_I": f"as_{integers}",
        "as_T": f"as_{type.value}{vector}",
        "convert_T": f"convert_{type.value}{vector}",
        "SOME": "any" if vector else "",
        "DIVIDE": "ROUGH_DIVIDE" if type.is_double else f"DIVIDE{vector}",  # every device rounds doubles correctly
        "SQRT": "sqrt" if type.is_double else f"SQRT{vector}",
    }
    suffix = CType(computed_as(type.dtype)).suffix + (f"x{width}" if width > 1 else "")

    def meaning(word: re.Match[str]) -> str:
        return f"{word[0]}_{suffix}" if word[0] in _definitions(type.is_double) else meanings.get(word[0], word[0])

    code = _WORD.sub(meaning, code)
    return code if type.is_double else _FLOAT_LITERAL.sub(r"\g<0>f", code)


@lru_cache(maxsize=4096)
def helpers(code: str, type: CType, width: int = 1) -> tuple[str, ...]:
    """The definitions that `code` needs, each after those that it calls."""
    definitions = _definitions(type.is_double)
    needed: list[str] = []
    for word in dict.fromkeys(_WORD.findall(_COMMENT.sub("", code))):
        definition = definitions.get(word)
        if definition and definition != code:
            needed += [*helpers(definition, type, width), instantiate(definition, type, width)]
    return tuple(dict.fromkeys(needed))
