"""Objects of clarrays that are made outside a jitted function, such as pullbacks, hide no change from it."""

import dataclasses
import functools
import types

import numpy as np
import pytest

import clarrays as ca
from clarrays.sparse.linalg import LinearOperator, aslinearoperator

pytestmark = pytest.mark.filterwarnings("ignore:jit:RuntimeWarning")


@pytest.fixture
def x():
    return ca.asarray([1, 2, 4], "float32")


def with_rule(backward, residuals=lambda a, *others: others):
    function = ca.custom_vjp(lambda a, *others: a * 1)
    function.defvjp(lambda *arguments: (arguments[0] * 1, residuals(*arguments)), backward)
    return function


def test_a_rule_that_a_checkpoint_runs_again(x):
    settings = types.SimpleNamespace(k=0)
    scaled = with_rule(lambda others, g: (g * others[0].k, None))
    f = ca.jit(ca.vjp(ca.checkpoint(lambda a: scaled(a, settings)), x)[1])
    for settings.k in range(1, 5):
        assert f(x)[0].tolist() == (x * settings.k).tolist()


def test_a_rules_effects_happen_once_in_a_call(x):
    log = []
    f = ca.jit(ca.vjp(with_rule(lambda _, g: (log.append(1) or g,)), x)[1])
    for count in range(1, 4):
        f(x)
        assert len(log) == count


def test_a_rule_that_writes_to_its_residual(x):
    pullback = ca.vjp(with_rule(lambda kept, g: (kept.__imul__(2) * g,), lambda a: a * 1), x)[1]
    assert [pullback(x)[0].tolist() for _ in range(3)] == [[2, 8, 32]] * 3
    with pytest.raises(ValueError, match="read-only"):
        ca.jit(pullback)(x)


def test_members_that_are_no_plain_functions(x):
    class Scale:
        k = 0

        def apply(self, a):
            return a * self.k

        def __get__(self, instance, owner):
            return self.apply

    first, second = Scale(), Scale()
    operator = type("Operator", (LinearOperator,), {"_matvec": first.apply})(np.float32, (3, 3))
    network = type("Network", (), {"__call__": second})()
    functions = ca.jit(lambda a: operator @ a), ca.jit(lambda a: network(a))
    for first.k in range(1, 4):
        second.k = first.k
        assert [f(x).tolist() for f in functions] == [(x * first.k).tolist()] * 2


def test_kept_flags(x):
    w = x.copy()
    flags = w.flags
    f = ca.jit(lambda a: a * (2 if flags.writeable else 3))
    for w.flags.writeable in (True, True, True, False):
        assert f(x).tolist() == (x * (2 if w.flags.writeable else 3)).tolist()


@pytest.mark.slow
def test_a_sparse_array_that_a_loop_builds(x):
    rows = ca.arange(3)
    f = ca.jit(lambda a: ca.fori_loop(0, 2, lambda _, u: ca.sparse.coo_array((x, (rows, rows)), shape=(3, 3)) @ u, a))
    assert f(x).tolist() == [1, 8, 64]
    rows[...] = rows[::-1]
    assert f(x).tolist() == [16, 8, 4]


def test_a_module_as_an_operator_and_a_subclass_of_custom_vjp(x):
    module, doubled = types.ModuleType("scaling"), type("Rule", (ca.custom_vjp,), {})(lambda a: a * 2)
    module.shape, module.dtype = (3, 3), ca.float32
    functions = ca.jit(lambda a: aslinearoperator(module) @ a), ca.jit(ca.grad(lambda a: (doubled(a) * x).sum()))
    for k in range(1, 4):
        module.matvec = lambda a, k=k: a * k
        doubled.defvjp(lambda a: (a * 2, None), lambda _, g, k=k: (g * k,))
        assert [f(x).tolist() for f in functions * 2] == [(x * k).tolist()] * 4


def test_a_frozen_dataclass_that_differs_outside_its_fields(x):
    options = {"__init__": lambda self, **given: vars(self).update(given)}
    named = dataclasses.make_dataclass("Named", [], namespace=options, frozen=True, init=False)
    mapping = dataclasses.make_dataclass("Mapping", [], bases=(dict,), frozen=True, init=False)
    f = ca.jit(lambda a: a * first.rate * second["rate"])
    for names, rate in [(["rate", "decay"], 1)] * 3 + [(["decay", "rate"], 1), (["decay", "rate"], 3)]:
        first, second = named(**dict(zip(names, (1, 2), strict=True))), mapping(rate=rate)
        assert f(x).tolist() == (x * first.rate * rate).tolist()


def test_an_archive_is_read_in_each_call(x, tmp_path):
    ca.savez(tmp_path / "weights.npz", w=x)
    with ca.load(tmp_path / "weights.npz") as archive:
        f = ca.jit(lambda a: a * archive["w"])
        assert [f(x).tolist() for _ in range(3)] == [[1, 4, 16]] * 3
    with pytest.raises(AttributeError):  # as NumPy's does once it is closed
        f(x)


def test_the_keys_and_static_fields_of_a_kept_pullbacks_gradients(x):
    model = dataclasses.make_dataclass(
        "Model", ["w", ("settings", object, dataclasses.field(metadata={"static": True}))]
    )
    settings, key = types.SimpleNamespace(rate=0), type("Key", (), {"steps": 0})()
    pullback = ca.vjp(lambda m, named: m.w + named[key], model(x, settings), {key: x})[1]

    @ca.jit
    def count(g):
        for own in pullback(g)[1]:
            own.steps += 1

    scale = ca.jit(lambda g: (gradient := pullback(g)[0]).w * gradient.settings.rate)
    for settings.rate in range(1, 5):
        count(x)
        assert key.steps == settings.rate and scale(x).tolist() == (x * settings.rate).tolist()


def test_returned_frozen_dataclasses(x):
    @dataclasses.dataclass(frozen=True)
    class Grid:
        n: int

        @functools.cached_property
        def scaled(self):
            return self.n * k

    named = dataclasses.make_dataclass("Named", [("name", str, dataclasses.field(compare=False))], frozen=True)
    outer = dataclasses.make_dataclass("Outer", ["inner"], frozen=True)
    f, g = ca.jit(lambda a: (a * 2, Grid(len(a)))), ca.jit(lambda a, given: (a * 2, outer(((given,),))))
    for k in range(4):
        assert f(x)[1].scaled == 3 * k and g(x, named(str(k)))[1].inner[0][0].name == str(k)


@pytest.mark.parametrize("transform", [ca.jit, ca.vmap, ca.checkpoint, ca.custom_vjp])
def test_wraps_changes_only_a_transforms_names(transform, x):
    def scaled(settings, a):
        return a * settings.k

    settings, x = types.SimpleNamespace(k=0), x[None]
    named = functools.wraps(scaled)(transform(functools.partial(scaled, settings)))
    doubled = functools.wraps(named)(transform(lambda a: named(a) * 2))
    f = ca.jit(lambda a: named(a))
    for settings.k in (2, 2, 3, 4):
        assert (2 * f(x)).tolist() == doubled(x).tolist() == (2 * x * settings.k).tolist()
    assert doubled.__name__ == "scaled"


def test_descriptors_a_new_class_and_a_generators_children(x):
    class Scaled:
        k = 1

        def __get__(self, instance, owner=None):
            return vars(instance)["rate"] * self.k

        def __set__(self, instance, value):
            vars(instance)["rate"] = value

    scaled, layer, rng = Scaled(), type("Layer", (), {})(), ca.random.default_rng(0)
    settings, chosen = type("Settings", (), {"rate": scaled})(), [0]
    settings.rate = layer.rate = rng.scale = 1
    jacobian = ca.jacrev(lambda a, b: a + 3 * b, chosen)
    numbers = [lambda: settings.rate, lambda: layer.rate, lambda: rng.spawn(1)[0].scale]
    functions = [ca.jit(lambda a, number=number: a * number()) for number in numbers]
    assert [f(x).tolist() for f in functions * 3] == [[1, 2, 4]] * 9
    scaled.k = rng.scale = 2
    layer.__class__, chosen[0] = type("Frozen", (), {"rate": property(lambda _: 2)}), 1
    assert [f(x).tolist() for f in functions] == [[2, 4, 8]] * 3
    assert jacobian(x, x)[0].tolist() == np.eye(3).tolist()


def test_a_new_object_at_a_freed_ones_address_beside_a_changing_hash(x):
    settings = dataclasses.make_dataclass("Settings", ["is_training"], unsafe_hash=True)(True)
    kind, f = type("Loss", (), {}), ca.jit(lambda loss, settings, a: a * loss.weight * settings.is_training)
    for weight in range(12):
        loss = kind()
        loss.weight, settings.is_training = weight, True
        assert f(loss, settings, x).tolist() == (x * weight).tolist()
        settings.is_training = False
        del loss
