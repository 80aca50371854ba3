"""Whole programs under `jit`, beside `jax.jit` and `torch.compile`. Most are those of `programs.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks import cora, programs
from benchmarks.cases_fft import turbulence_step
from benchmarks.cases_jit import jitted
from benchmarks.gpt2 import Network
from benchmarks.harness import Case, Form


def _case(
    name: str,
    inputs: Callable[[], Sequence[Any]],
    form: Form,
    *,
    in_place: bool = False,
    needs_grad: bool = False,
    tolerance: float = 1e-4,
) -> Case:
    forms = {"clarrays": jitted(form), "torch.graphs": [form], "cupy": [], "torch": []}
    forms["numpy"] = [] if needs_grad else [form]
    return Case(name, inputs, form, forms, target=0.6, in_place=in_place, tolerance=tolerance, checks_all=True)


def rnn_gradient(steps: int, batch: int, width: int) -> Case:
    name = f"gradient of a gated RNN, {steps} steps, batch {batch}, {width} wide"
    return _case(name, partial(programs.rnn_inputs, steps, batch, width), programs.rnn_gradient, needs_grad=True)


def transformer(blocks: int, batch: int, tokens: int, width: int, heads: int, gradient: bool = False) -> Case:
    return _case(
        f"{'gradient of ' if gradient else ''}{blocks} transformer blocks, {batch} × {tokens} tokens, {width} wide",
        partial(programs.transformer_inputs, blocks, batch, tokens, width),
        partial(programs.transformer_gradient if gradient else programs.transformer, heads=heads),
        needs_grad=gradient,
    )


def mlp_step(batch: int, widths: Sequence[int]) -> Case:
    return _case(
        f"MLP training step, batch {batch}, {'-'.join(map(str, widths))}",
        partial(programs.mlp_inputs, batch, widths),
        programs.mlp_step,
        in_place=True,
        needs_grad=True,
    )


def embedding_step(rows: int, width: int, batch: int) -> Case:
    name = f"embedding step, {batch:,} of {rows:,} rows, {width} wide"
    return _case(name, partial(programs.embedding_inputs, rows, width, batch), programs.embedding_step, in_place=True)


def conjugate_gradients(steps: int, rows: int, columns: int) -> Case:
    return _case(
        f"conjugate gradients, {steps} steps, {rows} × {columns} float64",
        partial(programs.conjugate_gradients_inputs, rows, columns),
        partial(programs.conjugate_gradients, steps=steps),
        tolerance=1e-9,
    )


def gravity(bodies: int) -> Case:
    return _case(f"gravity, {bodies:,} bodies", partial(programs.gravity_inputs, bodies), programs.gravity)


def nearest_centre(points: int, centres: int, width: int) -> Case:
    name = f"nearest of {centres} centres, {points:,} points, {width} wide"
    return _case(name, partial(programs.nearest_centre_inputs, points, centres, width), programs.nearest_centre)


def stencil(steps: int, rows: int, columns: int) -> Case:
    return _case(
        f"stencil in place, {steps} steps, {rows} × {columns}",
        partial(programs.stencil_inputs, rows, columns),
        partial(programs.stencil, steps=steps),
        in_place=True,
    )


def _against_jax(name: str, inputs: Callable[[], Sequence[Any]], form: Form, in_place: bool = False) -> Case:
    case = _case(name, inputs, form, in_place=in_place)
    return replace(case, forms={**case.forms, "torch.graphs": []}, target=0.9, rival="jax")


def decoder_token(layers: int, width: int, heads: int, tokens: int) -> Case:
    name = f"a token of a gated decoder, {layers} layers, {width} wide, {tokens} in the cache"
    return _against_jax(
        name, partial(programs.decoder_inputs, layers, width, heads, tokens), programs.decoder_token, True
    )


def molecular_forces(atoms: int) -> Case:
    name = f"forces between {atoms:,} atoms"
    return _against_jax(name, partial(programs.molecular_inputs, atoms), programs.molecular_forces)


def lattice_boltzmann(rows: int, columns: int) -> Case:
    name = f"lattice Boltzmann step, {rows} × {columns}"
    return _against_jax(name, partial(programs.lattice_inputs, rows, columns), programs.lattice_boltzmann)


def gpt2_token(dtype: Any) -> Case:
    network = Network()
    forms = {"clarrays": jitted(network.ours), "torch.graphs": [network.theirs], "torch": [], "cupy": []}
    tolerance = 1e-4 if dtype is np.float32 else 0.03
    inputs = partial(network.inputs, dtype)
    return Case(
        f"a token of DistilGPT2, {np.dtype(dtype)}",
        inputs,
        network.theirs,
        forms,
        1,
        in_place=True,
        tolerance=tolerance,
    )


def cases() -> list[Case]:
    """The slowest to compile come first, so that parallel jobs end together."""
    return [
        rnn_gradient(steps=30, batch=50, width=200),
        rnn_gradient(steps=12, batch=150, width=500),
        transformer(blocks=2, batch=8, tokens=250, width=512, heads=8, gradient=True),
        transformer(blocks=2, batch=3, tokens=70, width=360, heads=6, gradient=True),
        transformer(blocks=6, batch=1, tokens=16, width=512, heads=8),
        transformer(blocks=6, batch=1, tokens=45, width=360, heads=6),
        transformer(blocks=6, batch=8, tokens=500, width=512, heads=8),
        transformer(blocks=6, batch=10, tokens=150, width=360, heads=6),
        *map(gpt2_token, (np.float32, ca.bfloat16)),
        *cora.cases(),
        *map(turbulence_step, (256, 1024)),
        conjugate_gradients(steps=25, rows=1000, columns=1002),
        conjugate_gradients(steps=25, rows=301, columns=299),
        stencil(steps=20, rows=3000, columns=3000),
        stencil(steps=20, rows=701, columns=903),
        mlp_step(batch=200, widths=(784, 500, 300, 10)),
        mlp_step(batch=3000, widths=(600, 1100, 1100, 100)),
        embedding_step(rows=100_003, width=100, batch=20_000),
        embedding_step(rows=20_011, width=50, batch=1500),
        gravity(bodies=10_007),
        gravity(bodies=2500),
        nearest_centre(points=200_003, centres=50, width=20),
        nearest_centre(points=1_000_003, centres=50, width=3),
        decoder_token(layers=6, width=512, heads=8, tokens=256),
        molecular_forces(atoms=4000),
        lattice_boltzmann(rows=1500, columns=2000),
        lattice_boltzmann(rows=301, columns=903),
    ]
