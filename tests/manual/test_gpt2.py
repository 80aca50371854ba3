"""The GPT-2 example against the same network in NumPy, on random weights and on the published ones."""

import json
import sys

import numpy as np
import pytest
from helpers import Tally

import clarrays as ca
from benchmarks.gpt2 import Network, peers_token
from examples import gpt2

pytestmark = pytest.mark.usefixtures("replays_only")

TINY = Network(layers=2, heads=3, width=48, words=101, positions=24)


def numpys_logits(weights, heads, layers, tokens):
    """After each of the tokens."""
    positions, width = weights["wpe.weight"].shape
    cache = [np.zeros((positions, 2, heads, width // heads), "float32") for _ in range(layers)]
    return np.array([peers_token(np, heads, cache, weights, [x], np.array([at]))[1] for at, x in enumerate(tokens)])


@pytest.fixture
def tiny_weights():
    return dict(zip(TINY.shapes, TINY.inputs("float32")[1], strict=True))


def on_device(weights, dtype="float32"):
    return gpt2.Model({name: ca.asarray(x).astype(dtype) for name, x in weights.items()}, TINY.layers, TINY.heads)


@pytest.mark.slow
def test_it_traces_twice_and_reads_only_the_token(tiny_weights, monkeypatch):
    traces, logits, prompt = Tally(), gpt2.Model.logits, [5, 77, 3, 100, 0, 41]
    monkeypatch.setattr(gpt2.Model, "logits", lambda *arguments: print(file=traces) or logits(*arguments))
    stream = gpt2.generate(on_device(tiny_weights), prompt, 99)
    tokens = [next(stream), next(stream)]
    with ca.profile() as profile:
        tokens += stream
    assert len(prompt) + len(tokens) == TINY.positions
    assert tokens == numpys_logits(tiny_weights, TINY.heads, TINY.layers, prompt + tokens)[5:-1].argmax(1).tolist()
    assert traces.pairs == 2
    assert [(x.direction, x.nbytes) for x in profile.transfers] == [("to_host", 8)] * (len(tokens) - 2)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_weights(tiny_weights, dtype):
    model, prompt = on_device(tiny_weights, dtype), [5, 77, 3, 100, 0, 41]
    found = ca.jit(model.logits)(model.empty_cache(), ca.asarray(prompt), ca.asarray(0)).get()
    expected = numpys_logits(tiny_weights, TINY.heads, TINY.layers, prompt)[-1]
    assert np.linalg.norm(found - expected) < 4 * float(ca.finfo(dtype).eps) * np.linalg.norm(expected)


@pytest.mark.slow
def test_a_tiny_temperature_takes_the_likeliest(tiny_weights):
    model = on_device(tiny_weights)
    assert list(gpt2.generate(model, [5, 77], 4, 1e-40)) == list(gpt2.generate(model, [5, 77], 4))


@pytest.mark.parametrize("length", [0, TINY.positions])
def test_a_prompt_must_leave_room(tiny_weights, length):
    with pytest.raises(ValueError, match="1 to 23 tokens"):
        next(gpt2.generate(on_device(tiny_weights), [1] * length, 5))


@pytest.mark.slow
def test_the_published_weights_give_numpys_tokens(monkeypatch, capsys):
    tokenizers, safetensors = pytest.importorskip("tokenizers", "1"), pytest.importorskip("safetensors.numpy")
    try:
        folder = gpt2.find("distilbert/distilgpt2")
    except Exception as error:  # whichever the hub's client raises
        pytest.skip(f"the weights cannot be had: {error}")
    text, config = "The capital of France is a city that", json.loads((folder / "config.json").read_bytes())
    monkeypatch.setattr(sys, "argv", ["gpt2", text, f"--model={folder}", "--tokens=8", "--temperature=0"])
    gpt2.main()
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    weights = {
        x.removeprefix("transformer."): y for x, y in safetensors.load_file(folder / "model.safetensors").items()
    }
    tokens = list(tokenizer.encode(text).ids)
    for _ in range(8):
        tokens.append(int(numpys_logits(weights, config["n_head"], config["n_layer"], tokens)[-1].argmax()))
    assert capsys.readouterr().out == tokenizer.decode(tokens) + "\n"
