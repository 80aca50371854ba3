"""Derives the special functions' coefficients with mpmath, and writes them under `kernels/scalar/`.

Run it as `python -m tools.derive_coefficients`, with the names of families to write only those.
"""

from __future__ import annotations

import sys
from pathlib import Path

import mpmath as mp

from clarrays._runtime.templates import KERNELS
from tools.coefficients import bessel, cylinder, gamma, incomplete, normal

FAMILIES = {"gamma": gamma, "incomplete": incomplete, "normal": normal, "bessel": bessel, "cylinder": cylinder}


def source(family: str, precision: str) -> str:
    with mp.workdps(120):
        return "\n".join(["// Written by tools/derive_coefficients.py.\n", *FAMILIES[family].functions(precision)])


def path(family: str, precision: str) -> Path:
    return KERNELS / "scalar" / precision / f"{family}_coefficients.cl"


if __name__ == "__main__":
    for family in sys.argv[1:] or FAMILIES:
        for precision in ("float32", "float64"):
            path(family, precision).write_text(source(family, precision), encoding="utf-8")
