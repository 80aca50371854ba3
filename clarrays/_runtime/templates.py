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
        self.write = self._text.append

    def add_parameter(self, *fields: Any) -> None:
        self._parameters.append(Parameter(*fields))

    def add_kernel(self, name: str, group_size: int, body: str) -> None:
        kernel = KernelSource(name, group_size, tuple(self._parameters), _tidied(body))
        self._parts += _tidied("".join(self._text)), kernel
        self._text.clear()
        self._parameters.clear()

    def finish(self) -> ProgramSource:
        return ProgramSource((*self._parts, _tidied("".join(self._text))))


def _tidied(text: str) -> str:
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines() if line.strip())
