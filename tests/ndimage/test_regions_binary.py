import numpy as np
import pytest
from helpers import assert_same
from scipy import ndimage as reference

import clarrays as ca
from clarrays import ndimage

slow = pytest.mark.slow
LOPSIDED = np.array([[1, 0, 1, 1], [0, 1, 1, 0]])


def check(name, image, **arguments):
    assert_same(getattr(ndimage, name)(image, **arguments), getattr(reference, name)(image, **arguments))


def test_structures():
    for rank, connectivity in np.ndindex(4, 4):
        ours, theirs = (x.generate_binary_structure(rank, connectivity) for x in (ndimage, reference))
        np.testing.assert_array_equal(ours, theirs, strict=True)
    for structure in ndimage.generate_binary_structure(2, 1), LOPSIDED, np.tri(3):
        ours, theirs = (x.iterate_structure(structure, 3, -1) for x in (ndimage, reference))
        np.testing.assert_array_equal(ours[0], theirs[0], strict=True)
        assert ours[1] == theirs[1]


def test_opening(rng):
    check("binary_opening", rng.random((70, 131)) < 0.8)


@slow
@pytest.mark.parametrize("name", ["binary_erosion", "binary_dilation", "binary_opening", "binary_closing"])
def test_iterations_masks_borders_origins_and_axes(rng, name):
    image, mask = rng.random((2, 40, 67)) < 0.7
    for iterations in 1, 2, 20, 0:
        check(name, image, iterations=iterations, mask=mask, border_value=iterations % 2)
        check(name, image, structure=LOPSIDED, iterations=iterations, mask=mask, border_value=1, brute_force=True)
    check(name, image, structure=LOPSIDED, origin=(-1, 1))
    check(name, image, structure=[1, 1], axes=0, origin=-1)
    check(name, image, structure=np.zeros((3, 3)))


@slow
def test_hit_or_miss_and_outputs(rng):
    image = rng.random((40, 67)) < 0.5
    check("binary_hit_or_miss", image)
    check("binary_hit_or_miss", image, structure1=[[1, 1]], structure2=[[1], [0]], origin2=(0, 0))
    own = ca.asarray(image, "float32")
    assert ndimage.binary_dilation(own, output=own) is own
    assert_same(own, reference.binary_dilation(image).astype("float32"))


@slow
@pytest.mark.parametrize("arguments", [{}, {"axes": (1,)}, {"structure": np.ones((3, 3)), "origin": (1, 0)}], ids=str)
def test_holes_and_propagation(rng, arguments):
    check("binary_fill_holes", rng.random((70, 131)) < 0.5, **arguments)
    seeds, mask = rng.random((2, 70, 131)) < [[[0.002]], [[0.55]]]
    for border_value in 0, 1:
        check("binary_propagation", seeds, mask=mask, border_value=border_value, **arguments)


@slow
def test_a_long_corridor_takes_no_more_launches(each_form):
    corridor = np.ones((201, 203), bool)
    corridor[1::4, 1:] = corridor[3::4, :-1] = False
    seed, launches = np.zeros_like(corridor), []
    seed[0, 0] = True
    for mask in corridor, seed:
        with ca.profile() as p:
            assert_same(ndimage.binary_propagation(seed, mask=mask), mask)
        launches.append(len(p.kernels))
    assert launches[0] == launches[1]


@slow
@pytest.mark.parametrize("structure", [None, LOPSIDED], ids=["by labels", "by steps"])
def test_holes_under_transforms(rng, structure):
    images = rng.random((3, 21, 34)) < 0.6
    filled = ca.jit(ca.vmap(lambda x: ndimage.binary_fill_holes(x, structure)))(ca.asarray(images))
    assert_same(filled, [reference.binary_fill_holes(x, structure) for x in images])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"iterations": 1.5}, TypeError),
        ({"structure": [1, 1]}, RuntimeError),
        ({"structure": [[]]}, RuntimeError),
        ({"mask": [True]}, RuntimeError),
        ({"origin": 2}, ValueError),
    ],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error, match="binary_erosion"):
        ndimage.binary_erosion(np.ones((4, 4), bool), **arguments)


@pytest.mark.slow
def test_a_structure_may_be_an_argument_under_jit():
    x, eroded = np.random.default_rng(0).random((9, 11)) < 0.8, ca.jit(ndimage.binary_erosion)
    for structure in (np.eye(3), np.eye(3), np.eye(3)[::-1]):
        assert eroded(x, structure).tolist() == reference.binary_erosion(x, structure).tolist()


@pytest.mark.slow
def test_very_many_iterations_stop_once_nothing_changes():
    x, path = np.zeros((9, 11), bool), np.ones((9, 11), bool)
    x[0, 0], path[1::4, :-1], path[3::4, 1:] = True, False, False
    for iterations in (25, 10**12):
        expected = reference.binary_dilation(x, iterations=min(iterations, 99), mask=path)
        assert ndimage.binary_dilation(x, iterations=iterations, mask=path).tolist() == expected.tolist()
