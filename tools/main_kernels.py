"""The kernels that most programs spend their time in, as each family of AMD's and Intel's cards would get them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import clarrays as ca
from clarrays._core.plan import Plan
from clarrays._primitives.matmul.op import tiled_product
from clarrays._primitives.matmul.tilings import default_tilings
from clarrays._runtime import launch_list
from clarrays._runtime.capabilities import Dialect
from clarrays._runtime.device import Device
from clarrays._runtime.families import AMD, INTEL, Family
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.memory import Memory
from clarrays._runtime.programs import Program
from clarrays._runtime.queue import Queue
from clarrays._runtime.source import ProgramSource
from tools.compilers import TARGETS

# As the drivers report them for an RX 6800 XT, 7900 XTX and 9070 XT, an MI210, an Iris Xe, an A770 and a B580.
_COMPUTE_UNITS = {"rdna2": 36, "rdna3": 48, "rdna4": 32, "cdna": 104, "xe-lp": 96, "arc-a": 512, "arc-b": 160}


@cache
def card(family: Family) -> Device:
    """The default device, claiming the traits of such a card under its vendor's driver."""
    device, is_amd = ca.default_device(), TARGETS[family].is_amd
    vendor = AMD if is_amd else INTEL
    dialect: Dialect = "amd" if is_amd else "intel"
    capabilities = replace(
        device._capabilities,
        vendor=vendor,
        is_serial=False,
        simd_width=64 if family == "cdna" else 32,
        ptx_level=0,
        tuned_for=vendor,
        family=family,
        shuffles=dialect,
        float_atomics="" if family in ("rdna2", "xe-lp") else dialect,
        most_argument_bytes=1024 if is_amd else 2048,
        can_round_division=family != "xe-lp",
    )
    return replace(
        device,
        name=TARGETS[family].name,
        kind="gpu",
        compute_units=_COMPUTE_UNITS[family],
        local_memory_bytes=1024 * (128 if family == "arc-b" else 64),
        max_group_size=256 if is_amd else 512 if family == "xe-lp" else 1024,
        has_float64=family not in ("xe-lp", "arc-a"),
        _capabilities=capabilities,
    )


class Case(NamedTuple):
    name: str
    kernels: str  # a pattern of the names of those that count
    call: Callable[[], Any]
    runs: bool = False  # its other kernels, as its plan depends on what they compute


def sources(device: Device, case: Case) -> dict[str, list[str]]:
    """By name, the kernels that a case would launch, each as a program of its own. The driver is spared them."""
    found: dict[str, list[str]] = {}
    launcher, built, require_to_run = Kernel.launcher, Program.built, Kernel.require_to_run

    def counts(part: Any) -> bool:
        return not isinstance(part, str) and bool(re.fullmatch(case.kernels, part.name))

    def is_spared(program: Program) -> bool:
        return not case.runs or any(map(counts, program.source.parts))

    def noting(kernel: Kernel, *sizes: Any) -> Callable[[Any], None]:
        if counts(kernel._source):
            parts = (part for part in kernel._program.source.parts if isinstance(part, str) or part is kernel._source)
            found.setdefault(kernel.name, []).append(ProgramSource(tuple(parts)).text())
        return (lambda _: None) if is_spared(kernel._program) else launcher(kernel, *sizes)

    with ExitStack() as stack:
        for owner, name, stand_in in [
            (Kernel, "launcher", noting),
            (Plan, "is_plain", False),  # a direct call would pass by the launcher
            (launch_list, "_Bound", lambda *_: None),  # and so would a bound list
            (Kernel, "require_to_run", lambda self, *x: is_spared(self._program) or require_to_run(self, *x)),
            (Program, "built", lambda self: is_spared(self) or built(self)),
        ]:
            stack.enter_context(patch.object(owner, name, stand_in))
        if not case.runs:  # so no array needs memory, and a flag that the host reads tells of no failure
            stack.enter_context(patch.object(Memory, "allocate", lambda *_: None))
            stack.enter_context(patch.object(Queue, "upload", lambda *_: None))
            stack.enter_context(patch.object(Queue, "start_reading", lambda self, _, count: lambda: [0] * count))
            stack.enter_context(patch.object(Queue, "read_element", lambda self, buffer, offset, nbytes: bytes(nbytes)))
            stack.enter_context(patch.object(Queue, "download", lambda self, buffer, offset, host: host.fill(0)))
        # A new object has no plans yet.
        own = replace(device._capabilities, shuffles="", float_atomics="") if case.runs else device._capabilities
        stack.enter_context(ca.use_device(replace(device, _capabilities=own)))
        case.call()
    if not found:
        raise LookupError(f"{case.name} launches no kernel called {case.kernels}")
    return {name: list(dict.fromkeys(texts)) for name, texts in found.items()}


def _case(name: str, kernels: str, function: Callable[..., Any], dtype: Any, *shapes: tuple[int, ...]) -> Case:
    return Case(f"{name}, {np.dtype(dtype)}", kernels, lambda: function(*(ca.empty(x, dtype) for x in shapes)))


def _with_gradients(function: Callable[..., Any], *arrays: Any) -> Any:
    result, pullback = ca.vjp(function, *arrays)
    return pullback(ca.empty_like(result))


def _products(device: Device, reals: list[str], complexes: list[str]) -> Iterator[Case]:
    square, odd = (4096, 4096), (2047, 2047)
    for total in map(np.dtype, reals + complexes):
        for role, tiling in default_tilings(device, total).items():
            yield _case(f"product, {role}", "matmul_.*", partial(tiled_product, tiling, total), total, square, square)
    for dtype in [*reals, "float16", ca.bfloat16, "int32"]:
        yield _case("product", "matmul_.*", ca.matmul, dtype, square, square)
    for dtype in [*reals, "float16"]:
        yield _case("product, transposed", "matmul_.*", lambda a: (a @ a.T, a.T @ a), dtype, square)
        yield _case("product, odd sizes", "matmul_.*", ca.matmul, dtype, odd, odd)
        yield _case("product with a vector", "matmul_.*", lambda a, x: (a @ x, x @ a), dtype, square, (4096,))
    yield _case("product, small", "matmul_.*", ca.matmul, "float16", (256, 512), (512, 256))
    layer = ca.jit(lambda x, w, b: ca.maximum(x @ w + b, 0))
    yield _case("dense layer", ".*", layer, "float32", square, square, (4096,))


def _networks() -> Iterator[Case]:
    conv, attention = partial(ca.nn.conv, padding="same"), ca.nn.attention
    for dtype in ("float32", "float16"):
        for name, layer, x, w in [
            ("convolution", conv, (32, 56, 56, 128), (3, 3, 128, 128)),
            ("strided convolution of colours", partial(conv, stride=2), (32, 224, 224, 3), (7, 7, 3, 64)),
            ("narrow convolution", conv, (32, 56, 56, 16), (3, 3, 16, 16)),
            ("depthwise convolution", partial(conv, groups=128), (32, 56, 56, 128), (3, 3, 1, 128)),
        ]:
            yield _case(name, "matmul_.*|window_.*", partial(_with_gradients, layer), dtype, x, w)
        for width in (64, 128):
            heads = [(4, 16, 2048, width)] * 3
            for name, is_causal in [("attention", False), ("causal attention", True)]:
                layer = partial(attention, causal=is_causal)
                yield _case(f"{name} of {width}", "attention_.*", partial(_with_gradients, layer), dtype, *heads)
            yield _case(f"decoding of {width}", "attention_.*", attention, dtype, (4, 16, 1, width), *heads[1:])


def _normalised(x: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / ca.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def _add_at(table: Any, values: Any) -> None:
    ca.add.at(table, ca.zeros(len(values), "uint8"), values)


def _sparse_products(dtype: str) -> None:
    pattern = np.random.default_rng(0).random((256, 256)) < 0.1
    scattered = ca.sparse.csr_array(ca.asarray(pattern, dtype))
    for matrix in (scattered, ca.sparse.bsr_array(ca.asarray(pattern, dtype), blocksize=(8, 8))):
        matrix @ ca.empty((256, 128), dtype)
    scattered @ ca.empty(256, dtype)


# The names of those that CI has time for: the kernels that have the least room to spare.
TIGHTEST = "product, (float32|float16)|(convolution|causal attention of .*|Cholesky|softmax|scattered sums), float32"


def cases(device: Device) -> Iterator[Case]:
    reals, complexes = (
        names[: 1 + device.has_float64] for names in (["float32", "float64"], ["complex64", "complex128"])
    )
    square = (2048, 2048)
    yield from _products(device, reals, complexes)
    yield from _networks()
    for dtype in reals:
        yield _case("Cholesky", "cholesky_panel", ca.linalg.cholesky, dtype, (512, 512))
        yield _case("Cholesky, stacked", "small_cholesky", ca.linalg.cholesky, dtype, (1000, 16, 16))
        yield _case("LU", "lu_panel", ca.linalg.slogdet, dtype, (512, 512))
        yield _case("QR", "qr_panel", partial(ca.linalg.qr, mode="r"), dtype, (512, 512))
        yield _case("sums", "reduce_.*", lambda x: (x.sum(), x.sum(0), x.argmax(1)), dtype, square)
        yield _case("softmax", ".*", ca.jit(partial(ca.special.softmax, axis=-1)), dtype, (4096, 1024))
        yield _case("normalisation", ".*", ca.jit(_normalised), dtype, (4096, 768))
        yield _case("scan", ".*scan_.*", lambda x: (x.cumsum(), x.cumsum(0)), dtype, square)
        yield _case("sort", "radix_.*|sort_rows", lambda x: (ca.sort(x, None), ca.sort(x)), dtype, square)
        yield _case("argsort", "radix_.*|sort_rows", lambda x: (x.argsort(None), x.argsort()), dtype, square)
        yield _case("scattered sums", "scatter_add", _add_at, dtype, (2**20,), (2**22,))
        yield Case(f"sparse products, {dtype}", "spmm_.*", partial(_sparse_products, dtype), runs=True)
    for dtype in complexes:
        for length in (1024, 4096, 1000, 2**20):
            yield _case(f"FFT of {length}", "fft", ca.fft.fft, dtype, (2**22 // length, length))
