"""A jitted function is traced on stand-ins for its arguments, which neither it nor its caller may notice."""

import contextlib
import dataclasses
import functools
import types

import numpy as np
import pytest
from helpers import counting

import clarrays as ca

pytestmark = pytest.mark.filterwarnings("ignore:jit:RuntimeWarning")


@pytest.fixture
def x():
    return ca.asarray([1, 2, 4], "float32")


Layer = dataclasses.make_dataclass("Layer", ["w"], frozen=True, eq=False)
DEFAULT = 0.5
# Each takes an array, a list that holds one dict twice, a `Layer` and a float, with the caller's own names for them.
QUESTIONS = {
    "is": lambda a, model, layer, rate, own: a is own.x,
    "id": lambda a, model, layer, rate, own: id(a) == id(own.x),
    "map(id)": lambda a, model, layer, rate, own: id(own.x) in set(map(id, [a])),
    "tied containers": lambda a, model, layer, rate, own: model[0] is model[1],
    "a key": lambda a, model, layer, rate, own: own.rates.get(layer) == 2,
    "in": lambda a, model, layer, rate, own: layer in [own.layer],
    "type": lambda a, model, layer, rate, own: type(rate) is float,
    "type of a result": lambda a, model, layer, rate, own: type(rate / 2) is float,
    "hasattr": lambda a, model, layer, rate, own: not hasattr(rate, "__array__"),
    "shared memory": lambda a, model, layer, rate, own: ca.shares_memory(a, own.x),
    "a default": lambda a, model, layer, rate, own: rate is DEFAULT,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_that_a_stand_in_cannot_answer(name, x):
    class Own:
        layer = Layer(x.copy())
        rates = {layer: 2}  # noqa: RUF012

    Own.x, tied = x, {"w": x.copy()}
    arguments = x, [tied, tied], Own.layer, DEFAULT, Own
    for asking in ca.jit(QUESTIONS[name]), counting(QUESTIONS[name]):
        assert [asking(*arguments) for _ in range(3)] == [True] * 3


def test_which_object_an_argument_is(x):
    are_tied, y = ca.jit(lambda a, b: a is b), x.copy()
    assert [are_tied(x, x), are_tied(x, y), are_tied(y, y)] == [True, False, True]
    is_x = ca.jit(lambda a: a is x)
    assert [is_x(y), is_x(y), is_x(x)] == [False, False, True]
    assert ca.jit(lambda *rates: set(map(type, rates)) == {float})(0.5, 2.0)
    assert ca.jit(lambda rate: rate in (None, np.nan))(np.nan)


@pytest.mark.parametrize(
    "ask",
    [str, lambda t: f"{t!s}", lambda t: np.shape(t == [0.5, 1.0]), lambda t: getattr(t, "__getitem__", 0) == 0],
)
def test_a_float_argument_answers_as_itself(ask):
    jitted = ca.jit(ask)
    for t in [np.float64(0.5), np.float64(0.5), np.float64(2), 0.5, 0.5]:
        assert jitted(t) == ask(t)


def plain_number(x):
    try:
        return x * float(x.sum())
    except TypeError:
        return x


@pytest.mark.parametrize(
    "function",
    [
        plain_number,
        lambda x: x * np.array_equal([x[0], x[1]], [1, 2]),  # NumPy catches the error
        lambda x: x * np.iterable(x[x > 1]),
    ],
)
@pytest.mark.parametrize("transform", [ca.jit, ca.vmap, lambda f: lambda x: ca.scan(lambda c, _: (f(c), 0), x, x)])
def test_a_caught_refusal_does_not_choose_the_way(function, transform, x):
    with pytest.raises(TypeError, match="This error was caught"):
        transform(function)(x[None] if transform is ca.vmap else x)


def test_an_array_that_a_logger_cannot_print_is_no_error(x):
    def logged(x):
        with contextlib.suppress(TypeError):
            print(x)
        return x * 2

    assert ca.jit(logged)(x).tolist() == [2, 4, 8]


def test_a_function_that_is_run_again_writes_once(x):
    def descend(w):
        w -= 1.0 if w is x else 2.0

    ca.jit(descend)(x)
    assert x.tolist() == [0, 1, 3]


def test_a_change_to_an_argument_reaches_the_caller(x):
    state, step = {"w": x, "steps": 0.0}, ca.jit(lambda state: state.update(w=state["w"] * 2, steps=state["steps"] + 1))
    for _ in range(3):
        step(state)
    assert (state["w"].tolist(), state["steps"]) == ([8, 16, 32], 3)
    with pytest.raises(TypeError, match="replaces an item"):
        step(state | {"mask": np.ones(3)})


def test_a_container_that_is_stored_or_returned_is_the_callers(x):
    kept, settings = types.SimpleNamespace(), {"rate": 2.0, "w": x}

    def store(settings):
        kept.settings, kept.rate, kept.w = settings, settings["rate"], settings["w"]

    storing, returning = ca.jit(store), ca.jit(lambda x, all: (x * 2, all[1]))
    for _ in range(4):
        storing(settings)
        assert [kept.settings is settings, type(kept.rate) is float, kept.w is x] == [True] * 3
        assert returning(x, [None, own := dict(settings)])[1] is own
        assert returning(x, [np.ones(3), own])[1] is own


def test_a_change_that_is_undone_reaches_every_name_of_a_container(x):
    def evaluate(first, second, x):
        first["scale"] = 3
        result, first["scale"] = x * second["scale"], 2
        return result

    jitted, settings = ca.jit(evaluate), {"scale": 2}
    assert [jitted(settings, other, x).tolist()[0] for other in (dict(settings), settings) * 2] == [2, 3] * 2


def test_a_run_on_stand_ins_that_fails_leaves_nothing(x):
    state, frozen = types.SimpleNamespace(depth=0), [x]

    def scaled(w):
        state.depth += 1
        result = w * state.depth * (2 if w in frozen else 1)
        state.depth -= 1
        return result

    jitted = ca.jit(scaled)
    assert ([jitted(x).tolist() for _ in range(3)], state.depth) == ([[2, 4, 8]] * 3, 0)


def test_a_dataclass_that_is_passed_and_reached_by_another_way(x):
    @dataclasses.dataclass
    class Decay:
        rate: float
        w: ca.ndarray

        def slope(self, y):
            return -self.rate * y

    decay, step = Decay(2.0, x + 1), ca.jit(lambda slope, decay, y, dt: y + dt * slope(y))
    assert [step(decay.slope, decay, x, dt).tolist() for dt in (0.25, 1.0)] == [[0.5, 1, 2], [-1, -2, -4]]
    assert decay.w.tolist() == [2, 3, 5]


def test_a_copy_of_an_argument_has_no_end_of_its_own(x):
    @dataclasses.dataclass
    class Run:
        w: ca.ndarray
        closed: list

        def __del__(self):
            self.closed.append(None)

    run, double = Run(x, []), ca.jit(lambda run: run.w * 2)
    assert [double(run).tolist() for _ in range(3)] == [[2, 4, 8]] * 3
    assert not run.closed


def test_a_result_has_its_own_arguments_attributes(x):
    @dataclasses.dataclass
    class Agent:
        w: ca.ndarray

        def __post_init__(self):
            self.history = []

    step = ca.jit(lambda agent: ca.tree.map(lambda w: w * 2, agent))
    for agent in Agent(x), Agent(x):
        assert step(agent).history is agent.history


def test_an_equal_argument_is_not_returned_or_stored_in_place_of_the_one_passed():
    kind, state, x = dataclasses.make_dataclass("Kind", [], unsafe_hash=True), {}, ca.ones(3, "float32")
    returning, storing = ca.jit(lambda x, key: (x * 2, key)), ca.jit(lambda x, key: state.update(last=key) or x * 2)
    for key in [kind()] * 3 + [kind()]:
        storing(x, key)
        assert returning(x, key)[1] is key and state["last"] is key


def test_changing_an_argument_through_another_name(x):
    batch, settings, weights, rng = np.zeros(3, "float32"), {"k": 2}, {"w": x}, np.random.default_rng(0)

    def refilling(given):
        batch[...] = rng.random(3)
        return given * 2

    def for_a_while(given):
        settings["k"] = 3
        result, settings["k"] = given["k"], 2
        return result

    def descend(given):
        weights["w"] -= given["w"] * 0.5

    refused = ca.jit(refilling)
    for _ in range(3):
        with pytest.raises(TypeError, match="also an argument"):
            refused(batch)
    assert ca.jit(for_a_while)(settings) == 3
    ca.jit(descend)(weights)
    assert x.tolist() == [0.5, 1, 2]


@pytest.mark.parametrize("under_a_gradient", [False, True])
def test_a_cached_property_of_an_argument_is_the_callers(under_a_gradient):
    @dataclasses.dataclass
    class Model:
        w: ca.ndarray
        first = functools.cached_property(lambda self: self.w * 1.0)

    def calls(wrap):
        model, y = Model(ca.ones(3, "float32")), ca.ones(3, "float32")
        using, forget = wrap(lambda model, y: (model.first * y).sum()), wrap(lambda model: delattr(model, "first"))
        for step in range(6):
            yield float(ca.grad(using, 1)(model, y).sum() if under_a_gradient else using(model, y))
            model.w *= 2.0
            if step == 3:
                forget(model)

    assert list(calls(ca.jit)) == list(calls(lambda f: f)) == [3, 3, 3, 3, 48, 48]


def test_an_error_that_only_a_stand_in_raises_changes_nothing():
    def f(x, a):
        try:
            return x * a[()]
        except:  # noqa: E722
            return x

    jitted, x = ca.jit(f), ca.ones(3, "float32")
    assert [jitted(x, np.float32(a)).tolist() for a in (2, 3, 4)] == [[a] * 3 for a in (2, 3, 4)]


def test_a_numpy_array_that_is_passed_twice_is_one_array():
    jitted = ca.jit(lambda p: p["in"] * (3.0 if p["in"] is p["out"] else 1.0))
    a, b = np.ones(3, "float32"), np.ones(3, "float32")
    assert [jitted({"in": a, "out": out}).tolist()[0] for out in (a, a, b, a, b)] == [3, 3, 1, 3, 1]


def test_a_subclass_of_numpys_array_is_refused():
    class Kilometres(np.ndarray):
        pass

    with pytest.raises(TypeError, match="a Kilometres would become a plain array"):
        ca.jit(lambda x: x * 2)(np.ones(3, "float32").view(Kilometres))


def test_a_returned_dataclass_keeps_its_cached_property():
    @dataclasses.dataclass
    class Result:
        x: object
        steps = functools.cached_property(lambda self: 0)

    def f(x):
        result = Result(x)
        result.steps = 5
        return result

    jitted = ca.jit(f)
    assert [jitted(ca.ones(3, "float32")).steps for _ in range(3)] == [5, 5, 5]


def test_a_new_structure_of_the_same_tree_keeps_its_trace(capsys):
    @ca.jit
    def f(structure, leaves):
        print("traced")
        return structure.unflatten(leaves)["a"] * 2

    for _ in range(6):
        leaves, structure = ca.tree.flatten({"a": ca.ones(3, "float32"), "b": [None]})
        assert f(structure, leaves).tolist() == [2, 2, 2]
    assert capsys.readouterr().out.count("traced") <= 2


@pytest.mark.parametrize("ask", [lambda a, own: a is own, lambda a, own: id(a) == id(own)])
def test_asking_which_object_a_numpy_argument_is_is_refused(ask, x):
    own = np.ones(3, "float32")
    f = ca.jit(lambda a: a * (2 if ask(a, own) else 3))
    assert f(x).tolist() == [3, 6, 12]
    for given in (own.copy(), own, own):
        with pytest.raises(TypeError, match="which object a NumPy argument is"):
            f(given)
    assert ca.jit(lambda a: a * (2 if a is None else 3))(own).tolist() == [3, 3, 3]
