"""`clarrays.tree`, and dataclasses as containers."""

import collections
import dataclasses
import functools

import numpy as np
import pytest
from helpers import Tally

import clarrays as ca

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Layer:
    weights: object
    name: str = dataclasses.field(default="dense", metadata={"static": True})


@dataclasses.dataclass(frozen=True, slots=True)
class Model:
    layer: Layer
    scale: object


@dataclasses.dataclass(frozen=True, eq=False)
class Frozen:
    values: object


@dataclasses.dataclass(eq=False)
class Counter:
    total: object


def test_flatten_sorts_keys_and_unflatten_undoes_it():
    tree = {"b": [1, None, Point(2, 3)], "a": Model(Layer(4), 5)}
    leaves, structure = ca.tree.flatten(tree)
    assert leaves == ca.tree.leaves(tree) == [4, 5, 1, 2, 3]
    assert ca.tree.unflatten(structure, leaves) == tree
    assert {structure} == {ca.tree.structure(dict(reversed(tree.items())))}
    assert structure != ca.tree.structure(tree | {"a": Model(Layer(4, "other"), 5)})
    assert ca.tree.leaves(tree, lambda x: isinstance(x, list | Model)) == [tree["a"], tree["b"]]
    with pytest.raises(ValueError, match="5 leaves, not 4"):
        ca.tree.unflatten(structure, leaves[1:])


def test_map_pairs_several_trees_by_key():
    assert ca.tree.map(lambda x, y: (x, y), {"a": 1, "b": [2]}, {"b": [[4]], "a": 3}) == {"a": (1, 3), "b": [(2, [4])]}
    with pytest.raises(ValueError, match=r"tree 2\['b'\] must be a list or tuple of 1 items"):
        ca.tree.map(max, {"b": [2]}, {"b": [1, 2]})


def test_a_training_step_on_a_dataclass_is_traced_once():
    calls = Tally()

    @ca.jit
    def step(model):
        print(model.layer.name, end="", file=calls)
        gradient = ca.grad(lambda m: (m.layer.weights**2).sum() * m.scale)(model)
        return ca.tree.map(lambda x, slope: x - 0.25 * slope, model, gradient)

    model = step(step(Model(Layer(ca.ones(2)), ca.ones(())[()])))
    assert (model.layer.weights.tolist(), float(model.scale)) == ([0.375, 0.375], 0.375)
    step(Model(Layer(ca.ones(2), "other"), ca.ones(())))
    assert calls[::2] == ["dense", "other"]


def test_a_frozen_dataclass_of_arrays_is_taken_apart_even_if_it_can_be_hashed():
    calls, x = Tally(), Frozen(ca.ones(2))
    double = ca.jit(lambda x: print(file=calls) or Frozen(x.values * 2))
    assert double(double(x)).values.tolist() == [4, 4]
    assert calls.pairs == 1


def test_a_mutable_dataclass_that_can_be_hashed_stays_an_object():
    @ca.jit
    def add(counter, x):
        counter.total = counter.total + x
        return counter

    counter = Counter(ca.zeros(1))
    assert add(add(counter, 1.0), 2.0) is counter
    assert counter.total.tolist() == [3]


def test_a_field_of_a_captured_dataclass_is_watched():
    layer = Layer(ca.ones(2))
    slope = ca.jit(lambda: ca.grad(lambda own: (own.weights**2).sum())(layer).weights)
    assert slope().tolist() == [2, 2]
    layer.weights = ca.full(2, 3.0)
    assert slope().tolist() == [6, 6]


def test_what_a_dataclass_derives_from_its_fields_never_goes_stale():
    @dataclasses.dataclass
    class Cached:
        w: ca.CLArray
        doubled = functools.cached_property(lambda self: self.w * 2)

    @dataclasses.dataclass
    class Derived:
        w: ca.CLArray

        def __post_init__(self):
            self.doubled = self.w * 2

    def total(model):
        return model.doubled.sum()

    cached, derived = Cached(ca.ones(2)), Derived(ca.ones(2))
    assert float(total(cached)) == float(ca.jit(total)(derived)) == 4
    assert ca.grad(total)(cached).w.tolist() == [2, 2]
    for call in (
        ca.grad(total),
        ca.jacfwd(total),
        ca.vmap(total),
        functools.partial(ca.tree.map, abs),
        functools.partial(ca.fori_loop, 0, 1, lambda i, carry: carry),
        functools.partial(ca.scan, lambda carry, row: (carry, None), None),
    ):
        with pytest.raises(TypeError, match=r"Derived\.doubled holds an array but is not a field"):
            call(derived)


def test_a_stack_of_sparse_arrays_can_be_mapped_but_not_used_as_one():
    matrix, x = ca.sparse.csr_array(np.eye(2, dtype="float32")), ca.ones(2, "float32")
    stack = ca.vmap(lambda factor: matrix * factor)(ca.arange(3, dtype="float32"))
    assert ca.jit(ca.vmap(lambda one: one @ x))(stack).tolist() == [[0, 0], [1, 1], [2, 2]]
    for call in (lambda: stack @ x, lambda: stack.data, lambda: ca.vmap(lambda row: row @ x)(matrix)):
        with pytest.raises(ValueError, match="does not fit its pattern"):
            call()


def test_a_custom_rule_gets_the_model_itself():
    @dataclasses.dataclass(eq=False)
    class Layer:
        w: ca.CLArray
        owner: object = None
        calls: int = 0

        @ca.custom_vjp
        def apply(self, x):
            return self.w * x

    def forward(self, x):
        self.calls += 1
        return self.w * x, (self, x)

    def backward(residuals, g):
        self, x = residuals
        self.calls += 1
        return Layer(3 * g * x, calls=None), 2 * g * self.w

    Layer.apply.defvjp(forward, backward)
    layer = Layer(ca.ones(()))
    layer.owner = layer
    assert (float(ca.grad(layer.apply)(1.0)), layer.calls) == (2, 2)
    assert float(ca.grad(lambda w: Layer(w).apply(ca.ones(())))(1.0)) == 3


class OwnAttributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class MirroredAttributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class ItemsAsAttributes(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


@pytest.mark.parametrize("kind", [OwnAttributes, MirroredAttributes, ItemsAsAttributes])
def test_a_dict_whose_items_are_read_as_attributes(kind):
    step = ca.jit(lambda weights: kind(w=weights.w - ca.grad(lambda p: (p.w * p.w).sum())(weights).w / 4))
    weights = kind(w=ca.full(3, 8, "float32"))
    for _ in range(3):
        weights = step(weights)
    assert weights.w.tolist() == weights["w"].tolist() == [1, 1, 1]


def test_a_dict_that_keeps_or_caches_arrays_beside_its_items():
    class Weights(dict):
        doubled = functools.cached_property(lambda self: self["w"] * 2)

    weights, slope = Weights(w=ca.ones(2)), ca.grad(lambda weights: weights.doubled.sum())
    assert weights.doubled.tolist() == slope(weights)["w"].tolist() == [2, 2]
    weights.alias = weights["w"]
    with pytest.raises(TypeError, match="not an item"):
        slope(weights)
