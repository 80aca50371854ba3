"""A token of GPT-2 on random weights: the example's own code, and the same network for NumPy, JAX and PyTorch.

Each takes a library's namespace, the cache, the weights, a token and its position. It returns the cache and the logits.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Form
from examples import gpt2

_WIDTHS = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}


class Network(NamedTuple):
    """DistilGPT2's sizes are the defaults."""

    layers: int = 6
    heads: int = 12
    width: int = 768
    words: int = 50257
    positions: int = 1024

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the weights, by their published names."""
        blocks = [f"h.{layer}" for layer in range(self.layers)]
        norms = ["ln_f", *(f"{block}.ln_{which}" for block in blocks for which in (1, 2))]
        shapes: dict[str, tuple[int, ...]] = {
            "wte.weight": (self.words, self.width),
            "wpe.weight": (self.positions, self.width),
        }
        shapes |= {f"{norm}.{part}": (self.width,) for norm in norms for part in ("weight", "bias")}
        for block in blocks:
            for name, (inputs, outputs) in _WIDTHS.items():
                shapes[f"{block}.{name}.weight"] = inputs * self.width, outputs * self.width
                shapes[f"{block}.{name}.bias"] = (outputs * self.width,)
        return shapes

    def inputs(self, dtype: Any) -> list[Any]:
        """The cache is half full."""
        rng = np.random.default_rng(0)

        def uniform(shape: tuple[int, ...], scale: float) -> np.ndarray:
            return ((rng.random(shape, np.float32) - 0.5) * scale).astype(dtype, copy=False)

        cache = [uniform((self.positions, 2, self.heads, self.width // self.heads), 1) for _ in range(self.layers)]
        weights = [uniform(shape, 2 * self.width**-0.5 if len(shape) > 1 else 2) for shape in self.shapes.values()]
        return [cache, weights, np.array([7]), np.array([self.positions // 2])]

    def ours(self, xp: Any, cache: list[Any], weights: list[Any], token: Any, position: Any) -> Any:
        model = gpt2.Model(dict(zip(self.shapes, weights, strict=True)), self.layers, self.heads)
        return cache, model.logits(cache, token, position.reshape(()))

    @property
    def theirs(self) -> Form:
        names, heads = list(self.shapes), self.heads
        return lambda xp, cache, weights, *rest: peers_token(
            xp, heads, cache, dict(zip(names, weights, strict=True)), *rest
        )


def peers_token(xp: Any, heads: int, cache: list[Any], weights: Mapping[str, Any], token: Any, position: Any) -> Any:
    is_torch, words = xp.__name__ == "torch", weights["wte.weight"]

    def cast(x: Any, dtype: Any) -> Any:
        return x.to(dtype) if is_torch else x.astype(dtype)

    def normalised(name: str, x: Any) -> Any:
        centred = x - x.mean()
        scaled = centred / xp.sqrt((centred * centred).mean() + 1e-5)
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def dense(name: str, x: Any) -> Any:
        return cast(x, words.dtype) @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x, updated = cast(words[token], xp.float32) + weights["wpe.weight"][position], []
    is_seen = xp.arange(len(cache[0]), **({"device": words.device} if is_torch else {})) <= position
    for layer, stored in enumerate(cache):
        mixed = dense(f"h.{layer}.attn.c_attn", normalised(f"h.{layer}.ln_1", x)).reshape(1, 3, heads, -1)
        if xp.__name__ == "jax.numpy":
            stored = stored.at[position].set(mixed[:, 1:])
        else:
            stored[position] = mixed[:, 1:]
        updated.append(stored)
        # As products and sums, which both compilers fuse. A library's attention kernel is made for many queries.
        scores = (cast(stored[:, 0], xp.float32) * mixed[:, 0]).sum(-1) * mixed.shape[-1] ** -0.5
        scores = xp.where(is_seen[:, None], scores, -math.inf)
        terms = xp.exp(scores - xp.amax(scores, 0))
        attended = (terms[..., None] * stored[:, 1]).sum(0) / terms.sum(0)[:, None]
        x = x + dense(f"h.{layer}.attn.c_proj", attended.reshape(1, -1))
        hidden = cast(dense(f"h.{layer}.mlp.c_fc", normalised(f"h.{layer}.ln_2", x)), xp.float32)
        hidden = 0.5 * hidden * (1 + xp.tanh(0.7978845608 * (hidden + 0.044715 * hidden**3)))
        x = x + dense(f"h.{layer}.mlp.c_proj", hidden)
    return updated, cast(cast(normalised("ln_f", x), words.dtype) @ words.T, xp.float32)[0]
