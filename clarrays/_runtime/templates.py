"""Finding and rendering the files of `kernels/`."""

from functools import cache
from pathlib import Path
from typing import Any

from mako.lookup import TemplateLookup
from mako.runtime import Context

from clarrays._runtime.source import KernelSource, Parameter, ProgramSource

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the kernels inside the package; a checkout has them beside it.
KERNELS = _PACKAGE / "_kernels" if (_PACKAGE / "_kernels").is_dir() else _PACKAGE.parent / "kernels"
_USUAL_INDICES = 16  # the most in a struct whose template does not say


@cache
def _lookup() -> TemplateLookup:
    return TemplateLookup([str(KERNELS)], strict_undefined=True, filesystem_checks=False)


def render(template: str, **parameters: Any) -> ProgramSource:
    recorder = _Recorder()
    context = Context(recorder, recorder=recorder, **parameters)
    _lookup().get_template(f"{template}.mako").render_context(context)
    return recorder.finish()


class _Recorder:
    """Collects a template's text, and what it declares through `kernel` and `takes_*` of `codegen/common.mako`."""

    def __init__(self) -> None:
        self._parts: list[str | KernelSource] = []
        self._text: list[str] = []  # since the last kernel
        self._parameters: list[Parameter] = []  # of the next
        self._indices: dict[str, int] = {}  # in the structs, by their types
        self.index_bytes = 8
        self.write = self._text.append

    def add_parameter(self, *fields: Any) -> None:
        self._parameters.append(Parameter(*fields))

    def size_struct(self, c_type: str, indices: int) -> None:
        self._indices[c_type] = indices

    def add_struct(self, name: str, c_type: str) -> None:
        nbytes = self._indices.get(c_type, _USUAL_INDICES) * self.index_bytes
        self.add_parameter(name, f"const {c_type}", "bytes", nbytes + nbytes % 8, True)

    def add_kernel(self, name: str, group_size: int, body: str) -> None:
        kernel = KernelSource(name, group_size, tuple(self._parameters), _tidied(body))
        self._parts += _tidied("".join(self._text)), kernel
        self._text.clear()
        self._parameters.clear()

    def finish(self) -> ProgramSource:
        return ProgramSource((*self._parts, _tidied("".join(self._text))))


def _tidied(text: str) -> str:
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines() if line.strip())
