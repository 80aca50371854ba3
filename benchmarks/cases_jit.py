"""Short functions under `jit`, beside the peers' own compilers."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import Any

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


def cases() -> list[Case]:
    return [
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
            {"clarrays": jitted(_softmax), "torch": [_torch_softmax], "torch.graphs": [_softmax]},
        ),
    ]
