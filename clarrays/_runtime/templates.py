"""Finding and rendering the files of `kernels/`."""

import re
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import mako
from mako.lookup import TemplateCollection
from mako.runtime import Context
from mako.template import ModuleTemplate, Template

from clarrays._runtime.caches import parsed_once
from clarrays._runtime.source import KernelSource, Parameter, ProgramSource

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the kernels inside the package; a checkout has them beside it.
KERNELS = _PACKAGE / "_kernels" if (_PACKAGE / "_kernels").is_dir() else _PACKAGE.parent / "kernels"
_USUAL_INDICES = 16  # the most in a struct whose template does not say


class _Lookup(TemplateCollection):
    """How one template finds another, by its path from `kernels/`."""

    def get_template(self, uri: str, relativeto: str | None = None) -> Template:
        return _template(uri.lstrip("/"))


@cache
def _template(path: str) -> Template:
    """Mako's own cache of compiled templates goes by their files' times, so two installs could not share it."""
    text = (KERNELS / path).read_text(encoding="utf-8")

    def compiled() -> CodeType:
        return compile(Template(text, uri=path, strict_undefined=True).code, path, "exec")

    module = ModuleType(re.sub(r"\W", "_", path))
    exec(parsed_once((mako.__version__, path, text), compiled), vars(module))
    return ModuleTemplate(module, template_source=text, lookup=_Lookup())


def render(template: str, **parameters: Any) -> ProgramSource:
    recorder = _Recorder()
    context = Context(recorder, recorder=recorder, **parameters)
    _template(f"{template}.mako").render_context(context)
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
