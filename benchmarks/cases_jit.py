"""Whole programs under `jit`, beside the peers' own compilers. Cora is read from the folder in CLARRAYS_TEST_DATA."""

from __future__ import annotations

import os
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.cases_special import positive_randoms
from benchmarks.harness import Case, Form, randoms

MATRIX, ROWS, CATEGORIES = (6000, 6004), (36_000, 1000), (360_000, 100)


def jitted(form: Form) -> list[Form]:
    function = ca.jit(partial(form, ca))
    return [lambda xp, *arrays: function(*arrays)]


def _chain(xp: Any, a: Any, b: Any) -> Any:
    inner = 0.7978846 * (a + 0.044715 * a * a * a)
    return 0.5 * a * (1 + xp.tanh(inner)) * b + a - b


def _torch_softmax(torch: Any, x: Any) -> Any:
    return x.softmax(1)


def _softmax(xp: Any, x: Any) -> Any:
    terms = xp.exp(x - xp.amax(x, axis=1, keepdims=True))
    return terms / terms.sum(axis=1, keepdims=True)


def _dirichlet(xp: Any, gammaln: Any, alpha: Any, x: Any) -> Any:
    return gammaln(alpha.sum(1)).sum() - gammaln(alpha).sum() + ((alpha - 1) * xp.log(x)).sum()


def _our_dirichlet(xp: Any, alpha: Any, x: Any) -> Any:
    return ca.value_and_grad(partial(_dirichlet, ca, ca.special.gammaln))(alpha, x)


def _jax_dirichlet(xp: Any, alpha: Any, x: Any) -> Any:
    import jax

    return jax.value_and_grad(partial(_dirichlet, xp, jax.scipy.special.gammaln))(alpha, x)


def _torch_dirichlet(torch: Any, alpha: Any, x: Any) -> Any:
    return torch.func.grad_and_value(partial(_dirichlet, torch, torch.lgamma))(alpha, x)[::-1]


def _dirichlet_by_hand(module: str) -> Form:
    def form(xp: Any, alpha: Any, x: Any) -> Any:
        special = import_module(module)
        gradient = special.digamma(alpha.sum(1))[:, None] - special.digamma(alpha) + xp.log(x)
        return _dirichlet(xp, special.gammaln, alpha, x), gradient

    return form


def _heat(xp: Any, u: Any) -> Any:
    u = u * 1
    for _ in range(1000):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def _recurrence(xp: Any, x: Any) -> Any:
    y = xp.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = 0.9 * y[i - 1] + x[i]
    return y


@cache
def _cora() -> list[Any]:
    """The graph, the features, the labels and the two layers' weights."""
    from examples import gcn

    parts: Any = gcn.load(Path(os.environ["CLARRAYS_TEST_DATA"]))
    graph, features, labels = (part.get() for part in parts)
    weights = randoms((features.shape[1], gcn.HIDDEN), (gcn.HIDDEN, labels.max() + 1))
    return [graph, features, labels, *(weight - np.float32(0.25) for weight in weights)]


# Each form keeps its optimiser's state between calls, and returns the loss before the step.
_states: dict[str, Any] = {}


def _our_step(xp: Any, graph: Any, features: Any, labels: Any, *weights: Any) -> Any:
    from examples import gcn

    if "ours" not in _states:
        _states["ours"] = [gcn.Parameter.of(weight) for weight in weights], ca.random.default_rng(0)
    parameters, rng = _states["ours"]
    return gcn.step(parameters, graph, features, labels, rng, 1.0)


def _torch_step(torch: Any, graph: Any, features: Any, labels: Any, *weights: Any) -> Any:
    from examples import gcn

    if "torch" not in _states:
        _states["torch"] = torch.optim.Adam([x.requires_grad_() for x in weights], gcn.LEARNING_RATE, fused=True)
    optimiser, functional = _states["torch"], torch.nn.functional
    optimiser.zero_grad()
    parts = features.crow_indices(), features.col_indices(), functional.dropout(features.values(), gcn.DROPOUT)
    hidden = torch.relu(graph @ (torch.sparse_csr_tensor(*parts, features.shape) @ weights[0]))
    logits = (graph @ (functional.dropout(hidden, gcn.DROPOUT) @ weights[1]))[gcn.TRAINING]
    loss = functional.cross_entropy(logits, labels[gcn.TRAINING]) + gcn.WEIGHT_DECAY / 2 * (weights[0] ** 2).sum()
    loss.backward()
    optimiser.step()
    return loss.detach()


def cases() -> list[Case]:
    found = [
        Case(
            "12 elementwise operations",
            partial(randoms, MATRIX, MATRIX),
            _chain,
            {"clarrays": jitted(_chain), "torch.compile": [_chain]},
            target=0.9,
        ),
        Case(
            "softmax, rows of 1000",
            partial(randoms, ROWS),
            _softmax,
            {"clarrays": jitted(_softmax), "torch": [_torch_softmax], "torch.compile": [_softmax]},
            target=0.9,
        ),
        Case(
            "Dirichlet value and gradient",
            lambda: [positive_randoms(CATEGORIES), positive_randoms(CATEGORIES[::-1]).reshape(CATEGORIES) / 1000],
            _dirichlet_by_hand("scipy.special"),
            {
                "clarrays": jitted(_our_dirichlet),
                "cupy": [_dirichlet_by_hand("cupyx.scipy.special")],
                "jax": [_jax_dirichlet],
                "torch": [_torch_dirichlet],
                "torch.compile": [_torch_dirichlet],
            },
            target=1.3,
            rival="jax",
        ),
        Case(
            "softmax, 30 × 50",
            partial(randoms, (30, 50)),
            _softmax,
            {"clarrays": jitted(_softmax), "torch": [_torch_softmax]},
        ),
    ]
    for name, loop in ("1000 heat steps in a `for`", _heat), ("a recurrence of 1000 in a `for`", _recurrence):
        found.append(Case(name, partial(randoms, (1000,)), loop, {"clarrays": jitted(loop), "jax": []}))
    if "CLARRAYS_TEST_DATA" in os.environ:
        forms: dict[str, list[Form]] = {"torch": [_torch_step], "cupy": [], "jax": [], "numpy": []}
        # The losses differ by their dropout.
        found.append(Case("a training step on Cora", _cora, _our_step, forms, 2, "torch", tolerance=0.01))
    return found
