"""Writes `docs/coverage.md`: which of NumPy's names there are, and which of SciPy's."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import clarrays as ca
from clarrays._core.left_out import LEFT_OUT, why_left_out

PAGE = Path(__file__).parent.parent / "docs" / "coverage.md"
_OF_SCIPY = (
    ca.integrate,
    ca.ndimage,
    ca.optimize,
    ca.signal,
    ca.sparse,
    ca.sparse.linalg,
    ca.spatial.distance,
    ca.special,
)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def _row(title: str, ours: Any, owner: str, names: Iterable[str]) -> str:
    public = {name for name in names if not name.startswith("_") and not why_left_out(owner, name)}
    there = {name for name in public if hasattr(ours, name)}
    return f"| {title} | {_listed(there)} | {_listed(public - there)} |"


def _functions(module: Any) -> set[str]:
    return {name for name in module.__all__ if callable(x := getattr(module, name)) and not isinstance(x, type)}


def page() -> str:
    functions = _functions(np)
    ufuncs = {name for name in functions if isinstance(getattr(np, name), np.ufunc)}
    version = ".".join(np.__version__.split(".")[:2])
    lines = [
        "# Coverage of NumPy\n",
        f"`python tools/coverage.py` writes this page from the code and NumPy {version}. A missing name raises an",
        "`AttributeError` that says whether it is not there yet, or [left out on purpose](#left-out-on-purpose).\n",
        "| Part | There | Not there yet |\n|---|---|---|",
        _row("Ufuncs", ca, "numpy", ufuncs),
        _row("Functions", ca, "numpy", functions - ufuncs),
        _row("Types, constants and modules", ca, "numpy", set(np.__all__) - functions),
        _row("`ndarray`", ca.CLArray, "ndarray", dir(np.ndarray)),
        _row("`ufunc`", ca.add, "ufunc", dir(np.ufunc)),
        _row("`linalg`", ca.linalg, "numpy.linalg", _functions(np.linalg)),
        _row("`fft`", ca.fft, "numpy.fft", _functions(np.fft)),
        _row("`random.Generator`", ca.random.Generator, "Generator", dir(np.random.Generator)),
        "\n## Left out on purpose\n",
        "| Why | Names |\n|---|---|",
        *(f"| {reason[0].upper()}{reason[1:]} | {_listed(names.split())} |" for reason, names in LEFT_OUT.items()),
        "\n## Of SciPy\n",
        "These modules follow SciPy's of the same name, and have only a part of each.\n",
        "| Module | There |\n|---|---|",
        *(f"| `{module.__name__.removeprefix('clarrays.')}` | {_listed(module.__all__)} |" for module in _OF_SCIPY),
    ]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
