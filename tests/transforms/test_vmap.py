"""`vmap` against a Python loop over NumPy's functions."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_same, sample

import clarrays as ca

COUNT, SHAPE = 5, (7, 9)
MASK = np.random.default_rng(0).random(SHAPE) < 0.5
MATRIX = scipy.sparse.random_array((11, 7), density=0.4, rng=0, format="csr", dtype=np.float32)


def written(write):
    def function(xp, x, i):
        y = x.copy()
        write(xp, y, x, i)
        return y

    return function


def with_values(xp, x):
    values = x.reshape(-1)[: MATRIX.nnz]
    kind = scipy.sparse.csr_array if xp is np else ca.sparse.csr_array
    return kind((values, MATRIX.indices, MATRIX.indptr), shape=MATRIX.shape)


OPERATIONS = {
    "maps": lambda xp, x, i: xp.where(x > i[0], xp.exp(x), x[0]) + xp.arange(9, dtype="float32"),
    "two results": lambda xp, x, i: xp.stack(xp.divmod(x, 0.75)),
    "ramp": lambda xp, x, i: xp.linspace(x[0, 0], x[0, 1], 6, dtype="float32"),
    "reductions": lambda xp, x, i: x.sum(0) + x.max() + x.prod(1)[:1] + x.std(),
    "argmax": lambda xp, x, i: x.argmax() + x.argmin(0),
    "scans": lambda xp, x, i: x.cumsum(1) + x.cumprod(0),
    "gather": lambda xp, x, i: x[i] + x[i, i[::-1]][:, None] + x[i[0]],
    "assignment": written(lambda xp, y, x, i: y.__setitem__(i, x[:6] * 2)),
    "assignment of one value": written(lambda xp, y, x, i: y.__setitem__((i, i), x[0, 0])),
    "add.at": written(lambda xp, y, x, i: xp.add.at(y, i, x[1:])),
    "maximum.at": written(lambda xp, y, x, i: xp.maximum.at(y, (i, 2), x[0, :6])),
    "constant mask": written(lambda xp, y, x, i: y.__setitem__(MASK, x[MASK][::-1])),
    "mask and number": written(lambda xp, y, x, i: y.__setitem__(x > 0, 3)),
    "out": written(lambda xp, y, x, i: xp.matmul(x[:, :7], x, out=y)),
    "sorts": lambda xp, x, i: xp.sort(x, axis=0) + xp.argsort(x).astype("float32") + xp.median(x),
    "searchsorted": lambda xp, x, i: xp.searchsorted(xp.sort(x[0]), x) + xp.searchsorted([-1, 0, 1], x),
    "products": lambda xp, x, i: x @ x[0] + x[:, :1] @ x[0, :1] + xp.einsum("ij,kj->k", x, x),
    "repeat": lambda xp, x, i: xp.tile(xp.repeat(x, [1, 0, 2, 1, 3, 1, 1], axis=0), 2),
    "joining": lambda xp, x, i: xp.pad(xp.concatenate([xp.roll(x, 2), x]), 1),
    "complex parts": lambda xp, x, i: (x * (1 + 2j)).imag[:, ::2],
    "bits": lambda xp, x, i: x.copy().view("uint8"),
    "sparse × dense": lambda xp, x, i: (MATRIX if xp is np else ca.sparse.csr_array(MATRIX)) @ x,
    "sparse values": lambda xp, x, i: with_values(xp, x) @ x,
}


def examples(count=COUNT):
    rng = np.random.default_rng(1)
    return sample(rng, (count, *SHAPE)), rng.integers(-7, 7, (count, 6))


def launches(function, *arrays):
    with ca.profile() as profile:
        function(*arrays)
    return len(profile.kernels)


@pytest.mark.sampled(8)
@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name):
    f, (x, i) = OPERATIONS[name], examples()
    if name == "maps":
        i = i.astype("int8")
    for axes in [(0, 0), (2, None), (None, 1)]:
        items = [[a[0] if axis is None else a[k] for a, axis in zip((x, i), axes, strict=True)] for k in range(COUNT)]
        given = [a[0] if axis is None else np.moveaxis(a, 0, axis).copy() for a, axis in zip((x, i), axes, strict=True)]
        found = ca.vmap(lambda x, i: f(ca, x, i), axes)(*map(ca.asarray, given))
        assert_same(found, np.stack([f(np, *item) for item in items]), ulps=32, scale=4)
    mapped = ca.vmap(lambda x, i: f(ca, x, i))
    counts = [[launches(mapped, *map(ca.asarray, examples(count))) for _ in range(2)][1] for count in (2, 100)]
    assert counts[0] == counts[1]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["gather", "assignment", "assignment of one value", "constant mask", "sparse values"])
def test_gradients_on_either_side(name):
    x, i = map(ca.asarray, examples())

    def loss(x, i):
        return ca.sin(OPERATIONS[name](ca, x, i)).sum()

    expected = np.stack([ca.grad(loss)(*pair).get() for pair in zip(x, i, strict=True)])
    assert_same(ca.vmap(ca.grad(loss))(x, i), expected, ulps=32, scale=8)
    assert_same(ca.grad(lambda x: ca.vmap(loss)(x, i).sum())(x), expected, ulps=32, scale=8)


def test_nested_batches():
    x = sample(np.random.default_rng(0), (37, 3))

    def distance(a, b):
        total = ca.zeros((), ca.float32)
        total += abs(a - b).sum()
        return total + ca.searchsorted(ca.sort(a), b).sum().astype(ca.float32)

    table = ca.vmap(ca.vmap(distance, (None, 0)), (0, None))
    expected = [[abs(a - b).sum() + np.float32(np.searchsorted(np.sort(a), b).sum()) for b in x[:20]] for a in x]
    for function in (table, ca.jit(table)):
        assert_same(function(ca.asarray(x), ca.asarray(x[:20])), expected, ulps=4)


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def test_axes_follow_the_nesting_of_arguments_and_results():
    x = ca.arange(6).reshape(2, 3)

    def f(tree, flag, *, scale):
        assert flag == "same"
        return {"sum": tree["a"].first + tree["a"].second * scale, "shared": tree["b"], "number": 2}

    axes = {"b": None, "a": Pair(1, None)}, None
    found = ca.vmap(f, axes, {"sum": 1, "shared": None, "number": 0})({"a": Pair(x, 10), "b": x}, "same", scale=x[0])
    assert found["sum"].tolist() == [[0, 11, 22], [3, 14, 25]]
    assert found["shared"] is x
    assert found["number"].tolist() == [2, 2, 2]
    assert ca.vmap(lambda row: row.sum())(ca.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
@pytest.mark.parametrize("axis", [0, 1])
def test_writes_reach_mapped_arguments(wrap, axis):
    def double_rest(row):
        row[1:] *= 2

    x, expected = ca.ones((3, 4)), np.ones((3, 4))
    wrap(ca.vmap(double_rest, axis))(x)
    np.moveaxis(expected, axis, 0)[:, 1:] = 2
    assert_same(x, expected)


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_mapped_array_that_is_also_used_whole(wrap, axis):
    def centred(x):
        ca.vmap(lambda row: row.__isub__(x.mean(axis)), axis)(x)

    x = ca.arange(6.0).reshape(3, 2)
    expected = x.get() - x.get().mean(axis, keepdims=True)
    wrap(centred)(x)
    assert_same(x, expected)
    for body in (lambda row, x: row.__iadd__(1) + x.sum(), lambda row, x: x.__iadd__(1).sum() + row):
        with pytest.raises(TypeError, match="also maps"):
            wrap(lambda x, body=body: ca.vmap(body, (axis, None))(x, x))(x)


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
def test_refusals(wrap):
    x, outside, escaped = ca.arange(6.0).reshape(3, 2), ca.zeros(2), []
    with pytest.raises(TypeError, match="from outside the mapped function"):
        wrap(ca.vmap(lambda row: outside.__iadd__(row)))(x)
    assert not outside.any()
    for f in (lambda row: row if row[0] > 0 else -row, lambda row: ca.nonzero(row), lambda row: row.get()):
        with pytest.raises(TypeError, match="on the host"):
            wrap(ca.vmap(f))(x)
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        wrap(ca.vmap(lambda row, i: row[i]))(x, ca.arange(3))
    with pytest.raises(ValueError, match="scale must be >= 0"):
        wrap(ca.vmap(lambda row: ca.random.default_rng(0).normal(0, row - 1)))(x)
    with pytest.raises(TypeError, match="escaped"):
        wrap(lambda x: [ca.vmap(lambda row: escaped.append(row + 1))(x), escaped[0] + 1])(x)


def test_bad_axes():
    x = ca.ones((3, 2))
    for axes, arguments, message in [
        ((0, 1), (x, x), r"one length, not the lengths \[3, 2\]"),
        (2, (x, x), "has no axis 2"),
        (None, (x, x), "at least one"),
        ((0,), (x, x), "tuple of 1 items"),
        (0, (x, 1.0), "give it None"),
    ]:
        with pytest.raises(ValueError, match=message):
            ca.vmap(ca.add, axes)(*arguments)
    with pytest.raises(ValueError, match="differs by example"):
        ca.vmap(ca.sin, 0, None)(x)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
def test_each_example_draws_its_own_numbers(wrap):
    rng = ca.random.default_rng(0)
    draw = wrap(ca.vmap(ca.vmap(lambda _: rng.random(5))))
    values = np.stack([draw(ca.zeros((30, 40))).get() for _ in range(2)])
    assert len(np.unique(values)) > 0.99 * values.size
    assert abs(values.mean() - 0.5) < 0.01
    assert abs(np.corrcoef(values[:, 1:].ravel(), values[:, :-1].ravel())[0, 1]) < 0.04
    orders = wrap(ca.vmap(lambda _: rng.permutation(20)))(ca.zeros(9)).get()
    assert len(np.unique(orders, axis=0)) == 9
    assert (np.sort(orders) == np.arange(20)).all()
    seeded_inside = wrap(ca.vmap(lambda _: ca.random.default_rng(3).random(4)))(ca.zeros(2))
    assert_same(seeded_inside, np.tile(ca.random.default_rng(3).random(4).get(), (2, 1)))


@ca.custom_vjp
def scaled(x, scale):
    return x * scale


scaled.defvjp(lambda x, scale: (scaled(x, scale), x), lambda x, g: (7 * g, (g * x).sum() * 3))


def in_a_loop(x, scale):
    return ca.scan(lambda _, row: (None, scaled(row, scale)), None, x)[1]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
@pytest.mark.parametrize(
    "f",
    [ca.vmap(scaled, (0, None)), in_a_loop, ca.vmap(in_a_loop, (0, None)), ca.checkpoint(ca.vmap(scaled, (1, None)))],
)
def test_a_custom_rule_survives(f, wrap):
    x, scale = ca.arange(6.0).reshape(3, 2), ca.asarray(2.0)
    assert float(wrap(f)(x, scale).sum()) == 30
    for_x, for_scale = wrap(ca.grad(lambda x, scale: f(x, scale).sum(), (0, 1)))(x, scale)
    assert (for_x == 7).all()
    assert float(for_scale) == 45
    assert float(wrap(lambda x, scale: ca.jvp(f, (x, scale), (x, 1.0))[1])(x, scale).sum()) == 7 * 15 + 45


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("axis", [0, 1])
def test_mapped_arguments_that_share_memory(wrap, axis):
    def add_to_both(a, b):
        a += 1
        b += 1
        return a

    def saves_one_and_clears_the_other(a, b):
        return ca.grad(lambda w: ((w * b).sum(), a.fill(0))[0])(ca.ones_like(b))

    x = ca.zeros((3, 3))
    wrap(ca.vmap(add_to_both, axis, axis))(x, x)[...] = 7  # the result is no view of an argument
    assert_same(x, np.full((3, 3), 2, x.dtype))
    for other in (x, x[::-1, ::-1]):
        x[...] = 2
        assert wrap(ca.vmap(saves_one_and_clears_the_other, axis))(x, other).tolist() == [[2] * 3] * 3
        assert not x.any()
    with pytest.raises(ValueError, match="two mapped arguments"):
        wrap(ca.vmap(add_to_both, axis))(x[1:, 1:], x[:-1, :-1])


def test_writes_reach_a_mapped_slice_that_moves():
    x = ca.arange(4.0)
    ca.jit(lambda i: ca.vmap(lambda item: item.fill(7))(x[i : i + 2]))(ca.asarray(1))
    assert x.tolist() == [0, 7, 7, 3]


def test_no_examples_in_a_loop_or_branch():
    def f(x, i):
        return ca.cond(x[0] > 0, lambda: x[i], lambda: x[0]), ca.while_loop(lambda c: c < 3, lambda c: c + x[i], x[0])

    assert [y.shape for y in ca.vmap(f)(ca.zeros((0, 2)), ca.zeros(0, int))] == [(0,), (0,)]


def test_a_custom_rule_draws_for_each_example():
    rng = ca.random.default_rng(0)
    noisy = ca.custom_vjp(lambda x: x * rng.random())
    noisy.defvjp(lambda x: (x * (noise := rng.random()), noise), lambda noise, g: (g * noise,))
    values, pullback = ca.vjp(ca.vmap(noisy), ca.ones(3))
    assert len(set(values.tolist())) == 3
    assert_same(pullback(ca.ones(3))[0], values.get())


def test_shifts_and_bins_may_differ_by_example():
    x, shifts = np.arange(6, dtype="float32").reshape(2, 3), np.array([[1, -4], [-128, 0]], "int8")
    found = ca.vmap(lambda shift: ca.roll(x, shift, (0, 1)) + ca.roll(x, shift[1]))(shifts)
    assert_same(found, [np.roll(x, shift, (0, 1)) + np.roll(x, shift[1]) for shift in shifts.tolist()])
    bins, digitize = np.array([[1, 2, 4], [4, 2, 1]], "float32"), ca.vmap(lambda bins: ca.digitize(x, bins))
    assert_same(digitize(bins), [np.digitize(x, edges) for edges in bins])
    with pytest.raises(ValueError, match="monotonically"):
        digitize(bins[:, [0, 2, 1]])
