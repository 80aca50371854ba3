import numpy as np
import pytest
from conftest import claiming
from helpers import assert_same, check_gradients, compare, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import views

import clarrays as ca

counts = st.lists(st.sampled_from([1, 2, 3, 0]), max_size=3).map(tuple)


def sources(shape, inner, outer):
    """The flat position in the input of each element of the result, from the definition."""
    rank = max(len(shape), len(inner), len(outer))
    shape, inner, outer = ((1,) * (rank - len(sizes)) + sizes for sizes in (shape, inner, outer))
    along = [np.arange(n * i * o) // max(i, 1) % max(n, 1) for n, i, o in zip(shape, inner, outer, strict=True)]
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)[np.ix_(*along)]


def scattered(g, where, shape):
    totals = np.zeros(np.prod(shape, dtype=int), np.result_type(g, np.float64))
    np.add.at(totals, where, g)
    return totals.reshape(shape).astype(g.dtype)


@given(views(max_rank=2), counts, counts)
@settings(max_examples=50)
def test_inner_and_outer_follow_the_definition(each_form, view, inner, outer):
    host, where = view.of(view.base()), sources(view.shape, inner, outer)
    x = view.of(ca.asarray(view.base()))
    with ca.profile() as p:
        result = ca.repeat(x, inner=inner, outer=outer)
    assert_same(result, host.ravel()[where])
    assert (len(p.kernels), p.peak_bytes) == (min(result.size, 1), result.nbytes)
    g = np.asarray(where % 7, "float32")
    assert_same(ca.repeat_adjoint(g, view.shape, inner=inner, outer=outer), scattered(g, where, view.shape))


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("shape", "inner", "outer"),
    [((301, 203), (2, 3), (3, 2)), ((1,), (1_000_003,), ()), ((3,), (), (700_001,)), ((5,), (20_011,), (3,))],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_repeats_and_their_adjoints(each_form, shape, inner, outer, dtype, rng):
    where, host = sources(shape, inner, outer), sample(rng, shape, dtype)
    assert_same(ca.repeat(host, inner=inner, outer=outer), host.ravel()[where])
    g = rng.integers(-3, 5, where.shape).astype(dtype)  # whole numbers add exactly in any order
    assert_same(ca.repeat_adjoint(g, shape, inner=inner, outer=outer), scattered(g, where, shape))


def test_groups_that_share_a_destination_add_atomically_unless_deterministic(each_form, rng, monkeypatch):
    # As if there were too many results for the last group to combine.
    monkeypatch.setattr("clarrays._primitives.reduce.teams._MOST_PUBLISHED", 0)
    with ca.use_device(claiming(compute_units=4)):  # with many more, the groups would be too many to take turns
        g = ca.asarray(sample(rng, 200_003))
    with ca.profile() as p:
        ca.repeat_adjoint(g, 1, inner=g.size)
    assert p.kernels[0].name.endswith("clear")
    assert "atomic_cmpxchg" in p.kernels[1].source
    with ca.deterministic(), ca.profile() as p:
        totals = {ca.repeat_adjoint(g, 1, inner=g.size).item() for _ in range(5)}
    assert len(totals) == 1
    assert not any("cmpxchg" in kernel.source for kernel in p.kernels)


@pytest.mark.parametrize("dtype", ["int32", "float16", "complex64"])
def test_the_adjoint_keeps_its_dtype(dtype):
    assert_same(ca.repeat_adjoint(ca.ones(6, dtype), 2, outer=3), np.full(2, 3, dtype))


def test_numpys_repeat_and_tile(rng):
    def forms(xp, x):
        return (
            *(xp.repeat(x, 2), x.T.repeat(3, 1), x.repeat([2], -1), xp.repeat(x[0, 0], 4), x[:, :0].repeat(2, 1)),
            *(xp.tile(x, 2), xp.tile(x, (2, 1, 3)), xp.tile(x[0, 0], ()), xp.tile(x, (0, 2)), x.repeat(np.int8(0))),
        )

    compare(forms, sample(rng, (3, 4)))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_count_for_each_element(each_form, axis, rng):
    host = sample(rng, (131, 67))
    repeats = rng.integers(0, 4, host.size if axis is None else host.shape[axis], "uint8").astype("int32")
    repeats[5] = 3001
    compare(lambda xp, x, counts: (x[::-1].repeat(counts, axis), x.repeat(repeats.tolist(), axis)), host, repeats)


def test_gradients(rng):
    host = sample(rng, (3, 4), "float64")
    check_gradients(lambda xp, x: xp.tile(x.repeat(2, 0), (2, 1, 3)) ** 3, host, order=3)
    check_gradients(lambda xp, x: x.repeat([2, 0, 3, 1], 1) ** 2, host, order=2)
    _, pullback = ca.vjp(lambda x: ca.repeat(x, [2, 0, 3]), ca.ones(3))
    assert_same(pullback([1, 2, 3, 4, 5])[0], [3.0, 0, 12])
    assert_same(ca.grad(lambda x: ca.repeat(x, 0).sum())(host), np.zeros((3, 4)))
    assert_same(ca.grad(lambda x: ca.tile(x, (3, 2)).sum())(ca.ones(2)), [6.0, 6])
    _, pullback = ca.vjp(lambda g: ca.repeat_adjoint(g, 2, inner=2), ca.ones(4))
    assert_same(pullback([5, 7])[0], [5.0, 5, 7, 7])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: ca.repeat(x, -1), ValueError),
        (lambda x: ca.repeat(x, 1.5), TypeError),
        (lambda x: ca.repeat(x, [1, -1, 1]), ValueError),
        (lambda x: ca.repeat(x, [2**62] * 3), ValueError),
        (lambda x: ca.repeat(x, [1.0, 1, 1]), TypeError),
        (lambda x: ca.repeat(x, [1, 1]), ValueError),
        (lambda x: ca.repeat(x, inner=(-2,)), ValueError),
        (lambda x: ca.repeat(x, outer=(0.5,)), TypeError),
        (lambda x: ca.repeat(x, 2, inner=2), TypeError),
        (lambda x: ca.repeat(x), TypeError),
        (lambda x: ca.tile(x, -1), ValueError),
        (lambda x: ca.repeat_adjoint(x, 2, inner=2), ValueError),
    ],
)
def test_bad_counts(call, error):
    with pytest.raises(error, match=r"repeat|tile"):
        call(ca.ones(3))
