"""Streams text from GPT-2's published weights, with a cache of keys and values.

It needs `pip install ".[gpt2]"`. The default model is Hugging Face's DistilGPT2, a download of 350 MB.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import clarrays as ca
from clarrays import CLArray

FILES = ["config.json", "model.safetensors", "tokenizer.json"]


@dataclass(frozen=True, eq=False)
class Model:
    weights: Mapping[str, CLArray]  # by their published names
    layers: int
    heads: int
    epsilon: float = 1e-5

    def normalised(self, name: str, x: CLArray) -> CLArray:
        centred = x - x.mean(-1, keepdims=True)
        scaled = centred / ca.sqrt((centred * centred).mean(-1, keepdims=True) + self.epsilon)
        return scaled * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def dense(self, name: str, x: CLArray) -> CLArray:
        matrix = self.weights[f"{name}.weight"]
        return x.astype(matrix.dtype, copy=False) @ matrix + self.weights[f"{name}.bias"]

    def empty_cache(self) -> list[CLArray]:
        """For each layer, an array of (position, key or value, head, width)."""
        positions = self.weights["wpe.weight"]
        shape = len(positions), 2, self.heads, positions.shape[1] // self.heads
        return [ca.zeros(shape, positions.dtype) for _ in range(self.layers)]

    def logits(self, cache: list[CLArray], tokens: CLArray, start: CLArray) -> CLArray:
        """For the token after `tokens`, which stand at the positions from `start` on and are added to the cache."""
        words, count = self.weights["wte.weight"], len(tokens)
        # A clipped index needs no check, whose answer the host would have to read.
        tokens, start = tokens.clip(0, len(words) - 1), start.clip(0, len(cache[0]) - count)
        x = words[tokens].astype(ca.float32)  # its sums would overflow float16
        x = x + self.weights["wpe.weight"][start : start + count]
        is_seen = ca.arange(len(cache[0])) <= start + ca.arange(count)[:, None]
        for layer, stored in enumerate(cache):
            block = f"h.{layer}"
            mixed = self.dense(f"{block}.attn.c_attn", self.normalised(f"{block}.ln_1", x))
            mixed = mixed.reshape(count, 3, self.heads, -1)
            stored[start : start + count] = mixed[:, 1:]
            keys, values = stored.transpose(1, 2, 0, 3)
            attended = ca.nn.attention(mixed[:, 0].swapaxes(0, 1), keys, values, is_seen)
            x = x + self.dense(f"{block}.attn.c_proj", attended.swapaxes(0, 1).reshape(count, -1))
            hidden = self.dense(f"{block}.mlp.c_fc", self.normalised(f"{block}.ln_2", x))
            x = x + self.dense(f"{block}.mlp.c_proj", gelu(hidden.astype(ca.float32)))
        return words @ self.normalised("ln_f", x[-1])


def gelu(x: CLArray) -> CLArray:
    return 0.5 * x * (1 + ca.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def find(name: str) -> Path:
    """The folder with a model's files: `name` itself, or else that model of Hugging Face's."""
    from huggingface_hub import snapshot_download

    return Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))


def load(folder: Path, dtype: Any) -> Model:
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") != "gpt2":
        raise ValueError(f"the model's type is {config.get('model_type')}, not gpt2")
    weights = {
        name.removeprefix("transformer."): ca.asarray(array).astype(dtype, copy=False)
        for name, array in load_file(folder / "model.safetensors").items()
        if array.ndim in (1, 2)  # the others are causal masks
    }
    return Model(weights, config["n_layer"], config["n_head"], config["layer_norm_epsilon"])


def generate(model: Model, prompt: list[int], count: int, temperature: float = 0, seed: int = 0) -> Iterator[int]:
    """Up to `count` further tokens, while the cache has room. A temperature of zero always takes the likeliest."""
    cache, position, rng = model.empty_cache(), ca.zeros((), ca.int32), ca.random.default_rng(seed)
    if not 0 < len(prompt) < len(cache[0]):
        raise ValueError(f"the prompt must have 1 to {len(cache[0]) - 1} tokens, not {len(prompt)}")

    @ca.jit  # traced once for the prompt, and once for a single token
    def next_token(tokens: CLArray) -> CLArray:
        logits = model.logits(cache, tokens, position)
        position[...] += len(tokens)
        if temperature:  # with Gumbel's noise, the largest is a draw from the softmax
            logits = logits - temperature * ca.log(-ca.log(rng.random(len(logits), ca.float32)))
        return logits.argmax(keepdims=True)

    tokens = ca.asarray(np.array(prompt, np.int64))
    for _ in range(min(count, len(cache[0]) - len(prompt))):
        tokens = next_token(tokens)
        yield tokens.item()


def main() -> None:
    from safetensors import SafetensorError
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The most important thing about a GPU is")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help=f"a model's name, or a folder with {', '.join(FILES)}"
    )
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    parser.add_argument("--tokens", type=int, default=60, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not 0 <= arguments.temperature < 1e30 or arguments.seed < 0:
        parser.error("--temperature and --seed must be finite, and 0 or more")
    if any("\ud800" <= character <= "\udfff" for character in arguments.prompt):  # how Python keeps stray bytes
        parser.error("the prompt is not valid UTF-8")
    try:
        folder = find(arguments.model)
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            sys.exit(f"{folder} lacks {', '.join(missing)}")
        tokenizer, model = Tokenizer.from_file(str(folder / "tokenizer.json")).compile(), load(folder, arguments.dtype)
        prompt, end = tokenizer.encode(arguments.prompt).ids, tokenizer.token_to_id("<|endoftext|>")
        print(f"device: {ca.default_device().name} (the first two tokens also compile the kernels)", file=sys.stderr)
        print(arguments.prompt, end="", flush=True)
        text, times = tokenizer.decode_stream(prompt), []
        for token in generate(model, prompt, arguments.tokens, arguments.temperature, arguments.seed):
            if token == end:
                break
            times.append(time.perf_counter())
            print(text.step(token) or "", end="", flush=True)
        print()
    except KeyError as error:
        sys.exit(f"\n{arguments.model} lacks {error}")
    except (OSError, ValueError, SafetensorError) as error:
        sys.exit(f"\n{arguments.model}: {error}")
    if len(times) > 2:
        print(f"{(len(times) - 2) / (times[-1] - times[1]):.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
