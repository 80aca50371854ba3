"""`RandomState`, and the module's functions that share one."""

import copy
import pickle

import numpy as np
import pytest
from helpers import assert_same

import clarrays as ca

pytestmark = pytest.mark.slow


def test_it_has_numpys_methods():
    assert not [
        name for name in dir(np.random.RandomState) if name[0] != "_" and not hasattr(ca.random.RandomState, name)
    ]


@pytest.mark.parametrize("owner", [ca.random, ca.random.RandomState()])
def test_the_stream_is_that_of_default_rng(owner):
    owner.seed(5)
    rng = ca.random.default_rng(5)
    assert_same(owner.rand(2, 3), rng.random((2, 3)).get())
    assert_same(owner.randn(4), rng.standard_normal(4).get())
    assert_same(owner.randint(3, 9, 4), rng.integers(3, 9, 4).get())
    assert set(owner.random_integers(3, size=200).tolist()) == {1, 2, 3}
    state, expected = owner.get_state(), owner.random_sample(4).get()
    owner.set_state(state)
    assert_same(owner.rand(4), expected)


def test_copies_go_on_alone():
    state = ca.random.RandomState(1)
    state.rand(4)
    twins = copy.copy(state), copy.deepcopy(state), pickle.loads(pickle.dumps(state))
    expected = state.rand(4).get()
    for twin in twins:
        assert_same(twin.rand(4), expected)


def test_a_foreign_state_changes_nothing():
    state = ca.random.RandomState(1)
    for foreign in np.random.RandomState(0).get_state(), np.random.RandomState(0).get_state(legacy=False):
        with pytest.raises(ValueError, match="not NumPy's"):
            state.set_state(foreign)
    assert state.get_state() == ca.random.RandomState(1).get_state()


def test_jit_draws_what_eager_code_does():
    def drawing():
        outer = ca.random.RandomState(1)
        saved = ca.random.RandomState(9).get_state()

        def draw():
            inner = ca.random.RandomState(2)
            first = inner.rand(4)
            inner.seed(3)
            twin = copy.deepcopy(inner)
            again = ca.random.RandomState()
            again.set_state(saved)
            return [outer.rand(4), first, inner.rand(4), twin.rand(4), again.rand(4)]

        return draw

    eager, jitted = drawing(), ca.jit(drawing())
    for _ in range(4):
        ca.testing.assert_equal(jitted(), eager())
    with pytest.raises(TypeError, match="get_state"):
        ca.vmap(lambda x: [ca.random.get_state(), x][1])(ca.ones(2))


def test_uniform_takes_its_ends_in_either_order():
    expected = 3 - 2 * ca.random.default_rng(0).uniform(0, 1, 5).get()
    np.testing.assert_allclose(ca.random.RandomState(0).uniform(3, 1, 5).get(), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="high - low"):
        ca.random.default_rng(0).uniform(3, 1)
