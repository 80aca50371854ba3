"""`custom_jvp` under each transform, against known derivatives and central differences."""

import copy
import pickle
import warnings
from functools import partial

import numpy as np
import pytest
import scipy.optimize
from scipy.special import expit

import clarrays as ca

pytestmark = pytest.mark.slow

X = np.float32([-1.5, 0.25, 200])


def close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=tolerance, atol=tolerance)


def with_rule(rule, function=lambda x: x * 1, **options):
    f = ca.custom_jvp(function, **options)
    f.defjvp(rule)
    return f


def slope(f, x):
    return ca.grad(lambda x: f(x).sum())(x)


def forward_slope(f, x):
    return ca.jvp(f, (x,), (ca.ones_like(x),))[1]


both_modes = pytest.mark.parametrize("derivative", [slope, forward_slope])


@ca.custom_jvp
def log1pexp(x):
    return ca.log(1 + ca.exp(x))


@log1pexp.defjvp
def log1pexp_rule(primals, tangents):
    (x,), (t,) = primals, tangents
    return log1pexp(x), t / (1 + ca.exp(-x))


@ca.custom_jvp
def rounded(x):
    return ca.rint(x)


rounded.defjvps(lambda t, result, x: t)

AROUND = {
    "nothing": lambda f: f,
    "jit": ca.jit,
    "vmap": ca.vmap,
    "vmap of vmap": lambda f: lambda x: ca.vmap(ca.vmap(f))(x[None])[0],
    "checkpoint": ca.checkpoint,
    "scan": lambda f: lambda x: ca.scan(lambda carry, each: (carry, f(each)), None, x)[1],
    "vmap in a loop": lambda f: lambda x: ca.fori_loop(0, 1, lambda i, x: ca.vmap(f)(x), x),
    "cond in vmap": lambda f: ca.vmap(lambda x: ca.cond(x > 0, f, f, x)),
}


@both_modes
@pytest.mark.parametrize("name", AROUND)
def test_the_rule_is_used_inside_each_transform(name, derivative):
    x, f = ca.asarray(X), AROUND[name](log1pexp)
    close(derivative(f, x), expit(X))  # the automatic one is NaN at 200
    close(derivative(AROUND[name](rounded), x), 1)
    close(ca.jit(partial(derivative, f))(x), expit(X))


@both_modes
def test_a_batch_of_derivatives(derivative):
    close(ca.vmap(partial(derivative, log1pexp))(ca.asarray(X)), expit(X))
    close(log1pexp(ca.asarray(X[:2])), np.logaddexp(0, X[:2]))


@both_modes
@pytest.mark.parametrize("outer", [slope, forward_slope])
def test_higher_orders_use_the_rule_again(outer, derivative):
    x = ca.asarray(X)
    close(outer(partial(derivative, log1pexp), x), expit(X) * expit(-X))
    doubling = with_rule(lambda p, t: (doubling(*p), 2 * doubling(*p) * t[0]), ca.tanh)  # not the true derivative
    close(outer(partial(derivative, doubling), x), 4 * np.tanh(X))
    close(outer(partial(derivative, ca.vmap(doubling)), x), 4 * np.tanh(X))


def test_a_safe_norm():
    @ca.custom_jvp
    def norm(x):
        return ca.sqrt((x * x).sum())

    norm.defjvps(lambda t, length, x: (x * t).sum() / ca.where(length > 0, length, 1))
    x, length = np.float32([3, 0, 4]), 5
    assert ca.grad(norm)(ca.zeros(3, "float32")).tolist() == [0, 0, 0]
    close(ca.grad(norm)(x), x / length)
    close(ca.hessian(norm)(x), np.eye(3) / length - np.outer(x, x) / length**3)


@partial(ca.custom_jvp, nondiff_argnums=(0,))
def fixed_point(step, a):
    def is_moving(pair):
        return abs(pair[0] - pair[1]) > 1e-6

    return ca.while_loop(is_moving, lambda pair: (step(a, pair[0]), pair[0]), (a * 0, a * 0 + 1))[0]


@fixed_point.defjvp
def fixed_point_rule(step, primals, tangents):
    x = fixed_point(step, *primals)
    return x, ca.jvp(lambda a: step(a, x), primals, tangents)[1] / (1 - ca.grad(step, 1)(*primals, x))


@both_modes
def test_an_implicit_fixed_point(derivative):
    def root(a):
        return scipy.optimize.brentq(lambda x: a * np.cos(x) - x, 0, 2, xtol=1e-14)

    a, h, f = np.float32([0.3, 0.5, 0.7]), 1e-4, partial(fixed_point, lambda a, x: a * ca.cos(x))
    below, at, above = (np.array([root(float(x) + shift) for x in a]) for shift in (-h, 0, h))
    close(ca.jit(partial(derivative, ca.vmap(f)))(a), (above - below) / (2 * h), 1e-4)
    close(ca.grad(partial(derivative, f))(a[1]), ((above - 2 * at + below) / h**2)[1], 1e-4)


@both_modes
@pytest.mark.parametrize("around", [lambda f: f, ca.checkpoint])
def test_trees_keywords_and_constants(derivative, around):
    @ca.custom_jvp
    def f(pair, scale=2.0, *, shift=0):
        return {"product": pair[0] * pair[1] * scale + shift, "signs": pair[0] > 0, "constant": ca.asarray(pair[1])}

    @f.defjvp
    def rule(primals, tangents, **options):
        ((x, y), scale), ((dx, dy), dscale) = primals, tangents
        product = 10 * (dx * y + x * dy) * scale + x * y * dscale
        return dict(reversed(f(*primals, **options).items())), {"signs": None, "product": product, "constant": None}

    x = ca.asarray(X)
    close(derivative(around(lambda x: f([x, x])["product"]), x), 40 * X)
    close(derivative(around(lambda x: f(pair=(x, X), scale=3.0, shift=1)["product"]), x), 30 * X)
    close(derivative(around(lambda s: f((x, x), scale=s)["product"]), x), X * X)
    close(derivative(around(lambda x: f((x, x))["constant"]), x), 0)
    with pytest.raises(TypeError, match="by position"):
        derivative(lambda x: f((x, x), shift=x)["product"], x)


def test_an_argument_that_is_not_mapped():
    times = ca.custom_jvp(lambda x, w: x * w)
    times.defjvps(None, lambda t, result, x, w: 2 * x * t)
    dx, dw = ca.grad(lambda x, w: ca.vmap(times, (0, None))(x, w).sum(), (0, 1))(X, X[0])
    close(dx, 0)
    close(dw, 2 * X.sum())


def test_a_rule_may_apply_its_function_to_tangents():
    matrix = np.float32([[2, 1, 0], [0, 3, 1], [1, 0, 4]])
    solve = with_rule(lambda p, t: (solve(*p), solve(p[0], t[1] - t[0] @ solve(*p))), ca.linalg.solve)
    dA, db = ca.grad(lambda A, b: solve(A, b).sum(), (0, 1))(matrix, X)
    expected = np.linalg.solve(matrix.T, np.ones(3))
    close(db, expected)
    close(dA, -np.outer(expected, np.linalg.solve(matrix, X)))


@both_modes
def test_writes_reach_neither_arguments_nor_tangents(derivative):
    def rule(primals, tangents):
        (t,) = tangents
        t *= 3
        return primals[0], t

    def function(x):
        y = with_rule(rule)(x)
        y *= 2
        return y + x

    close(derivative(function, ca.asarray(X)), 7)


def test_a_rule_runs_once_and_so_draws_once():
    rng = ca.random.default_rng(0)

    def rule(primals, tangents):
        noise = rng.random(3, "float32")
        return primals[0] * noise, tangents[0] * noise

    result, pullback = ca.vjp(with_rule(rule), ca.ones(3, "float32"))
    assert pullback(ca.ones(3, "float32"))[0].tolist() == result.tolist()


def test_complex_numbers():
    square, z = with_rule(lambda p, t: (p[0] ** 2, 2 * p[0] * t[0]), lambda z: z * z), np.complex64(1 + 2j)
    close(ca.grad(lambda z: square(z).imag)(z), 4 + 2j)  # of 2 re im


@both_modes
@pytest.mark.parametrize("name", AROUND)
@pytest.mark.parametrize("is_passed", [False, True])
def test_a_captured_gradient_is_right_or_refused(name, derivative, is_passed):
    x = ca.asarray(X)

    def function(w):
        f = with_rule(lambda p, t: (f(*p), t[0] * w), lambda x: x * w)
        return AROUND[name](f)(x * w if is_passed else x).sum()

    if is_passed or name == "vmap in a loop":  # there the carry is differentiated too
        with pytest.raises(TypeError, match=r"not its argument|pass it as an argument"):
            derivative(function, x[0])
    else:
        close(derivative(function, x[0]), X.sum())


@both_modes
@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda p, t: t[0], TypeError, "must return a pair"),
        (lambda p, t: (p[0], t[0][:2]), ValueError, r"tangent .* has shape \(2,\), but must have shape \(3,\)"),
        (lambda p, t: (p[0], t), ValueError, "must be a single array"),
        (lambda p, t: ((p[0], p[0]), t[0]), ValueError, "list or tuple of 2"),
        (lambda p, t: (p[0], t[0] * 1j), TypeError, "is complex"),
        (lambda p, t: (X, t[0]), TypeError, "asarray"),
    ],
)
def test_a_wrong_return_is_named(derivative, rule, error, message):
    with pytest.raises(error, match=message):
        derivative(with_rule(rule), ca.asarray(X))


def test_misuse():
    x = ca.asarray(X)
    with pytest.raises(TypeError, match="defjvp"):
        slope(ca.custom_jvp(ca.sin), x)
    with pytest.raises(TypeError, match="in that order"):
        slope(with_rule(lambda p, t: (t[0], p[0])), x)
    with pytest.raises(ValueError, match="function's own"):
        slope(ca.checkpoint(with_rule(lambda p, t: (p[0][:2], t[0][:2]))), x)
    with pytest.raises(TypeError, match="nondiff_argnums is"):
        slope(with_rule(print, nondiff_argnums=1), x)
    f = ca.custom_jvp(lambda x: x)
    f.defjvps(None, None)
    with pytest.raises(TypeError, match="1 arguments, but was given 2"):
        slope(f, x)


NOT_LINEAR = [lambda t: t * t, lambda t: t.clip(-1, 1), lambda t: ca.where(t > 0, t, 0), ca.exp]
NOT_LINEAR += [lambda t: ca.where(t == 0, 0, t), ca.round, ca.floor, ca.sort]
NOT_LINEAR += [ca.jit(ca.exp), ca.checkpoint(ca.exp), lambda t: ca.fori_loop(0, 2, lambda _, t: t * t, t)]


@pytest.mark.parametrize("of", NOT_LINEAR)
def test_reverse_mode_refuses_a_rule_that_is_not_linear(of):
    f, x = with_rule(lambda p, t: (p[0], of(t[0]))), ca.asarray(X)
    with pytest.raises(TypeError, match="linear in the tangents"):
        slope(f, x)
    close(forward_slope(f, x), of(ca.ones_like(x)).get())


def test_a_rule_may_loop_its_own_function_over_the_tangents():
    f = with_rule(lambda p, t: (f(p[0]), ca.fori_loop(0, 2, lambda _, t: f(t), t[0])), lambda x: 2 * x)
    close(slope(f, ca.asarray(X)), [4, 4, 4])


class Layer:
    def __init__(self):
        self.factor = 2.0
        self.scaled = with_rule(self.rule, self.function, nondiff_argnums=0)
        self.summed = ca.custom_jvp(ca.negative)
        self.summed.defjvps(self.part)

    def function(self, name, x):
        return x

    def rule(self, name, primals, tangents):
        return primals[0], tangents[0] * self.factor

    def part(self, tangent, result, x):
        return tangent * self.factor

    @ca.custom_jvp
    def method(self, x):
        return x

    method.defjvps(None, lambda t, result, self, x: t * self.factor)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_has_its_own_rules(duplicate):
    assert duplicate(log1pexp) is log1pexp
    layer = Layer()
    twin = duplicate(layer)
    twin.factor = 3.0
    for each in layer, twin:
        for f in partial(each.scaled, "name"), each.summed, each.method:
            close(slope(f, ca.asarray(X)), each.factor)


def test_jit_replays_a_rule_and_sees_it_change():
    layer, x = Layer(), ca.asarray(X)
    derivative = ca.jit(lambda x: slope(lambda x: layer.summed(layer.method(x)), x))
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # it would warn if it traced every call
        for _ in range(20):
            close(derivative(x), 4)
    layer.factor = 3.0
    close(derivative(x), 9)
    layer.summed.defjvp(lambda p, t: (p[0], -t[0]))
    close(derivative(x), -3)
