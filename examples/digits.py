"""Trains a small convolutional network on handwritten digits, with the data on the device throughout.

The images are the Optical Recognition of Handwritten Digits set (Alpaydin and Kaynak, UCI Machine Learning
Repository), as scikit-learn bundles it.
"""

import argparse
import time

import numpy as np
from sklearn.datasets import load_digits

import clarrays as ca
from clarrays import CLArray

Layers = list[dict[str, CLArray]]

# The weights of two convolutions, and of a dense layer on their 4 × 4 × 32 features.
SHAPES = [(3, 3, 1, 16), (3, 3, 16, 32), (4 * 4 * 32, 10)]
BATCH_SIZE = 64
LEARNING_RATE, MOMENTUM = 0.02, 0.9


def initial_layers(rng: np.random.Generator) -> Layers:
    return [
        {
            "weights": ca.asarray(rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape), ca.float32),
            "bias": ca.zeros(shape[-1], ca.float32),
        }
        for shape in SHAPES
    ]


def scores(layers: Layers, images: CLArray) -> CLArray:
    *convolutions, last = layers
    x = images[..., None]  # one channel
    for layer in convolutions:
        x = ca.maximum(ca.nn.conv(x, layer["weights"], padding="same") + layer["bias"], 0)
    features = ca.nn.max_pool(x, 2).reshape(len(images), -1)
    return features @ last["weights"] + last["bias"]


def cross_entropy(layers: Layers, images: CLArray, labels: CLArray) -> CLArray:
    logits = scores(layers, images)
    logits = logits - ca.stop_gradient(logits.max(axis=1, keepdims=True))
    chosen = logits[ca.arange(len(labels)), labels]
    return (ca.log(ca.exp(logits).sum(axis=1)) - chosen).mean()


@ca.jit
def step(layers: Layers, velocities: Layers, images: CLArray, labels: CLArray) -> CLArray:
    """Updates the parameters in place, and returns the loss summed over the batch."""
    loss, gradients = ca.value_and_grad(cross_entropy)(layers, images, labels)
    for parameter, velocity, gradient in zip(*map(ca.tree.leaves, (layers, velocities, gradients)), strict=True):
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

    layers = initial_layers(rng)
    velocities = ca.tree.map(ca.zeros_like, layers)
    for epoch in range(1, epochs + 1):
        order = training[rng.permutation(len(training))]
        total_loss = ca.zeros((), ca.float32)
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            total_loss += step(layers, velocities, images[batch], labels[batch])
        print(f"epoch {epoch:>2}/{epochs}  loss {float(total_loss) / len(order):.4f}", flush=True)

    predicted = scores(layers, images[held_out]).argmax(axis=1)
    return float((predicted == labels[held_out]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"device: {ca.default_device().name} (the first run also compiles the kernels)", flush=True)
    start = time.perf_counter()
    accuracy = train(arguments.epochs, arguments.seed)
    print(f"held-out accuracy: {accuracy:.1%}, after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
