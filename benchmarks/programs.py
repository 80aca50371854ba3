"""Whole programs as a NumPy user writes them, from one source for NumPy, clarrays, JAX and PyTorch.

Each takes a library's namespace, then the arrays that its `*_inputs` makes at any size:

    arrays = map_arrays(ca.asarray, gravity_inputs(bodies=100))
    ca.jit(partial(gravity, ca))(*arrays)

A program that updates its first argument also returns it, as JAX cannot write to an array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np


def map_arrays(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nested lists, with `function` applied to each array."""
    return [map_arrays(function, each) for each in nest] if isinstance(nest, list | tuple) else function(nest)


def leaves(nest: Any) -> list[Any]:
    return [leaf for each in nest for leaf in leaves(each)] if isinstance(nest, list | tuple) else [nest]


# What the libraries spell differently


def value_and_grad(xp: Any, loss: Callable[..., Any], *arguments: Any) -> Any:
    if xp.__name__ == "torch":
        return xp.func.grad_and_value(loss)(*arguments)[::-1]
    if xp.__name__ == "jax.numpy":
        import jax

        return jax.value_and_grad(loss)(*arguments)
    return xp.value_and_grad(loss)(*arguments)


def relu(xp: Any, x: Any) -> Any:
    return xp.relu(x) if xp.__name__ == "torch" else xp.maximum(x, 0)


def add_at(xp: Any, table: Any, rows: Any, values: Any) -> Any:
    if xp.__name__ == "torch":
        return table.index_add_(0, rows, values)
    if xp.__name__ == "jax.numpy":
        return table.at[rows].add(values)
    xp.add.at(table, rows, values)
    return table


def _set_interior(xp: Any, grid: Any, values: Any) -> Any:
    if xp.__name__ == "jax.numpy":
        return grid.at[1:-1, 1:-1].set(values)
    grid[1:-1, 1:-1] = values
    return grid


def _set_row(xp: Any, table: Any, place: Any, row: Any) -> Any:
    if xp.__name__ == "jax.numpy":
        return table.at[place].set(row)
    table[place] = row
    return table


# Networks


def _normal(rng: np.random.Generator, *shape: int, scale: float = 1) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def _layer(rng: np.random.Generator, inputs: int, outputs: int) -> list[np.ndarray]:
    """Weights that keep the scale of their input, and a bias."""
    return [_normal(rng, inputs, outputs, scale=inputs**-0.5), _normal(rng, outputs, scale=0.1)]


def rnn_loss(xp: Any, weights: Any, state: Any, sequence: Any, target: Any) -> Any:
    """The squared error of a gated recurrent unit's last state."""
    w, bias, u = weights
    n = state.shape[1]
    for x in sequence:
        new, old = x @ w + bias, state @ u
        gates = 1 / (1 + xp.exp(-(new[:, : 2 * n] + old[:, : 2 * n])))
        update, reset = gates[:, :n], gates[:, n:]
        state = (1 - update) * state + update * xp.tanh(new[:, 2 * n :] + reset * old[:, 2 * n :])
    return ((state - target) ** 2).mean()


def rnn_gradient(xp: Any, weights: Any, state: Any, sequence: Any, target: Any) -> Any:
    return value_and_grad(xp, lambda weights: rnn_loss(xp, weights, state, sequence, target), weights)


def rnn_inputs(steps: int, batch: int, width: int) -> list[Any]:
    rng = np.random.default_rng(0)
    weights = [*_layer(rng, width, 3 * width), _normal(rng, width, 3 * width, scale=width**-0.5)]
    state, target = _normal(rng, 2, batch, width, scale=0.5)
    return [weights, state, _normal(rng, steps, batch, width), target]


def _layer_norm(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / xp.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def _softmax(xp: Any, x: Any) -> Any:
    terms = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return terms / terms.sum(axis=-1, keepdims=True)


def _gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978846 * (x + 0.044715 * x**3)))


def _dense(x: Any, weights: Any, bias: Any) -> Any:
    return x @ weights + bias


def transformer(xp: Any, blocks: Any, x: Any, mask: Any, *, heads: int) -> Any:
    """GPT-2's blocks."""
    batch, tokens, width = x.shape
    for first_norm, attend, mix, second_norm, widen, narrow in blocks:
        parts = _dense(_layer_norm(xp, x, *first_norm), *attend).reshape(batch, tokens, 3, heads, -1)
        q, k, v = [parts[:, :, part].swapaxes(1, 2) for part in range(3)]
        scores = xp.where(mask, q @ k.swapaxes(2, 3) / (width // heads) ** 0.5, -1e9)
        x = x + _dense((_softmax(xp, scores) @ v).swapaxes(1, 2).reshape(batch, tokens, width), *mix)
        x = x + _dense(_gelu(xp, _dense(_layer_norm(xp, x, *second_norm), *widen)), *narrow)
    return x


def transformer_loss(xp: Any, blocks: Any, x: Any, mask: Any, *, heads: int) -> Any:
    return (transformer(xp, blocks, x, mask, heads=heads) ** 2).mean()


def transformer_gradient(xp: Any, blocks: Any, x: Any, mask: Any, *, heads: int) -> Any:
    return value_and_grad(xp, lambda blocks: transformer_loss(xp, blocks, x, mask, heads=heads), blocks)


def transformer_inputs(blocks: int, batch: int, tokens: int, width: int) -> list[Any]:
    rng = np.random.default_rng(0)

    def norm() -> list[np.ndarray]:
        return [1 + _normal(rng, width, scale=0.1), _normal(rng, width, scale=0.1)]

    def block() -> list[Any]:
        attention = [_layer(rng, width, 3 * width), _layer(rng, width, width)]
        return [norm(), *attention, norm(), _layer(rng, width, 4 * width), _layer(rng, 4 * width, width)]

    return [[block() for _ in range(blocks)], _normal(rng, batch, tokens, width), np.tri(tokens, dtype=bool)]


def _rms_norm(xp: Any, x: Any, gain: Any) -> Any:
    return x / xp.sqrt((x * x).mean() + 1e-5) * gain


def decoder_token(xp: Any, caches: Any, layers: Any, x: Any, place: Any, angles: Any) -> Any:
    """One token through gated layers with rotary positions. Returns the caches, written in place, and the result."""
    cosines, sines, written = xp.cos(angles * place), xp.sin(angles * place), []

    def rotated(x: Any) -> Any:
        first, second = x[:, : len(angles)], x[:, len(angles) :]
        return xp.concatenate([first * cosines - second * sines, first * sines + second * cosines], axis=1)

    for (keys, values), (first_gain, *attend, mix, second_gain, gate, widen, narrow) in zip(
        caches, layers, strict=True
    ):
        normed = _rms_norm(xp, x, first_gain)
        q, k, v = [(normed @ w).reshape(keys.shape[1:]) for w in attend]
        keys, values = _set_row(xp, keys, place, rotated(k)), _set_row(xp, values, place, v)
        scores = (keys * rotated(q)).sum(axis=2).T / keys.shape[2] ** 0.5
        weights = _softmax(xp, xp.where(xp.arange(len(keys)) <= place, scores, -1e9))
        x = x + (weights.T[:, :, None] * values).sum(axis=0).reshape(-1) @ mix
        normed = _rms_norm(xp, x, second_gain)
        gated = normed @ gate
        x = x + (gated / (1 + xp.exp(-gated)) * (normed @ widen)) @ narrow
        written.append([keys, values])
    return written, x


def decoder_inputs(layers: int, width: int, heads: int, tokens: int) -> list[Any]:
    rng, size = np.random.default_rng(0), width // heads

    def layer() -> list[np.ndarray]:
        gains = 1 + _normal(rng, 2, width, scale=0.1)
        shapes = [*[(width, width)] * 4, *[(width, 3 * width)] * 2, (3 * width, width)]
        weights = [_layer(rng, *shape)[0] for shape in shapes]
        return [gains[0], *weights[:4], gains[1], *weights[4:]]

    caches = [list(_normal(rng, 2, tokens, heads, size)) for _ in range(layers)]
    angles = np.geomspace(1, 1e-4, size // 2, dtype=np.float32)
    return [caches, [layer() for _ in range(layers)], _normal(rng, width), np.array(tokens // 2, np.int16), angles]


def mlp_loss(xp: Any, layers: Any, x: Any, one_hot: Any) -> Any:
    for layer in layers[:-1]:
        x = relu(xp, _dense(x, *layer))
    return cross_entropy(xp, _dense(x, *layers[-1]), one_hot)


def cross_entropy(xp: Any, logits: Any, one_hot: Any) -> Any:
    logits = logits - xp.amax(logits, axis=1, keepdims=True)
    return (xp.log(xp.exp(logits).sum(axis=1)) - (logits * one_hot).sum(axis=1)).mean()


def mlp_step(xp: Any, layers: Any, x: Any, one_hot: Any, *, rate: float = 0.05) -> Any:
    """A step of gradient descent, in place. Returns the layers, and the loss before it."""
    loss, gradients = value_and_grad(xp, lambda layers: mlp_loss(xp, layers, x, one_hot), layers)
    updated = []
    for (weights, bias), (weights_gradient, bias_gradient) in zip(layers, gradients, strict=True):
        weights -= rate * weights_gradient
        bias -= rate * bias_gradient
        updated.append([weights, bias])
    return updated, loss


def mlp_inputs(batch: int, widths: Sequence[int]) -> list[Any]:
    rng = np.random.default_rng(0)
    one_hot = np.eye(widths[-1], dtype=np.float32)[rng.integers(0, widths[-1], batch)]
    return [[_layer(rng, *pair) for pair in pairwise(widths)], _normal(rng, batch, widths[0]), one_hot]


def embedding_step(xp: Any, tables: Any, users: Any, items: Any, ratings: Any, *, rate: float = 0.05) -> Any:
    """A step of matrix factorisation, in place. Returns the tables, and the loss before it."""
    user_table, item_table = tables
    u, v = user_table[users], item_table[items]
    error = (u * v).sum(axis=1) - ratings
    user_table = add_at(xp, user_table, users, -rate * error[:, None] * v)
    item_table = add_at(xp, item_table, items, -rate * error[:, None] * u)
    return [user_table, item_table], (error**2).mean()


def embedding_inputs(rows: int, width: int, batch: int) -> list[Any]:
    rng = np.random.default_rng(0)
    tables = [_normal(rng, rows, width, scale=width**-0.5) for _ in range(2)]
    return [tables, rng.integers(0, rows, batch), rng.integers(0, rows, batch), _normal(rng, batch)]


# Numerical methods


def conjugate_gradients(xp: Any, b: Any, *, steps: int) -> Any:
    """Towards the x with (0.1 - Laplacian) x = b, on a periodic grid."""
    x, r, p = xp.zeros_like(b), b, b
    size = (r * r).sum()
    for _ in range(steps):
        ap = 4.1 * p - xp.roll(p, 1, 0) - xp.roll(p, -1, 0) - xp.roll(p, 1, 1) - xp.roll(p, -1, 1)
        alpha = size / (p * ap).sum()
        x = x + alpha * p
        r = r - alpha * ap
        size, previous = (r * r).sum(), size
        p = r + size / previous * p
    return x


def conjugate_gradients_inputs(rows: int, columns: int) -> list[Any]:
    return [np.random.default_rng(0).standard_normal((rows, columns))]


def gravity(xp: Any, positions: Any, masses: Any) -> Any:
    """Each body's acceleration, with softened distances."""
    offsets = positions[None, :, :] - positions[:, None, :]
    squares = (offsets**2).sum(axis=2) + 0.01
    return (offsets * (masses / (squares * xp.sqrt(squares)))[:, :, None]).sum(axis=1)


def gravity_inputs(bodies: int) -> list[Any]:
    rng = np.random.default_rng(0)
    return [_normal(rng, bodies, 3), rng.random(bodies, np.float32)]


def molecular_forces(xp: Any, positions: Any) -> Any:
    """Lennard-Jones forces between all pairs in a periodic unit box, with softened distances."""
    offsets = positions[:, None, :] - positions[None, :, :]
    offsets = offsets - xp.round(offsets)
    squares = (offsets**2).sum(axis=2) + 1e-3
    sixths = (1e-3 / squares) ** 3
    return (offsets * xp.where(squares < 0.2, 24 * sixths * (2 * sixths - 1) / squares, 0)[:, :, None]).sum(axis=1)


def molecular_inputs(atoms: int) -> list[Any]:
    return [np.random.default_rng(0).random((atoms, 3), np.float32)]


_DIRECTIONS = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)]


def lattice_boltzmann(xp: Any, f: Any, directions: Any, weights: Any) -> Any:
    """A collision, and then each of the nine planes streams its own way."""
    density = f.sum(axis=0)
    u, v = ((f * directions[axis][:, None, None]).sum(axis=0) / density for axis in (0, 1))
    along = 3 * (directions[0][:, None, None] * u + directions[1][:, None, None] * v)
    balance = weights[:, None, None] * density * (1 + along + along**2 / 2 - 1.5 * (u**2 + v**2))
    f = f + (balance - f) / 0.6
    return xp.stack([xp.roll(f[plane], shift, (0, 1)) for plane, shift in enumerate(_DIRECTIONS)])


def lattice_inputs(rows: int, columns: int) -> list[Any]:
    weights = np.array([16, *[4] * 4, *[1] * 4], np.float32) / 36
    f = weights[:, None, None] * (1 + _normal(np.random.default_rng(0), 9, rows, columns, scale=0.05))
    return [f, np.array(_DIRECTIONS, np.float32).T.copy(), weights]


def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)


def nearest_centre_inputs(points: int, centres: int, width: int) -> list[Any]:
    """Multiples of 1/32, whose squared distances are exact, so that no rounding picks between near ties."""
    rng = np.random.default_rng(0)
    return [np.round(_normal(rng, count, width, scale=32)) / 32 for count in (points, centres)]


def stencil(xp: Any, u: Any, *, steps: int) -> Any:
    """Diffusion between fixed edges, in place."""
    for _ in range(steps):
        u = _set_interior(xp, u, 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))
    return u


def stencil_inputs(rows: int, columns: int) -> list[Any]:
    return [np.random.default_rng(0).random((rows, columns), np.float32)]
