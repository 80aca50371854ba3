"""Every group of cases. Each is made on demand, as some ask for the device."""

from __future__ import annotations

from collections.abc import Callable

from benchmarks import (
    cases_core,
    cases_distances,
    cases_eager,
    cases_fft,
    cases_indexing,
    cases_integrate,
    cases_jit,
    cases_linalg,
    cases_loops,
    cases_matmul,
    cases_ndimage_filters,
    cases_ndimage_interpolation,
    cases_ndimage_regions,
    cases_nn,
    cases_optimize,
    cases_programs,
    cases_random,
    cases_signal_filtering,
    cases_signal_spectral,
    cases_solvers,
    cases_sorting,
    cases_sparse,
    cases_special,
    cases_transfers,
    cases_transforms,
)
from benchmarks.harness import Case

GROUPS: dict[str, Callable[[], list[Case]]] = {
    "core": lambda: cases_core.CASES,
    "eager": lambda: cases_eager.CASES,
    "indexing": lambda: cases_indexing.CASES,
    "matmul": cases_matmul.cases,
    "linalg": cases_linalg.cases,
    "fft": cases_fft.cases,
    "nn": cases_nn.cases,
    "sparse": cases_sparse.cases,
    "analysis": cases_sparse.analysis_cases,
    "crossover": cases_sparse.crossover_cases,
    "solvers": cases_solvers.cases,
    "special": lambda: cases_special.CASES,
    "ndimage": lambda: cases_ndimage_filters.CASES + cases_ndimage_interpolation.CASES + cases_ndimage_regions.CASES,
    "signal": lambda: cases_signal_filtering.CASES + cases_signal_spectral.CASES,
    "distances": lambda: cases_distances.CASES,
    "integrate": lambda: cases_integrate.CASES,
    "optimize": lambda: cases_optimize.CASES,
    "random": lambda: cases_random.CASES,
    "sorting": lambda: cases_sorting.CASES,
    "jit": cases_jit.cases,
    "programs": cases_programs.cases,
    "loops": cases_loops.cases,
    "transforms": cases_transforms.cases,
    "transfers": lambda: cases_transfers.CASES,
}
