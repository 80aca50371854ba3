"""A program's source as its template declared it: C, and between that its kernels, each with a list of parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple


class Parameter(NamedTuple):
    name: str
    type: str  # in C
    # What a launch passes: a buffer that is only read or also written, a Python int, or `bytes`.
    kind: Literal["input", "output", "integer", "bytes"]
    nbytes: int = 8  # the most that it takes among the arguments, with its padding
    is_struct: bool = False  # of bytes that are known when the launch is listed, so a buffer could hold them instead

    @property
    def is_pointer(self) -> bool:
        return self.kind in ("input", "output")

    def __str__(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}"


class KernelSource(NamedTuple):
    name: str
    group_size: int
    parameters: tuple[Parameter, ...]
    body: str  # without its braces

    def text(self) -> str:
        parameters = ",".join(f"\n    {parameter}" for parameter in self.parameters)
        attribute = f"__attribute__((reqd_work_group_size({self.group_size}, 1, 1)))"
        return f"__kernel {attribute} void {self.name}({parameters})\n{{\n{self.body}}}\n"


class ProgramSource(NamedTuple):
    parts: tuple[str | KernelSource, ...]

    def text(self, kernel_text: Callable[[KernelSource], str] = KernelSource.text) -> str:
        return "".join(part if isinstance(part, str) else kernel_text(part) for part in self.parts)

    def kernel(self, name: str) -> KernelSource:
        return {part.name: part for part in self.parts if isinstance(part, KernelSource)}[name]

    def before(self, kernel: KernelSource) -> str:
        """The definitions that a kernel may use."""
        return "".join(part for part in self.parts[: self.parts.index(kernel)] if isinstance(part, str))
