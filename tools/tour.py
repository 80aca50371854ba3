"""Runs every kernel that a GPU could be given, at small sizes, on Oclgrind, and fails on any report of its.

That covers accesses out of bounds, races, divergent barriers and misaligned vectors. `ci/oclgrind` sets it up.
"""

from __future__ import annotations

import argparse
import hashlib
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import clarrays as ca
from clarrays._cli import check
from clarrays._codegen import walk
from clarrays._core.plan_cache import forget_plans
from clarrays._core.views import layout_of, with_layout
from clarrays._linalg.algorithms import eigh, qr
from clarrays._primitives.attention import backward, forward
from clarrays._primitives.attention.source import Source
from clarrays._primitives.attention.tiles import Tiles, fitting
from clarrays._primitives.factor import forms
from clarrays._primitives.indexing import scatter_atomic
from clarrays._primitives.matmul.op import tiled_product
from clarrays._primitives.matmul.tilings import default_tilings
from clarrays._primitives.reduce import teams
from clarrays._primitives.sort import radix
from clarrays._replay import packing
from clarrays._runtime import fallback, programs
from clarrays._runtime.families import NVIDIA, Family
from clarrays._runtime.templates import KERNELS
from clarrays._tuning import references

SHAPE = (45, 131)
# Every entry point of the templates, as a pattern of its name.
ENTRY_POINTS = (
    "map_add map_add_tiled reduce_sum_rows reduce_sum_columns reduce_sum_partial_rows reduce_sum_partial_columns "
    "reduce_sum_clear reduce_argm.._partial_.* scan_sum partial_scan_sum gather scatter scatter_add scatter_add_clear "
    "scatter_add_gather scatter_add_keys scatter_add_runs scatter_add_carries mask_count mask_compress mask_locate "
    "mask_expand last_occurrence_clear last_occurrence_claim last_occurrence_mark repeat_each radix_count radix_move "
    "sort_rows search_sorted matmul_tiled matmul_dots spmm_vector spmm_rows spmm_blocks spmm_padded spmm_join sddmm "
    "fused_exp_sum_divide check_range small_cholesky cholesky_panel small_lu_solution small_lu_determinant lu_panel "
    "exchange_rows substitution determinant_of_factors small_qr qr_panel small_eigh tridiagonalise merge_deflate "
    "merge_roots merge_weights merge_vectors small_svd schur eigenvectors fft fused_fft "
    "window_products window_weights window_mean window_max window_argmax attention_tiled attention_rows "
    "filter_sum filter_min filter_rank box_sum box_max label_pack label_plant label_join label_find_roots "
    "label_find_firsts label_count label_number label_paint nearest_by_search "
    "select_clear select_digits select_split attention_backward total_blocks reduce_segments"
)
Stop = Callable[[], str | None]  # returns what is wrong with its results


def _case(case: check.Case, shape: tuple[int, int] = SHAPE) -> Stop:
    return partial(check.fault_in, case, shape)


def _with_wide_indices(stop: Stop) -> str | None:
    forget_plans()
    with patch.object(walk, "NARROW_LIMIT", 2):
        fault = stop()
    forget_plans()
    return fault


def _in_two_passes(stop: Stop) -> str | None:
    """As reductions of far more elements go."""
    forget_plans()
    with patch.object(teams, "_MOST_PUBLISHED", 0):
        fault = stop()
    forget_plans()
    return fault


def _without_inlining(stop: Stop) -> str | None:
    """Oclgrind cannot run a marker that LLVM may leave where it inlines a function that returns a struct."""
    with patch.dict(os.environ, PYOPENCL_BUILD_OPTIONS="-fno-inline"):
        return stop()


def _replicated(xp: Any, x: Any, i: Any) -> Any:
    bins = xp.zeros(5, "float32")
    with patch.object(scatter_atomic, "_UPDATES_WORTH_REPLICAS", 1):
        xp.add.at(bins, xp.broadcast_to(i % 5, x.shape), x)
    return bins


def _sorted_in_one_chunk(xp: Any, x: Any, i: Any) -> Any:
    with patch.object(radix, "_CHUNKS_PER_COMPUTE_UNIT", 1):
        return xp.argsort((x * 300).astype("int16"), None, stable=True)


def _adjoint(xp: Any, x: Any, i: Any) -> Any:
    return x.sum(1) if xp is np else ca.repeat_adjoint(x.ravel(), len(x), inner=x.shape[1])


def _tiled(dtype: np.dtype, tiling: Any, xp: Any, x: Any, i: Any) -> Any:
    """Aligned and read along either axis, then misaligned."""
    x = x.astype(dtype)
    pairs = [(x[:36, :40], x[:40, :36]), (x[:40, :36].T, x[:36, :40].T), (x[1:34, 1:20], x[1:20, 3:])]
    return tuple(a @ b if xp is np else tiled_product(tiling, dtype, a, b) for a, b in pairs)


def _uneven(block: tuple[int, int], columns: int, xp: Any, x: Any, i: Any) -> Any:
    """With one full row among nearly empty ones."""
    pruned = xp.where((x > 1.95) | (xp.arange(len(x))[:, None] == 3), x, 0)
    dense = xp.tile(x.T, (1, 4))[:, :columns].copy()
    if xp is np:
        return (pruned @ dense,) * 2
    matrix = ca.sparse.bsr_array(pruned, blocksize=block)
    return matrix @ dense, ca.sparse.sparse_dense_padded(dense.T, matrix.data, matrix.indices, matrix.indptr, True)


def _typed(dtype: str, xp: Any, x: Any, i: Any) -> Any:
    """Each size of element has its own lanes and tiles."""
    x = (x * 3).astype("int8").astype(dtype)
    square = x[:, : len(x)]
    return (
        square + square.T,
        x.max(0),
        x.argmax(1),
        x.cumsum(1, dtype),
        xp.sort(x, None, stable=True),
        xp.sort(x, stable=True),
        x[:, i],
    )


def _forces(xp: Any, x: Any, i: Any) -> Any:
    offsets = x[None, :, :3] - x[:, None, :3]
    return abs(offsets / ((offsets**2).sum(2, keepdims=True) + 1)).sum(1)


def _diffused(xp: Any, x: Any, i: Any) -> Any:
    u = x.copy()
    for _ in range(2):
        u[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return u


def _checked_write(xp: Any, x: Any, i: Any) -> Any:
    x[0] = x[1, i // 2]
    return x


def _there_and_back(dtype: str, xp: Any, x: Any, i: Any) -> Any:
    return xp.fft.irfft(xp.fft.rfft(x)) if dtype == x.dtype else xp.fft.ifft(xp.fft.fft(x.astype(dtype)).T, axis=0)


def _at_ties(xp: Any, x: Any, i: Any) -> Any:
    """But for a constant, the total is the sum of the entries' squares, so each gradient is twice its matrix."""

    def total(a: Any, b: Any, c: Any) -> Any:
        u, values, _ = ca.linalg.svd(a, full_matrices=False)
        terms = values, u[:, :1], ca.linalg.eigvalsh(b), ca.linalg.qr(c, "r")
        return sum((term**2).sum() for term in terms)

    sizes = xp.asarray([2, 1, 1, 0], x.dtype)
    matrices = xp.eye(5, 4, dtype=x.dtype) * sizes, xp.diag(sizes), xp.eye(5, 4, dtype=x.dtype)
    return ca.grad(total, (0, 1, 2))(*matrices) if xp is ca else tuple(2 * a for a in matrices)


def _in_blocks(function: Callable[[Any, Any], Any], xp: Any, a: Any) -> Any:
    """As far larger matrices go: by panels that several groups share."""
    forget_plans()
    with (
        patch.object(forms, "_LONGEST_SIDE", 9),
        patch.multiple(qr, _LONGEST_ALONE=8, _ROWS_PER_GROUP=8),
        patch.multiple(eigh, _LONGEST_ALONE=20, _LARGEST_LEAF=8),
    ):
        results = function(xp, a[:1])
    forget_plans()
    return results


def _layers(xp: Any, x: Any, i: Any) -> Any:
    """With two axes of space: the gradient of a maximum, and maps after a transposed convolution."""
    images = x[:, :48].reshape(2, -1, 6, 4)
    if xp is np:
        largest = images.reshape(2, -1, 2, 3, 2, 4).max((2, 4), keepdims=True)
        is_largest = (images.reshape(2, -1, 2, 3, 2, 4) == largest).reshape(images.shape)
        spread = np.einsum("nhwi,abio->nhawbo", images.repeat(2, 3), x[:32, :3].reshape(2, 2, 8, 3))
        return is_largest.astype(x.dtype), spread.reshape(2, -1, 12, 3) + 1
    spread = ca.jit(lambda x, w: ca.nn.conv_transpose(x, w, 2) + 1)(images.repeat(2, 3), x[:32, :3].reshape(2, 2, 8, 3))
    return ca.grad(lambda x: ca.nn.max_pool(x, 2).sum())(images), spread


def _normalised_product(xp: Any, x: Any, i: Any) -> Any:
    """The product's groups each take two totals of the vector."""

    def layer(x: Any) -> Any:
        centred = x[:, 0] - x[:, 1].max()
        return centred / abs(centred).max() @ x

    return ca.jit(layer)(x) if xp is ca else layer(x)


def _long_cache(queries: int, xp: Any, x: Any, i: Any) -> Any:
    """The keys are cut into parts."""
    q, is_seen = x[:queries], x[:, 0] > 0
    if xp is ca:
        return ca.nn.attention(q, x, x, is_seen, scale=1)
    return check._softmax(np, np.where(is_seen, q @ x.T, -np.inf), i) @ x


def _in_tiles(tiles: Tiles, is_backward: bool, stop: Stop) -> str | None:
    forget_plans()
    with patch.object(backward if is_backward else forward, "fitting", lambda *_, **__: [tiles]):
        fault = stop()
    forget_plans()
    return fault


def _as_for(family: Family, stop: Stop) -> str | None:
    """With the portable forms that such a card gets."""
    device = ca.default_device()
    with ca.use_device(replace(device, _capabilities=replace(device._capabilities, family=family))):
        return stop()


def _without_float64(stop: Stop) -> str | None:
    with ca.use_device(replace(ca.default_device(), has_float64=False)):
        return _without_inlining(stop)


def _integer_image(xp: Any, x: Any, i: Any) -> Any:
    """A mean of three rows, of which many are whole numbers, and a shift by a quarter of a row."""
    image, weights = (abs(x) * 20).astype("uint8"), np.array([[0.25], [0.5], [0.25]])
    if xp is ca:
        return ca.ndimage.correlate(image, weights, mode="wrap"), ca.ndimage.shift(
            image, (0.25, 0), None, 1, "grid-wrap"
        )
    above, below = np.roll(image, 1, 0), np.roll(image, -1, 0)
    return (above / 4 + image / 2 + below / 4).astype("uint8"), (above / 4 + image * 0.75 + 0.5).astype("uint8")


def _few_channels(xp: Any, x: Any, i: Any) -> Any:
    images, weights = x[:, :96].reshape(1, -1, 32), x.ravel()[: 3 * 32 * 12].reshape(3, 32, 12)
    convolve = partial(ca.nn.conv, stride=2, padding=1) if xp is ca else partial(references.convolution, groups=1)
    return convolve(images, weights), convolve(images, weights[..., :3])


def _bessel_functions_of_any_order(xp: Any, x: Any, i: Any) -> Any:
    """At a whole order, J is a mean over half a turn. These orders reach each of its methods.

    It is not among `check`'s cases, as Mesa's software device takes minutes to build it.
    """
    order = np.array([[0], [3], [20], [300]], x.dtype)
    z = (1.1 + x[0] / 2) * xp.asarray(order + 1)
    if xp is ca:
        return ca.special.jv(order, z)
    t = (np.arange(512)[:, None, None] + 0.5) * np.pi / 512
    return np.cos(order * t - z * np.sin(t)).mean(0).astype(x.dtype)


def _more_distributions() -> str | None:
    """With the slopes that have C of their own."""
    rng, a, special = ca.random.default_rng(0), ca.asarray([0.3, 2.5, 40, 300], "float32"), ca.special
    plain = rng.standard_cauchy, rng.laplace, rng.logistic, rng.gumbel, partial(rng.logseries, 0.5)
    results = [draw(size=3) for draw in plain]
    results += [rng.triangular(0, a, 400), rng.wald(1, a), rng.vonmises(3, a), rng.beta(a, 0.5), rng.standard_t(a)]
    results += [rng.noncentral_f(a, 4, 50), rng.dirichlet(a, 3), rng.multinomial(50, [0.2, 0.3, 0.5])]
    sloped = rng.standard_gamma, lambda a: special.gammainc(a, a + 1), lambda a: special.betainc(2, 3, 1 / (a + 1))
    for function in (*sloped, special.erfcx, special.i0e, special.i1e, special.j1, special.k0e):
        results.append(ca.jvp(function, (a,), (ca.ones_like(a),))[1])
    return None if all(ca.isfinite(x).all() for x in results) else "a value is not finite"


_FUSED = {
    "a sum that stores its terms": (lambda xp, x, i: (x * x, (x * x).sum(), abs(x).sum(0)), (41, 1001)),
    "lanes that share a loop": (_forces, (150, 3)),
    "two steps of a stencil": (_diffused, SHAPE),
    "a write after a check": (_checked_write, SHAPE),
    "maps after large tiles": (lambda xp, x, i: (x @ x.T + x[:, 0], x[:, :5] @ x[:, :5].T * 2), (260, 20)),
    "maps around transforms": (lambda xp, x, i: xp.fft.irfft(xp.fft.rfft(x * 2) * x[0, :51], 100) + x, (5, 100)),
    "maps after a long inner axis": (lambda xp, x, i: x @ x.T + 1, (9, 2100)),
}


def _simulation(length: int) -> str | None:
    """A loop's kernel and its gradient's, with a work-item to each example or, if those are long, a team."""

    def run(p: Any, u: Any) -> Any:
        def step(i: Any, u: Any) -> Any:
            u[1:] += p * (u[:-1] - u.mean())
            u[(u.argmax() + i) % length] *= 0.5
            return ca.cond(u[0] > 0, ca.sin, lambda u: u[::-1], u)

        u = ca.fori_loop(0, 3, step, u)
        return ca.while_loop(lambda u: abs(u).max() > 0.3, lambda u: u * p, u, max_steps=4).sum()

    starts, p = np.random.default_rng(0).uniform(-1, 1, (3, length)).astype("float32"), ca.asarray(0.25, "float32")
    with ca.profile() as profile:
        slope = ca.grad(lambda p: ca.vmap(partial(run, p))(ca.asarray(starts)).sum())(p)
    return ", ".join(profile.stepwise_loops) or (None if ca.isfinite(slope) else "the gradient is not finite")


def _random_loop(seed: int, lanes: tuple[int, ...], length: int) -> str | None:
    """PoCL 3.0 miscompiles the barriers of some of these, so the tests run them only with a CPU's kernels."""
    module = runpy.run_path(str(Path(__file__).parents[1] / "tests/random_loops.py"))
    function, hosts = module["random_loop"](seed, lanes, length)
    is_close = np.allclose(function(ca, *map(ca.asarray, hosts)).get(), function(module["PYTHON"], *hosts), 0, 1e-12)
    return None if is_close else "it differs from the Python loop"


def stops() -> Iterator[tuple[str, Stop]]:
    for name, case in (check.CASES | check.DOUBLE_CASES).items():
        yield name, _case(case)
    for name, case in (check.SCIENCE_CASES | {"Bessel functions of any order": _bessel_functions_of_any_order}).items():
        yield name, partial(_without_inlining, _case(case, (21, 70)))
    yield "an integer image without float64", partial(_without_float64, _case(_integer_image, (21, 70)))
    for name, case in check.CASES.items():
        yield f"{name}, 64-bit indices", partial(_with_wide_indices, _case(case, (21, 40)))
    for dtype in ("int8", "float16", "float64", "complex128"):
        yield dtype, _case(partial(_typed, dtype))
    for shape in [(2, 40_001), (3001, 5), (2100, 33), (9, 2100)]:
        yield (
            f"reductions of {shape}",
            _case(lambda xp, x, i: (abs(x).sum(), x.sum(0), x.sum(1), x.argmax(0), x.argmax(1)), shape),
        )
    yield "a sum in splits", _case(lambda xp, x, i: abs(x).sum(), (40, 7001))
    yield (
        "sums in two passes",
        partial(_in_two_passes, _case(lambda xp, x, i: (abs(x).sum(), x.argmax(), abs(x).sum(0)), (900, 301))),
    )
    yield "a scan in chunks", _case(check.CASES["scans"], (2, 20_001))
    yield "an atomic reduction", partial(_in_two_passes, _case(_adjoint, (2, 40_001)))
    yield "a sort of several tiles", _case(_sorted_in_one_chunk, (2, 6501))
    yield "replicated bins", _case(_replicated)
    for length in (7, 600, 4100):
        yield f"fused rows of {length}", _case(check.CASES["fused rows"], (5, length))
    for name, (function, shape) in _FUSED.items():
        yield name, _case(check._fused(function), shape)
    for factor in (check.eliminations, check.orthogonal_factors, check.general_eigenvalues):
        yield f"small {factor.__name__}", _case(check.of_squares(factor, 3, 7, 13))
    yield "eliminations by blocks", _case(check.of_squares(lambda xp, a: check.eliminations(xp, a[:1]), 70))
    yield (
        "a solve of two blocks",
        _case(lambda xp, x, i: xp.linalg.solve(x[::-1, :70] / 70 + xp.eye(70)[::-1] * 1j, x[:, :2]), (70, 70)),
    )
    yield "orthogonal_factors by blocks", _case(check.of_squares(partial(_in_blocks, check.orthogonal_factors), 13))
    yield "gradients at equal values", _case(_at_ties)
    yield "Fourier transforms", _case(check.fourier_transforms, (21, 40))
    for n, dtype in [(7168, "complex64"), (2 * 3593, "float32"), (17 * 31, "complex128"), (3584, "complex128")]:
        yield f"transforms of {n}, {dtype}", _case(partial(_there_and_back, dtype), (2, n))
    yield "convolutions", _case(check.convolutions)
    yield "convolutions, 64-bit indices", partial(_with_wide_indices, _case(check.convolutions, (24, 40)))
    yield "a normalised vector's product", _case(_normalised_product, (300, 20))
    yield "layers", _case(_layers, (32, 48))
    for is_backward in (False, True):
        for tiles in fitting(ca.default_device(), np.dtype("float32"), Source(12, 12), is_backward):
            name = f"attention's {'gradients' if is_backward else 'result'} in tiles of {tiles[:4]}"
            yield name, partial(_in_tiles, tiles, is_backward, _case(check.attention, (70, 24)))
    yield "attention for CDNA", partial(_as_for, "cdna", _case(check.attention, (64, 24)))
    yield "few channels for Arc", partial(_as_for, "arc-a", _case(_few_channels))
    yield (
        "Cholesky for Arc",
        partial(_as_for, "arc-a", _case(check.of_squares(lambda xp, a: [xp.linalg.cholesky(a)], 7, 40))),
    )
    for queries in (1, 5):
        yield f"{queries} queries and a long cache", _case(partial(_long_cache, queries), (1030, 5))
    for length in (3, 50, 300):
        yield f"whole loops on {length} elements", partial(_simulation, length)
    for seed, lanes, length in [(40, (3,), 300), (43, (2, 5), 5), (46, (3,), 300), (48, (), 24), (49, (3,), 100)]:
        yield f"random loop {seed}", partial(_random_loop, seed, lanes, length)
    yield "more distributions", partial(_without_inlining, _more_distributions)
    yield "segments in order", _case(lambda xp, x, i: xp.subtract.reduceat(x.round().astype("float16"), i[:9], 1))
    yield "a long inner axis", _case(lambda xp, x, i: (x @ x.T, xp.matmul(x, x.T, out=x[:, :9].copy())), (9, 2100))
    yield "tiny matrices", _case(lambda xp, x, i: x.reshape(-1, 3, 3) @ x.reshape(-1, 3, 3))
    cards: dict[str, dict[str, Any]] = {"any": {}, "NVIDIA": {"tuned_for": NVIDIA}, "Arc": {"family": "arc-a"}}
    for name, traits in cards.items():  # their own tilings are portable code too
        capabilities = replace(ca.default_device()._capabilities, **traits)
        device = replace(ca.default_device(), _capabilities=capabilities)
        for kind in map(np.dtype, ("float32", "float64", "complex128")):
            for role, tiling in default_tilings(device, kind).items():
                if tiling.fits(device, kind) and (
                    not traits or tiling != default_tilings(ca.default_device(), kind).get(role)
                ):
                    yield f"{kind} tiling {role}, {name}", _case(partial(_tiled, kind, tiling), (40, 44))
    for block, columns in [((1, 1), 1), ((1, 1), 7), ((1, 1), 136), ((4, 2), 8), ((8, 8), 132)]:
        yield f"uneven blocks of {block} × {columns}", _case(partial(_uneven, block, columns), (48, 304))


def _planted_overrun() -> None:
    """Shows that a fault is caught: the view reaches one element past its storage."""
    x = ca.zeros(1024, "float32")
    with_layout(x, layout_of(x), 1).fill(1)


def _visit(place: int | None, sources: Path | None) -> tuple[str, str, set[str]]:
    """A stop's name, what went wrong there, and the templates and kernels that it used."""
    log = Path(os.environ["OCLGRIND_LOG"])
    name, stop = ("the planted overrun", _planted_overrun) if place is None else list(stops())[place]
    start = log.stat().st_size if log.exists() else 0
    with patch.object(programs, "render", wraps=programs.render) as render, ca.profile() as p:
        fault = stop() or ""
    for source in {kernel.source for kernel in p.kernels} if sources else ():
        assert sources
        (sources / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.cl").write_text(source, encoding="utf-8")
    used = {kernel.name for kernel in p.kernels} | {f"{call.args[0]}.mako" for call in render.call_args_list}
    return name, fault + log.read_text()[start:][:3000], used


def _start_worker(folder: str) -> None:
    os.environ["OCLGRIND_LOG"] = f"{folder}/{os.getpid()}.log"
    os.environ["CLARRAYS_CACHE_DIR"] = folder  # a stored binary may have had other options
    memory = ca.default_device()._queue.memory
    memory._pool = memory._exact_pool  # the usual pool rounds sizes up, which would hide small overruns
    packing.LARGEST_PACKED_BYTES = 0  # and so would temporaries that share a buffer
    fallback._is_optional.set(True)  # as under `jit`, where even an operation's plainest form gets a trial launch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plant", action="store_true", help="run only a kernel that writes out of bounds")
    parser.add_argument("--sources", type=Path, help="a folder to save the kernels in")
    options = parser.parse_args()
    device = ca.default_device()
    if (device.platform, device.max_group_size, device.local_memory_bytes) != ("Oclgrind", 256, 32768):
        sys.exit(f"needs Oclgrind with groups of 256 and 32 KB of local memory, not {device}")
    places = [None] if options.plant else range(len(list(stops())))
    seen: set[str] = set()
    failures = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(None, _start_worker, [folder]) as pool,
    ):
        for name, fault, used in pool.imap_unordered(partial(_visit, sources=options.sources), places):
            print(f"{name}: {fault or 'clean'}", flush=True)
            seen, failures = seen | used, failures + bool(fault)
    templates = [
        f"{path.parent.name}/{path.name}"
        for path in KERNELS.glob("*/*.mako")
        if path.parent.name not in ("nvidia", "wrappers")
        and "<%common:kernel" in path.read_text()
        and not re.search("cpu|common|units", path.name)
    ]
    missed = (
        []
        if options.plant
        else [
            wanted
            for wanted in [*templates, *ENTRY_POINTS.split()]
            if not any(re.fullmatch(wanted, name) for name in seen)
        ]
    )
    if failures or missed:
        sys.exit(f"{failures} stops failed; never run: {missed}")


if __name__ == "__main__":
    main()
