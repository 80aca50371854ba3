"""Checks what AMD's and Intel's compilers make of the kernels for their matrix units. `ci/offline` runs it.

Each must use the instruction, spill nothing and leave room for a quarter of the waves. No other card may build it.
"""

from __future__ import annotations

import argparse
import itertools
import re
import sys
from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, DType
from clarrays._primitives.attention.source import Source
from clarrays._primitives.attention.units import fitting_tiles
from clarrays._primitives.matmul.matrix_units import UNITS, unit_tilings
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._runtime.families import Family
from clarrays._runtime.templates import render
from tools.compilers import TARGETS, CompileError, compile_for

# For float16 and for bfloat16. CDNA2 has a float16 instruction too, but it drops the smallest numbers.
_INSTRUCTIONS: dict[Family, tuple[str, str]] = {
    "rdna3": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
    "rdna4": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
    "cdna": ("v_mfma_f32_16x16x4f32", "v_mfma_f32_16x16x16bf16_1k"),
    "arc-a": (r"dpas\.8x8 \(8\|.*:hf", r"dpas\.8x8 \(8\|.*:bf"),
    "arc-b": (r"dpas\.8x8 \(16\|.*:hf", r"dpas\.8x8 \(16\|.*:bf"),
}
_LOCAL_BYTES, _LEAST_OCCUPANCY = 32 * 1024, 0.25
_GPU = {"wide": False, "serial": False, "can_round_division": False}

# Whether each factor runs along k, and what else the product does.
_USES: dict[str, tuple[bool, bool, dict[str, Any]]] = {
    "product": (True, False, {}),
    "transposed product": (False, True, {}),
    "convolution": (True, False, {"window_rank": 2}),
    "weights' gradient": (False, False, {"window_rank": 2, "rows_are_taps": True}),
    "strided transpose": (True, False, {"window_rank": 2, "has_out_window": True}),
}


class _Case(NamedTuple):
    name: str
    family: Family
    dtype: DType
    source: str


def _products(family: Family) -> Iterator[_Case]:
    choices = itertools.product(unit_tilings(UNITS[family]).items(), _USES.items(), (8, 1))
    for ((role, tiling), (use, (*along_k, more)), width), dtype in zip(
        choices, itertools.cycle([FLOAT16, BFLOAT16, BFLOAT16, FLOAT16])
    ):
        a, b = (Factor.of(dtype, dtype, runs_along_k, width) for runs_along_k in along_k)
        product = Product(a, b, CType(dtype), dtype, 1, **more)
        source = render("matmul/units", product=product, tiling=tiling, **_GPU)
        yield _Case(f"{role} {use}{', unaligned' * (width == 1)}", family, dtype, source.text())
    inner = source.kernel("matmul_units")  # a wrapper must keep the size of the waves
    yield _Case("wrapped", family, dtype, render("wrappers/unless", before=source.before(inner), inner=inner).text())


def _attentions(family: Family) -> Iterator[_Case]:
    kinds = itertools.product((64, 128), ("causal", "masked", "masked and unaligned"), ("out", "q", "k", "v"))
    for (width, kind, result), dtype in zip(kinds, itertools.cycle([FLOAT16, BFLOAT16, FLOAT16])):
        is_masked = "masked" in kind
        x, mask = Factor.of(dtype, dtype), Factor.of(BOOL, BOOL) if is_masked else None
        source = Source(width, width, not is_masked, x, x, x, mask, None if result == "out" else x)
        if tiles := fitting_tiles(UNITS[family], source, result, "" if "unaligned" in kind else "qkvg"):
            template, out = ("units", dtype) if result == "out" else ("units_backward", FLOAT32)
            shared = {"source": source, "product": Product(x, None, CType(out), out, 2), "tiles": tiles}
            text = render(f"attention/{template}", **shared, keeps_stats=True, **_GPU)
            name = f"{kind} attention of width {width}"
            yield _Case(f"{name}, {result} by {tiles.step} × {tiles.columns}", family, dtype, text.text())


def _faults(case: _Case) -> list[str]:
    title = f"{case.family}, {case.dtype}, {case.name}"
    try:
        compiled = compile_for(case.family, case.source)
    except CompileError as error:
        return [f"{title}: {error}"]
    (usage,) = compiled.kernels.values()
    count = len(re.findall(_INSTRUCTIONS[case.family][case.dtype == BFLOAT16], compiled.assembly))
    print(f"{title}: {count} instructions, {usage}", flush=True)
    faults = {
        "lacks the instruction": not count,
        "has waves of another size": usage.wave_size != UNITS[case.family].lanes,
        "spills": usage.spilled_bytes > 0,
        "takes too much local memory": usage.local_bytes > _LOCAL_BYTES,
        "leaves room for too few waves": usage.occupancy < _LEAST_OCCUPANCY,
    }
    return [f"{title}: {fault}" for fault, is_found in faults.items() if is_found]


def _wrong_builds(case: _Case) -> Iterator[str]:
    is_amd = TARGETS[case.family].is_amd
    others = [(other, "") for other, target in TARGETS.items() if other != case.family and target.is_amd == is_amd]
    for other, option in others + [(case.family, "-mwavefrontsize64")] * case.family.startswith("rdna"):
        try:
            compile_for(other, case.source, f"-cl-std=CL1.2 {option}")
        except CompileError as error:
            if "matrix instruction" in str(error):
                continue
        yield f"{other} {option} does not refuse the kernel of {case.family} by name"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(_INSTRUCTIONS))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every N-th kernel")
    options = parser.parse_args()
    by_family = [[*_products(family), *_attentions(family)] for family in options.families]
    cases = list(itertools.chain(*by_family))[:: options.every]
    with ThreadPool() as pool:
        faults = list(itertools.chain(*pool.map(_faults, cases, 1)))
    faults += [fault for first, *_ in by_family for fault in _wrong_builds(first)]
    print(*faults, f"{len(cases)} kernels for matrix units, with {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
