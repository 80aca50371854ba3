"""Trains Kipf and Welling's two-layer graph convolutional network on the Cora citation graph.

FOLDER holds cora_graph.mtx, cora_features.mtx and cora_labels.txt (one class a line), with nodes in the order of
the Planetoid split of Yang, Cohen and Salakhutdinov (2016).
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
import scipy.sparse

import clarrays as ca
from clarrays import CLArray
from clarrays.sparse import csr_array

TRAINING, TEST = slice(0, 140), slice(1708, 2708)
HIDDEN, DROPOUT, LEARNING_RATE, WEIGHT_DECAY = 16, 0.5, 0.01, 5e-4


def load(folder: Path) -> tuple[csr_array, csr_array, CLArray]:
    """The normalised adjacency matrix with self-loops, the row-normalised features, and the labels."""
    graph, features = (
        scipy.sparse.csr_array(scipy.io.mmread(folder / f"cora_{name}.mtx", spmatrix=False))
        for name in ("graph", "features")
    )
    labels = np.loadtxt(folder / "cora_labels.txt", int, encoding="utf-8-sig")
    if not graph.shape[0] == features.shape[0] == len(labels) == TEST.stop:
        raise ValueError(f"Cora has {TEST.stop} nodes, not {graph.shape[0]}, {features.shape[0]} and {len(labels)}")
    graph = graph + scipy.sparse.eye_array(len(labels))
    scaling = scipy.sparse.diags_array(graph.sum(axis=1) ** -0.5)
    features = scipy.sparse.diags_array(1 / np.maximum(features.sum(axis=1), 1)) @ features
    return (
        csr_array(scaling @ graph @ scaling, dtype=ca.float32),
        csr_array(features, dtype=ca.float32),
        ca.asarray(labels),
    )


def scores(weights: list[CLArray], graph: csr_array, features: csr_array, hidden_mask: CLArray | float = 1) -> CLArray:
    hidden = ca.maximum(graph @ (features @ weights[0]), 0) * hidden_mask
    return graph @ (hidden @ weights[1])


def loss(
    weights: list[CLArray], graph: csr_array, features: csr_array, hidden_mask: CLArray, labels: CLArray
) -> CLArray:
    logits = scores(weights, graph, features, hidden_mask)[TRAINING]
    logits = logits - ca.stop_gradient(logits.max(axis=1, keepdims=True))
    chosen = ca.take_along_axis(logits, labels[TRAINING, None], axis=1)[:, 0]
    return (ca.log(ca.exp(logits).sum(axis=1)) - chosen).mean() + WEIGHT_DECAY / 2 * (weights[0] ** 2).sum()


class Parameter(NamedTuple):
    """With Adam's running averages of its gradient."""

    weight: CLArray
    mean: CLArray
    variance: CLArray

    @staticmethod
    def of(weight: CLArray) -> "Parameter":
        return Parameter(weight, ca.zeros_like(weight), ca.zeros_like(weight))


def dropout_mask(rng: ca.random.Generator, shape: tuple[int, ...]) -> CLArray:
    return (rng.random(shape, ca.float32) >= DROPOUT) * ca.float32(1 / (1 - DROPOUT))


@ca.jit
def step(
    parameters: list[Parameter],
    graph: csr_array,
    features: csr_array,
    labels: CLArray,
    rng: ca.random.Generator,
    epoch: float,  # an int would be traced anew for each value
) -> CLArray:
    dropped = features.copy()  # shares the pattern, so it is analysed once
    dropped.data = features.data * dropout_mask(rng, features.data.shape)
    weights = [parameter.weight for parameter in parameters]
    hidden_mask = dropout_mask(rng, (len(labels), HIDDEN))
    value, gradients = ca.value_and_grad(loss)(weights, graph, dropped, hidden_mask, labels)
    for (weight, mean, variance), gradient in zip(parameters, gradients, strict=True):
        mean += 0.1 * (gradient - mean)
        variance += 0.001 * (gradient**2 - variance)
        weight -= LEARNING_RATE / (1 - 0.9**epoch) * mean / (ca.sqrt(variance / (1 - 0.999**epoch)) + 1e-8)
    return value


def train(graph: csr_array, features: csr_array, labels: CLArray, epochs: int, seed: int) -> float:
    """Returns the accuracy on the test nodes."""
    rng = ca.random.default_rng(seed)
    shapes = [(features.shape[1], HIDDEN), (HIDDEN, int(labels.max()) + 1)]
    weights = [(2 * rng.random(shape, ca.float32) - 1) * (6 / sum(shape)) ** 0.5 for shape in shapes]
    parameters = [Parameter.of(weight) for weight in weights]
    for epoch in range(1, epochs + 1):
        value = step(parameters, graph, features, labels, rng, float(epoch))
        if epoch % 20 == 0:
            print(f"epoch {epoch:>3}/{epochs}  loss {float(value):.4f}", flush=True)
    return float((scores(weights, graph, features).argmax(axis=1) == labels)[TEST].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"device: {ca.default_device().name}", flush=True)
    try:
        cora = load(arguments.folder)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read Cora from {arguments.folder}: {error}")
    print(f"test accuracy: {train(*cora, arguments.epochs, arguments.seed):.1%}")


if __name__ == "__main__":
    main()
