"""clarrays and its peers behind one interface, each set up for its best speed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import clarrays as ca


@dataclass(frozen=True)
class Library:
    name: str
    xp: Any  # its namespace
    to_device: Callable[[np.ndarray], Any]
    to_host: Callable[[Any], np.ndarray]
    wait: Callable[[Any], object]  # given the latest result
    compile: Callable[..., Callable[..., Any]] = lambda function, in_place: function
    sparse_to_device: Callable[[Any], Any] = lambda host: host  # from SciPy's
    free_memory: Callable[[], object] = lambda: None  # what its pool holds unused


def clarrays() -> Library:
    def sparse(host: Any) -> Any:
        return getattr(ca.sparse, f"{host.format}_array")(host)

    return Library(
        "clarrays",
        ca,
        ca.asarray,
        np.asarray,
        lambda _: ca.synchronize(),
        sparse_to_device=sparse,
        free_memory=ca.free_cached_memory,
    )


def _cupy() -> Library:
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    return Library(
        "cupy",
        cupy,
        cupy.asarray,
        cupy.asnumpy,
        lambda _: cupy.cuda.Device().synchronize(),
        sparse_to_device=lambda host: csr_matrix(host.tocsr()),  # it has no BSR
        free_memory=cupy.get_default_memory_pool().free_all_blocks,
    )


def _torch() -> Library:
    import torch

    def sparse(host: Any) -> Any:
        parts = (torch.from_numpy(part).cuda() for part in (host.indptr, host.indices, host.data))
        return getattr(torch, f"sparse_{host.format}_tensor")(*parts, size=host.shape)

    def to_device(host: np.ndarray) -> Any:
        if host.dtype == ca.bfloat16:  # which PyTorch does not take from NumPy
            return torch.from_numpy(host.view(np.int16)).cuda().view(torch.bfloat16)
        return torch.from_numpy(host).cuda()

    def to_host(x: Any) -> np.ndarray:
        return x.view(torch.int16).cpu().numpy().view(ca.bfloat16) if x.dtype == torch.bfloat16 else x.cpu().numpy()

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return Library(
        "torch",
        torch,
        to_device,
        to_host,
        lambda _: torch.cuda.synchronize(),
        sparse_to_device=sparse,
        free_memory=torch.cuda.empty_cache,
    )


def _compiled_torch(name: str, mode: str) -> Library:
    import torch

    def to_device(host: np.ndarray) -> Any:
        tensor = eager.to_device(host)
        torch._dynamo.mark_static_address(tensor)  # or else a CUDA graph copies its inputs, and cannot write to them
        return tensor

    def compiled(function: Callable[..., Any], in_place: bool) -> Any:
        torch.compiler.reset()  # past a few functions with the same code, it would stop compiling them
        return torch.compile(function, mode=mode, fullgraph=True, dynamic=False)

    eager = _torch()
    return replace(eager, name=name, compile=compiled, to_device=eager.to_device if mode == "default" else to_device)


def _jax() -> Library:
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.4")  # without its pool it is up to 3× slower
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", True)
    return Library(
        "jax",
        jax.numpy,
        jax.device_put,
        np.asarray,
        jax.block_until_ready,
        lambda function, in_place: jax.jit(function, donate_argnums=(0,) if in_place else ()),
    )


def _numpy() -> Library:
    return Library("numpy", np, np.array, np.asarray, lambda _: None)


def _pyopencl() -> Library:
    import pyopencl as cl
    import pyopencl.array
    import pyopencl.clmath
    import pyopencl.tools

    queue = cl.CommandQueue(cl.Context([ca.default_device()._handle]))
    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    return Library(
        "pyopencl",
        cl,
        lambda host: pyopencl.array.to_device(queue, host, allocator=pool),
        lambda x: x.get(),
        lambda _: queue.finish(),
    )


_MAKERS: dict[str, Callable[[], Library]] = {
    "clarrays": clarrays,
    "cupy": _cupy,
    "torch": _torch,
    "torch.compile": partial(_compiled_torch, "torch.compile", "default"),
    "torch.graphs": partial(_compiled_torch, "torch.graphs", "reduce-overhead"),  # torch.compile with CUDA graphs
    "jax": _jax,
    "numpy": _numpy,
    "pyopencl": _pyopencl,
}


@cache
def named(name: str) -> Library:
    return _MAKERS[name]()


def peers() -> list[str]:
    """Those that are installed and run on the same kind of device."""
    device = ca.default_device()
    if device.kind == "cpu":
        names = ["numpy", "pyopencl"]
    elif "nvidia" in device.vendor.lower():
        names = ["cupy", "torch", "torch.compile", "torch.graphs", "jax"]
    else:
        names = ["pyopencl"]
    return [name for name in names if find_spec(name.partition(".")[0])]
