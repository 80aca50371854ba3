"""Puts a source in a form that pip's PoCL builds in less than half the time, to the same kernels.

That PoCL parses all 15,000 declarations of `opencl-c.h` for every program, even one that it then finds in its cache.
And it inlines each kernel into three launchers, and optimises all three.
"""

from __future__ import annotations

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from clarrays._runtime.kernel_text import Parameters, with_kernels_replaced

SKIP_OPTION = "-D_OPENCL_H_"  # the header's own include guard

_PATH = "pocl_binary_distribution/.libs/share/pocl/include/opencl-c.h"
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_PIECE = re.compile(r"(#(?:[^\n\\]+|\\.)*)|([^#;\s][^#;]*;)", re.DOTALL)  # a directive, or a declaration
_CALL = re.compile(r"\b(?!__attribute__)(\w+)\s*\(")
_QUERY = re.compile(r"\b(get_(?:global_id|global_size|group_id|local_id|local_size|num_groups))\(0\)")
_WORD = re.compile(r"[A-Za-z_]\w*")


class _Header(NamedTuple):
    pieces: list[str]
    directives: list[int]  # by their places among the pieces
    declarations: dict[str, list[int]]  # of each function


@cache
def _header() -> _Header:
    text = Path(str(distribution("pocl-binary-distribution").locate_file(_PATH))).read_text(encoding="utf-8")
    header = _Header([], [], {})
    for place, (directive, declaration) in enumerate(_PIECE.findall(_COMMENT.sub("", text))):
        header.pieces.append(directive or declaration)
        name = None if directive else _CALL.search(declaration)
        (header.declarations.setdefault(name[1], []) if name else header.directives).append(place)
    # The first two are the guard, and the last closes it.
    return header._replace(directives=header.directives[2:-1])


def quick_to_build(source: str) -> str:
    """To be built with `SKIP_OPTION`. That fails if the preprocessor pastes a built-in function's name together."""
    is_opaque = "barrier(" in source or "#define get_" in source
    return _with_declarations(source if is_opaque else with_kernels_replaced(source, _outlined))


def _outlined(head: str, name: str, parameters: Parameters, body: str) -> str | None:
    """A kernel for groups of one, which only calls a function. PoCL leaves that alone if it asks for no ids itself."""
    if "reqd_work_group_size(1, 1, 1)" not in head or "__local" in body:
        return None
    queries = sorted(set(_QUERY.findall(body)))
    declared, ids = ", ".join(map(" ".join, parameters)), "".join(f", size_t {query}_0" for query in queries)
    function = f"static __attribute__((noinline)) void {name}_body({declared}{ids})"
    arguments = ", ".join([*(each for _, each in parameters), *(f"{query}(0)" for query in queries)])
    body = _QUERY.sub(r"\1_0", body)
    return f"{function};\n{head}({declared}) {{ {name}_body({arguments}); }}\n{function} {{{body}}}"


def _with_declarations(source: str) -> str:
    """`source` after the part of the header that it needs."""
    header = _header()
    named = header.declarations.keys() & _WORD.findall(source)
    places = sorted([*header.directives, *(place for name in named for place in header.declarations[name])])
    pieces = [header.pieces[place] for place in places if not header.pieces[place].startswith("#include")]
    return "\n".join([*pieces, "#line 1", source])
