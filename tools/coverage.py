"""Writes `docs/coverage.md`: which of NumPy's functions and methods there are."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import clarrays as ca

PAGE = Path(__file__).parent.parent / "docs" / "coverage.md"


def _row(title: str, ours: Any, names: Iterable[str]) -> str:
    public = sorted(name for name in names if not name.startswith("_"))
    cells = (", ".join(f"`{name}`" for name in public if hasattr(ours, name) == wanted) for wanted in (True, False))
    return f"| {title} | {' | '.join(cells)} |"


def _functions(module: Any) -> list[str]:
    return [name for name in module.__all__ if callable(x := getattr(module, name)) and not isinstance(x, type)]


def page() -> str:
    ufuncs = {name for name in _functions(np) if isinstance(getattr(np, name), np.ufunc)}
    rows = [
        _row("Ufuncs", ca, ufuncs),
        _row("Functions", ca, set(_functions(np)) - ufuncs),
        _row("`ndarray`", ca.CLArray, dir(np.ndarray)),
        _row("`ufunc`", ca.add, dir(np.ufunc)),
        _row("`linalg`", ca.linalg, _functions(np.linalg)),
        _row("`fft`", ca.fft, _functions(np.fft)),
        _row("`random.Generator`", ca.random.Generator, dir(np.random.Generator)),
    ]
    version = ".".join(np.__version__.split(".")[:2])
    lines = [
        "# Coverage of NumPy\n",
        f"`python tools/coverage.py` writes this page from the code and NumPy {version}. A function that is not there",
        "yet raises an `AttributeError` that says so. There is no `polynomial`, `ma` or `strings`.\n",
        "| Part | There | Not there yet |\n|---|---|---|",
    ]
    return "\n".join([*lines, *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
