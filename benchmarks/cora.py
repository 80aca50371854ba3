"""A training step of the graph network in `examples/gcn.py`. Cora is read from the folder in CLARRAYS_TEST_DATA.

PyTorch cannot compile its sparse tensors, so the peers multiply by lists of edges, or else by dense matrices.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import programs
from benchmarks.cases_jit import jitted
from benchmarks.harness import Case, randoms


@cache
def _on_device() -> Any:
    from examples import gcn  # it needs SciPy

    return gcn.load(Path(os.environ["CLARRAYS_TEST_DATA"]))


def _inputs() -> list[Any]:
    """The weights, a dropout mask, the labels, and the graph and the features as edges and as dense matrices."""
    from examples import gcn

    graph, features, labels = (part.get() for part in _on_device())
    classes = labels.max() + 1
    *weights, draws = randoms((features.shape[1], gcn.HIDDEN), (gcn.HIDDEN, classes), (len(labels), gcn.HIDDEN))
    matrices = graph.tocoo(), features.tocoo()
    return [
        [weight - np.float32(0.25) for weight in weights],
        (draws > 0.25) * np.float32(2),
        np.eye(classes, dtype=np.float32)[labels[gcn.TRAINING]],
        [[x.row.astype(np.int64), x.col.astype(np.int64), x.data] for x in matrices],
        [x.toarray() for x in matrices],
    ]


def _descend(xp: Any, scores: Callable[[Any], Any], weights: Any, one_hot: Any) -> Any:
    def loss(weights: Any) -> Any:
        return programs.cross_entropy(xp, scores(weights)[: len(one_hot)], one_hot)

    value, (first_slope, second_slope) = programs.value_and_grad(xp, loss, weights)
    first, second = weights
    first -= 0.5 * first_slope
    second -= 0.5 * second_slope
    return [first, second], value


def _step(xp: Any, weights: Any, mask: Any, one_hot: Any, graph: Any, features: Any) -> Any:
    """`graph` and `features` are functions that multiply by those matrices."""
    return _descend(xp, lambda w: graph(programs.relu(xp, graph(features(w[0]))) * mask @ w[1]), weights, one_hot)


def _by_sparse(xp: Any, weights: Any, mask: Any, one_hot: Any, *_: Any) -> Any:
    return _step(xp, weights, mask, one_hot, *(matrix.__matmul__ for matrix in _on_device()[:2]))


def _by_dense(xp: Any, weights: Any, mask: Any, one_hot: Any, edges: Any, dense: Any) -> Any:
    return _step(xp, weights, mask, one_hot, *(partial(xp.matmul, matrix) for matrix in dense))


def _by_edges(xp: Any, weights: Any, mask: Any, one_hot: Any, edges: Any, dense: Any) -> Any:
    def times(rows: Any, columns: Any, values: Any, x: Any) -> Any:
        return programs.add_at(xp, xp.zeros_like(mask[:, : x.shape[1]]), rows, values[:, None] * x[columns])

    return _step(xp, weights, mask, one_hot, *(partial(times, *each) for each in edges))


def cases() -> list[Case]:
    theirs = [_by_edges, _by_dense]
    forms = {"jax": theirs, "torch.graphs": theirs, "torch": [], "cupy": [], "numpy": []}
    name = "graph network's training step on Cora"
    case = Case(name, _inputs, _by_dense, {"clarrays": jitted(_by_sparse), **forms}, 1, in_place=True, checks_all=True)
    return [case] if "CLARRAYS_TEST_DATA" in os.environ else []
