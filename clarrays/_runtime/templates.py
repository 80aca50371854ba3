"""Finding and rendering the files of `kernels/`."""

from functools import cache
from pathlib import Path
from typing import Any

from mako.lookup import TemplateLookup

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the kernels inside the package; a checkout has them beside it.
KERNELS = _PACKAGE / "_kernels" if (_PACKAGE / "_kernels").is_dir() else _PACKAGE.parent / "kernels"


@cache
def _lookup() -> TemplateLookup:
    return TemplateLookup([str(KERNELS)], strict_undefined=True, filesystem_checks=False)


def render(template: str, **parameters: Any) -> str:
    text: str = _lookup().get_template(f"{template}.mako").render(**parameters)
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines() if line.strip())
