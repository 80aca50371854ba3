"""Trains a small network on handwritten digits, with the data on the device throughout.

The images are the Optical Recognition of Handwritten Digits set (Alpaydin and Kaynak, UCI Machine Learning
Repository), as scikit-learn bundles it.
"""

import argparse
import time
from itertools import pairwise

import numpy as np
from sklearn.datasets import load_digits

import clarrays as ca
from clarrays import CLArray

Layers = list[dict[str, CLArray]]

WIDTHS = (16 * 16, 96, 10)
BATCH_SIZE = 64
LEARNING_RATE, MOMENTUM = 0.05, 0.9


def initial_layers(rng: np.random.Generator) -> Layers:
    return [
        {
            "weights": ca.asarray(rng.normal(0, np.sqrt(2 / inputs), (inputs, outputs)), ca.float32),
            "bias": ca.zeros(outputs, ca.float32),
        }
        for inputs, outputs in pairwise(WIDTHS)
    ]


def scores(layers: Layers, contrast: CLArray, images: CLArray) -> CLArray:
    """Scales each of the 8 × 8 pixels by a learnt contrast, upsamples to 16 × 16, and applies the layers."""
    hidden, last = layers
    upsampled = ca.repeat(images * contrast, inner=(2, 2))
    features = ca.maximum(upsampled.reshape(len(images), -1) @ hidden["weights"] + hidden["bias"], 0)
    return features @ last["weights"] + last["bias"]


def cross_entropy(layers: Layers, contrast: CLArray, images: CLArray, labels: CLArray) -> CLArray:
    logits = scores(layers, contrast, images)
    logits = logits - ca.stop_gradient(logits.max(axis=1, keepdims=True))
    chosen = logits[ca.arange(len(labels)), labels]
    return (ca.log(ca.exp(logits).sum(axis=1)) - chosen).mean()


def flattened(layers: Layers, contrast: CLArray) -> list[CLArray]:
    return [*(array for layer in layers for array in layer.values()), contrast]


@ca.jit
def step(layers: Layers, contrast: CLArray, velocities: list[CLArray], images: CLArray, labels: CLArray) -> CLArray:
    """Updates the parameters in place, and returns the loss summed over the batch."""
    loss, gradients = ca.value_and_grad(cross_entropy, argnums=(0, 1))(layers, contrast, images, labels)
    for parameter, velocity, gradient in zip(
        flattened(layers, contrast), velocities, flattened(*gradients), strict=True
    ):
        velocity *= MOMENTUM
        velocity += gradient
        parameter -= LEARNING_RATE * velocity
    return loss * len(labels)


def train(epochs: int, seed: int) -> float:
    """Returns the accuracy on a fifth of the images that training never sees."""
    rng = np.random.default_rng(seed)
    digits = load_digits()
    images, labels = ca.asarray(digits.images, ca.float32) / 16, ca.asarray(digits.target)
    shuffled = ca.asarray(rng.permutation(len(images)))
    held_out, training = shuffled[: len(images) // 5], shuffled[len(images) // 5 :]

    layers, contrast = initial_layers(rng), ca.ones((8, 8), ca.float32)
    velocities = [ca.zeros_like(parameter) for parameter in flattened(layers, contrast)]
    for epoch in range(1, epochs + 1):
        order = training[rng.permutation(len(training))]
        total_loss = ca.zeros((), ca.float32)
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            total_loss += step(layers, contrast, velocities, images[batch], labels[batch])
        print(f"epoch {epoch:>2}/{epochs}  loss {float(total_loss) / len(order):.4f}", flush=True)

    predicted = scores(layers, contrast, images[held_out]).argmax(axis=1)
    return float((predicted == labels[held_out]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"device: {ca.default_device().name} (the first run also compiles the kernels)", flush=True)
    start = time.perf_counter()
    accuracy = train(arguments.epochs, arguments.seed)
    print(f"held-out accuracy: {accuracy:.1%}, after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
