"""A user's program, for mypy. It must report each line that is ignored here, and no other. It is never run."""

from dataclasses import dataclass
from functools import partial
from typing import Any, assert_type

import numpy as np

import clarrays as ca

x, host = ca.ones(3), np.ones(3)

# Methods

assert_type(x.sum(axis=0, keepdims=True), ca.CLArray)
assert_type(x.var(0, ddof=1).clip(min=0, max=1).round(2).conj(), ca.CLArray)
assert_type(x.tobytes(), bytes)
x.sort(kind="stable")
x.sum(axes=0)  # type: ignore[call-arg]
x.argmax("rows")  # type: ignore[arg-type]
x.swapaxes(0)  # type: ignore[call-arg]
x.sort(reverse=True)  # type: ignore[call-arg]

# Modules

assert_type(ca.linalg.solve(x, x), ca.CLArray)
assert_type(ca.fft.rfft(x), ca.CLArray)
ca.random.normal(size=3)
ca.random.default_rng(0).normal(size=3)
ca.ndimage.gaussian_filter(x, sigma=1.0)
ca.sparse.linalg.cg(ca.sparse.csr_array(host), x)
ca.spatial.distance.cdist(x, x)
ca.special.erf(x)
ca.ndimage.label(x)
ca.signal.lfilter(x, x, x)
ca.linalg.solved(x, x)  # type: ignore[attr-defined]
ca.random.normal(shape=3)  # type: ignore[call-arg]
ca.ndimage.gaussian_filter(x, sigmas=1.0)  # type: ignore[call-arg]

# Transforms


def loss(w: ca.CLArray, data: ca.CLArray, scale: float = 1.0) -> ca.CLArray:
    return (w * data).sum() * scale


@ca.jit
def step(w: ca.CLArray, *, rate: float) -> tuple[ca.CLArray, int]:
    return w - rate * ca.grad(loss)(w, w), 1


@partial(ca.grad, argnums=1)
def slope(w: ca.CLArray, data: ca.CLArray) -> ca.CLArray:
    return loss(w, data)


assert_type(step(x, rate=0.1), tuple[ca.CLArray, int])
assert_type(step(host, rate=0.1), tuple[ca.CLArray, int])
assert_type(ca.jit(loss)(host, host, 2), ca.CLArray)
assert_type(ca.checkpoint(loss)(x, x), ca.CLArray)
assert_type(ca.value_and_grad(loss)(1.0, host, scale=2.0), tuple[Any, Any])
assert_type(step.__name__, str)
ca.jit(ca.vmap(ca.grad(loss), (None, 0, 0)))(x, x, x)
ca.jit(ca.vmap(loss))(x, x, scale=x)
ca.vmap(loss)(x, x, scale=x)
ca.grad(loss, 2)(x, x, x)
ca.grad(ca.grad(lambda y: y**3))(1.0)
ca.jit(ca.sin)(x)
ca.scan(ca.jit(lambda carry, row: (carry, row)), x, x)
slope(x, 1.0)
step(x, rat=0.1)  # type: ignore[call-overload]
step(x)  # type: ignore[call-overload]
slope(x, date=x)  # type: ignore[call-overload]
ca.grad(loss)(x, x, scales=2.0)  # type: ignore[call-overload]
ca.jit(ca.value_and_grad(loss))(x, x, scales=2.0)  # type: ignore[call-overload]
ca.hessian(loss)(x, x, scales=2.0)  # type: ignore[call-overload]
ca.vmap(loss)(x, x, scales=2.0)  # type: ignore[arg-type]
ca.checkpoint(loss)(x, x, scales=2.0)  # type: ignore[call-arg]


@partial(ca.custom_jvp, nondiff_argnums=(0,))
def power(n: int, y: ca.CLArray) -> ca.CLArray:
    return y**n


@power.defjvp
def power_rule(n: int, primals: Any, tangents: Any) -> Any:
    return power(n, *primals), n * power(n - 1, *primals) * tangents[0]


ca.custom_vjp(loss).defvjp(print, print)
assert_type(ca.custom_vjp(loss)(x, x), ca.CLArray)
assert_type(power(2, x), ca.CLArray)
power(2, z=x)  # type: ignore[call-overload]


@dataclass
class Model:
    w: ca.CLArray

    def __post_init__(self) -> None:
        self.loss = ca.jit(loss)

    @ca.jit
    def predict(self, data: ca.CLArray, scale: float = 1.0) -> ca.CLArray:
        return self.loss(self.w, data, scale=scale)

    @partial(ca.vmap, in_axes=(None, 0))
    def each(self, scale: float) -> ca.CLArray:
        return self.w * scale

    @staticmethod
    @ca.jit
    def double(data: ca.CLArray, scale: float = 2.0) -> ca.CLArray:
        return data * scale

    @staticmethod
    @ca.jit
    def same(data: Any) -> Any:
        return data

    @classmethod
    @ca.jit
    def zeros(cls, like: ca.CLArray) -> ca.CLArray:
        return like * 0


model = Model(x)
assert_type(model.predict(x, scale=2.0), ca.CLArray)
assert_type(Model.predict(model, host), ca.CLArray)
model.each(x)
Model.double(x)
model.double(x, scale=3.0)
model.same(x)
Model.zeros(x)
model.zeros(x)
model.predict(x, scales=2.0)  # type: ignore[call-overload]
