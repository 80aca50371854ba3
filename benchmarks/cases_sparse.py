"""Sparse × dense products in float32. Each library converts the matrix beforehand, in its own format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse

import clarrays as ca
from benchmarks.harness import Case, randoms


def pruned(rows: int, columns: int, sparsity: float, block: int = 0) -> Any:
    side, rng = max(block, 1), np.random.default_rng(3)
    kept = scipy.sparse.csr_array(rng.random((rows // side, columns // side), np.float32) >= sparsity)
    (data,) = randoms((kept.nnz, block, block) if block else (kept.nnz,))
    return (scipy.sparse.bsr_array if block else scipy.sparse.csr_array)(
        (data, kept.indices, kept.indptr), (rows, columns)
    )


@cache
def graph(nodes: int, degree: int, power_law: bool) -> Any:
    """With `power_law`, both ends of an edge are drawn with weights that give degrees an exponent of 2.25."""
    rng, edges = np.random.default_rng(4), nodes * degree
    ends = (rng.random((2, edges), np.float32) ** (5 if power_law else 1) * (nodes - 1)).astype(np.int32)
    return scipy.sparse.csr_array(
        (*randoms((edges,)), tuple(rng.permutation(nodes).astype(np.int32)[ends])), (nodes, nodes)
    )


def _case(name: str, matrix: Callable[[], Any], columns: int | None, target: float | None) -> Case:
    def inputs() -> list[Any]:
        host = matrix()
        return [host, *randoms((host.shape[1], columns) if columns else (host.shape[1],))]

    return Case(f"{name} × {columns or 'vector'}", inputs, lambda xp, a, x: a @ x, {"jax": []}, target, tolerance=1e-4)


def _weights(
    rows: int, columns: int, sparsity: float, dense_columns: int | None, target: float, block: int = 0
) -> Case:
    kind = f"BSR {block}" if block else "CSR"
    return _case(
        f"{kind} {rows} × {columns}, {sparsity:.0%} sparse",
        partial(pruned, rows, columns, sparsity, block),
        dense_columns,
        target,
    )


def _graph(nodes: int, degree: int, power_law: bool, columns: int | None, target: float) -> Case:
    name = f"{'power-law' if power_law else 'uniform'} graph, {nodes:,} nodes of degree {degree}"
    return _case(name, partial(graph, nodes, degree, power_law), columns, target)


def _beside_dense(sparsity: float) -> Case:
    """Shows where a sparse product stops paying: the peers here run their dense product."""
    matrix = partial(pruned, 2048, 2048, sparsity)
    return Case(
        f"CSR 2048 × 2048, {sparsity:.0%} sparse × 2048, against dense",
        lambda: [host := matrix(), host.toarray(), *randoms((2048, 2048))],
        lambda xp, sparse, dense, x: dense @ x,
        {"clarrays": [lambda ca, sparse, dense, x: sparse @ x], "jax": []},
    )


def analysis_cases() -> list[Case]:
    """A first product from device arrays, which checks and analyses the pattern, beside a later one."""

    def first_product(ca: Any, a: Any, x: Any) -> Any:
        return ca.sparse.csr_array((a.data, a.indices.copy(), a.indptr), a.shape) @ x

    matrices = {"CSR 4096 × 4096, 90% sparse": partial(pruned, 4096, 4096, 0.9)}
    matrices |= {
        f"{'power-law' if skewed else 'uniform'} graph, 1,000,000 nodes": partial(graph, 1_000_000, 8, skewed)
        for skewed in (False, True)
    }
    alone: Any = {"clarrays": [first_product], "numpy": [], "cupy": [], "torch": [], "jax": []}
    return [
        replace(_case(f"analysis and product, {name}", matrix, None, None), forms=alone)
        for name, matrix in matrices.items()
    ]


def crossover_cases() -> list[Case]:
    return [_beside_dense(sparsity) for sparsity in (0.7, 0.8, 0.85, 0.9)]


def cases() -> list[Case]:
    if ca.default_device().kind == "cpu":
        return [
            _weights(1024, 1024, 0.9, 256, 1.5),
            _weights(1024, 1024, 0.9, 256, 1.5, block=16),
            *(
                _graph(100_000, 16, power_law, columns, 1.5)
                for power_law in (False, True)
                for columns in (16, 128, None)
            ),
        ]
    weights = [(512, 512, 0.7, 2048), (1024, 1024, 0.9, 256), (2048, 2048, 0.8, 1024), (4096, 1024, 0.95, 512)]
    weights += [(4096, 4096, sparsity, 2048) for sparsity in (0.7, 0.9, 0.98)]
    graphs = [(100_000, 32, 256), (300_000, 16, 64), (1_000_000, 8, 16)]
    return [
        *(_weights(*sizes, 1.4) for sizes in weights),
        *(
            _graph(nodes, degree, power_law, columns, 1.3)
            for nodes, degree, columns in graphs
            for power_law in (False, True)
        ),
        *(_weights(4096, 4096, 0.9, 1024, 2, block) for block in (4, 16, 32)),
        _weights(4096, 4096, 0.7, None, 1),
        *(_graph(1_000_000, 8, power_law, None, 1) for power_law in (False, True)),
    ]
