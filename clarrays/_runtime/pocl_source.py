"""Prints a source in a form that pip's PoCL builds in less than half the time, to the same kernels.

That PoCL parses all 15,000 declarations of `opencl-c.h` for every program, even one that it then finds in its cache.
And it inlines each kernel into three launchers, and optimises all three.
"""

from __future__ import annotations

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from clarrays._runtime.caches import parsed_once
from clarrays._runtime.source import KernelSource, ProgramSource

SKIP_OPTION = "-D_OPENCL_H_"  # the header's own include guard

_PATH = "pocl_binary_distribution/.libs/share/pocl/include/opencl-c.h"
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_PIECE = re.compile(r"(#(?:[^\n\\]+|\\.)*)|([^#;\s][^#;]*;)", re.DOTALL)  # a directive, or a declaration
_CALL = re.compile(r"\b(?!__attribute__)(\w+)\s*\(")
_WORD = re.compile(r"[A-Za-z_]\w*")
_QUERIES = "get_global_id", "get_global_size", "get_group_id", "get_local_id", "get_local_size", "get_num_groups"


class _Header(NamedTuple):
    pieces: list[str]
    directives: list[int]  # by their places among the pieces
    declarations: dict[str, list[int]]  # of each function


@cache
def _header() -> _Header:
    text = Path(str(distribution("pocl-binary-distribution").locate_file(_PATH))).read_text(encoding="utf-8")
    key = _Header._fields, _PIECE.pattern, text
    return _Header(**parsed_once(key, lambda: _parsed(text)._asdict()))


def _parsed(text: str) -> _Header:
    header = _Header([], [], {})
    for place, (directive, declaration) in enumerate(_PIECE.findall(_COMMENT.sub("", text))):
        header.pieces.append(directive or declaration)
        name = None if directive else _CALL.search(declaration)
        (header.declarations.setdefault(name[1], []) if name else header.directives).append(place)
    # The first two are the guard, and the last closes it.
    return header._replace(directives=header.directives[2:-1])


def quick_to_build(source: ProgramSource) -> str:
    """To be built with `SKIP_OPTION`. That fails if the preprocessor pastes a built-in function's name together."""
    plain = source.text()
    is_opaque = "barrier(" in plain or "#define get_" in plain
    return _with_declarations(plain if is_opaque else source.text(_outlined))


def _outlined(kernel: KernelSource) -> str:
    """A kernel for groups of one only calls a function. PoCL leaves that alone if it asks for no ids itself."""
    if kernel.group_size > 1 or "__local" in kernel.body:
        return kernel.text()
    name, queries = f"{kernel.name}_body", [query for query in _QUERIES if query in kernel.body]
    parameters = ", ".join([*map(str, kernel.parameters), *(f"size_t {query}_0" for query in queries)])
    arguments = ", ".join([*(x.name for x in kernel.parameters), *(f"{query}(0)" for query in queries)])
    head = f"static __attribute__((noinline)) void {name}({parameters})"
    return "\n".join(
        [
            f"{head};",
            kernel._replace(body=f"    {name}({arguments});\n").text(),
            *(f"#define {query}(axis) {query}_0" for query in queries),
            f"{head}\n{{\n{kernel.body}}}",
            *(f"#undef {query}" for query in queries),
            "",
        ]
    )


def _with_declarations(source: str) -> str:
    """`source` after the part of the header that it needs."""
    header = _header()
    named = header.declarations.keys() & _WORD.findall(source)
    places = sorted([*header.directives, *(place for name in named for place in header.declarations[name])])
    pieces = [header.pieces[place] for place in places if not header.pieces[place].startswith("#include")]
    return "\n".join([*pieces, "#line 1", source])
