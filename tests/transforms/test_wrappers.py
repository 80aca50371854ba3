"""What the transforms return is copied, pickled and bound as a method is."""

import copy
import inspect
import pickle
import pydoc

import numpy as np
import pytest

import clarrays as ca
from clarrays.sparse.linalg import LinearOperator

X = np.float32([1, 2])
DUPLICATES = {"deepcopy": copy.deepcopy, "pickle": lambda x: pickle.loads(pickle.dumps(x))}


class Model:
    def __init__(self):
        self.w = ca.asarray(np.float32([3, 4]))

    def loss(self, x):
        return (self.w * x * x).sum()

    def times(self, x):
        return self.w * x

    def forward(self, x):
        return self.loss(x), None

    def backward(self, _, g):
        return (g * self.w,)

    slope = ca.grad(loss, 1)

    @ca.checkpoint
    def square(self, x):
        return x * x


def with_own_rule(model):
    function = ca.custom_vjp(model.loss)
    function.defvjp(model.forward, model.backward)
    return ca.grad(function)


def operator_of(model):
    A = LinearOperator((2, 2), model.times, model.times, dtype=np.float32)
    return 2 * A.T + A.H @ A**2


@ca.grad
def decorated(x):
    """Twice x."""
    return (x * x).sum()


CASES = {
    "grad": (lambda m: ca.grad(m.loss), lambda w: 2 * w * X),
    "value_and_grad": (lambda m: ca.value_and_grad(m.loss, (0,)), lambda w: 2 * w * X),
    "jacrev": (lambda m: ca.jacrev(m.times), np.diag),
    "jacfwd": (lambda m: ca.jacfwd(m.times), np.diag),
    "hessian": (lambda m: ca.hessian(m.loss), lambda w: np.diag(2 * w)),
    "vmap": (lambda m: ca.vmap(m.times, out_axes=1), lambda w: np.outer(w, X)),
    "checkpoint": (lambda m: ca.checkpoint(m.times), lambda w: w * X),
    "jit of grad": (lambda m: ca.jit(ca.grad(m.loss)), lambda w: 2 * w * X),
    "custom_vjp": (with_own_rule, lambda w: w),
    "a method": (lambda m: m.slope, lambda w: 2 * w * X),
    "LinearOperator": (operator_of, lambda w: (2 * w + w**3) * X),
}


@pytest.mark.parametrize("how", DUPLICATES)
@pytest.mark.parametrize("name", CASES)
def test_a_duplicate_uses_its_own_weights(name, how):
    make, expected = CASES[name]
    model = Model()
    model.function = make(model)
    twin = DUPLICATES[how](model)
    twin.w += 2
    for each, w in (model, [3, 4]), (twin, [5, 6]):
        found = each.function(ca.asarray(X))
        np.testing.assert_array_equal(found[1][0] if name == "value_and_grad" else found, expected(np.float32(w)))


@pytest.mark.parametrize("how", DUPLICATES)
def test_a_decorated_function_is_found_by_its_name(how):
    assert DUPLICATES[how](decorated) is decorated
    assert DUPLICATES[how](Model.square) is Model.square


@pytest.mark.parametrize(
    "name",
    ["jit", "grad", "value_and_grad", "vmap", "checkpoint", "jacrev", "jacfwd", "hessian", "custom_vjp", "custom_jvp"],
)
def test_help_shows_the_function(name):
    def scaled(x, factor: float = 2.0, *, shift=0):
        """Scale x."""

    wrapped = getattr(ca, name)(scaled)
    assert (wrapped.__name__, inspect.signature(wrapped)) == ("scaled", inspect.signature(scaled))
    text = pydoc.plain(pydoc.render_doc(wrapped))
    assert "scaled(x, factor: float = 2.0, *, shift=0)" in text and "Scale x." in text
    owner = type("Owner", (), {"scaled": wrapped})
    assert list(inspect.signature(owner().scaled).parameters) == ["factor", "shift"]


def test_a_wrapper_looks_like_its_function():
    assert (decorated.__name__, decorated.__doc__, str(inspect.signature(decorated))) == (
        "decorated",
        "Twice x.",
        "(x)",
    )
    np.testing.assert_array_equal(Model().square(ca.asarray(X)), X * X)
