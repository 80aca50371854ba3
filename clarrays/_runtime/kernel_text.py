"""Reads a kernel's parameters and body out of the source that a template gave."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

_COMMENT = re.compile(r"//.*")
_HEAD = re.compile(r"__kernel\s[^{};]*?\bvoid\s+(\w+)\s*\(([^)]*)\)\s*\{")
_PARAMETER = re.compile(r"\s*(.*?)\s*(\w+)\s*", re.DOTALL)
_BRACE = re.compile(r"[{}]")

Parameters: TypeAlias = tuple[tuple[str, str], ...]  # each a type and a name


class KernelText(NamedTuple):
    before: str  # the program without its other kernels, up to and with this one's name
    parameters: Parameters
    body: str

    @staticmethod
    def of(source: str, name: str) -> KernelText:
        source, before, start = _COMMENT.sub("", source), "", 0
        for head in _HEAD.finditer(source):
            end = _closing_brace(source, head.end())
            if head[1] == name:
                return KernelText(before + source[start : head.end(1)], _parsed(head[2]), source[head.end() : end])
            before, start = before + source[start : head.start()], end + 1
        raise KeyError(name)


def with_kernels_replaced(source: str, replacement: Callable[[str, str, Parameters, str], str | None]) -> str:
    """`replacement` gets each kernel's text up to its parameters, its name, those, and its body. None keeps it."""
    source, result, start = _COMMENT.sub("", source), "", 0
    for head in _HEAD.finditer(source):
        end = _closing_brace(source, head.end())
        if new := replacement(source[head.start() : head.end(1)], head[1], _parsed(head[2]), source[head.end() : end]):
            result, start = result + source[start : head.start()] + new, end + 1
    return result + source[start:]


def parameters_of(source: str, name: str) -> Parameters:
    return _parsed(dict(_HEAD.findall(_COMMENT.sub("", source)))[name])


def _parsed(parameters: str) -> Parameters:
    matches = map(_PARAMETER.fullmatch, parameters.split(","))
    return tuple((match[1], match[2]) for match in matches if match)


def _closing_brace(source: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(source, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise ValueError("a kernel's braces do not match")
