import numpy as np
import pytest
from helpers import assert_same
from scipy import ndimage as reference

import clarrays as ca
from clarrays import ndimage

slow = pytest.mark.slow


def spiral(side):
    image = np.zeros((side, side), bool)
    for low in range(0, side // 2, 2):
        high = side - 1 - low
        image[low, max(low - 2, 0) : high + 1] = image[low:high, high] = True
        image[high, low : high + 1] = image[low + 2 : high, low] = True
    return image


def check_label(image, structure=None):
    (labels, count), (expected, total) = ndimage.label(ca.asarray(image), structure), reference.label(image, structure)
    assert_same(labels, expected)
    assert type(count) is int
    assert count == total


@pytest.mark.parametrize(
    ("shape", "connectivity"),
    [
        ((211, 333), 1),
        pytest.param((211, 333), 2, marks=slow),
        pytest.param((20_001,), 1, marks=slow),
        pytest.param((19, 23, 70), 3, marks=slow),
        pytest.param((5, 6, 7, 33), 2, marks=slow),
    ],
)
def test_labels_are_numbered_as_in_scipy(each_form, rng, shape, connectivity):
    structure = ndimage.generate_binary_structure(len(shape), connectivity)
    for density in 0, 0.05, 0.3, 0.6, 0.97, 1:
        image = rng.random(shape) < density
        for part in image, image[..., :64], image[..., :1], image[:1]:
            check_label(part, structure)


@slow
@pytest.mark.parametrize("half", [(1, 0, 1, 0), (0, 1, 0, 0), (0, 0, 1, 1), (1, 1, 0, 1), (1, 0, 1, 1), (0, 0, 0, 0)])
def test_any_symmetric_structure(rng, half):
    for density in 0.4, 0.9:
        check_label(rng.random((70, 131)) < density, np.reshape([*half, 0, *half[::-1]], (3, 3)))


def test_a_spiral_takes_no_more_launches_than_an_empty_image(each_form):
    launches = []
    for image in spiral(301), np.zeros((301, 301), bool):
        check_label(image)
        with ca.profile() as p:
            count = ndimage.label(image)[1]
        assert count == image.any()
        launches.append(len(p.kernels))
    assert launches[0] == launches[1]


@slow
def test_labels_under_transforms(each_form, rng):
    images = rng.random((3, 40, 67), "float32")
    expected = [np.stack(each) for each in zip(*(reference.label(x > 0.5) for x in images), strict=True)]
    batched = ca.vmap(lambda x: ndimage.label(x > 0.5))
    for function in batched, ca.jit(batched):
        for ours, theirs in zip(function(ca.asarray(images)), expected, strict=True):
            assert_same(ours, theirs)
    assert_same(ca.jit(lambda x: ndimage.label(x > 0.5)[1])(ca.asarray(images[0])), expected[1][0])


@slow
def test_views_outputs_and_empty_images(rng):
    image = rng.random((40, 67)) < 0.4
    assert_same(ndimage.label(ca.asarray(image).T[::-1])[0], reference.label(image.T[::-1].copy())[0])
    own, (expected, count) = ca.asarray(image, "int32"), reference.label(image)
    assert ndimage.label(own, output=own) == count
    assert_same(own, expected)
    small = ca.zeros(image.shape, "int8")
    with pytest.raises(RuntimeError, match="bit-depth"):
        ndimage.label(image, output=small)
    assert not small.any()
    for other in np.zeros((0, 3)), np.array(2.0), np.array(0):
        check_label(other)


@pytest.mark.parametrize(
    ("structure", "error"), [(np.ones(3), RuntimeError), (np.ones((3, 5)), ValueError), (np.tri(3), ValueError)]
)
def test_bad_structures_are_refused(structure, error):
    with pytest.raises(error, match="structure"):
        ndimage.label(np.ones((4, 4), bool), structure)


@slow
@pytest.mark.parametrize("shape", [(1,), (300,), (31, 2), (9, 10, 41)])
def test_boxes_and_indices_of_values(rng, shape):
    labels = rng.integers(-2, 60, shape, "int32") // 2 * 2
    for most in 0, 7, 100:
        assert ndimage.find_objects(labels, most) == reference.find_objects(labels, most)
    for ignored in None, 4:
        ours, theirs = (module.value_indices(labels, ignore_value=ignored) for module in (ndimage, reference))
        assert list(ours) == list(theirs)
        for value, places in theirs.items():
            np.testing.assert_array_equal([place.get() for place in ours[value]], places)
