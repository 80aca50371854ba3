import numpy as np
import pytest
from helpers import assert_same
from scipy import ndimage as reference

import clarrays as ca
from clarrays import ndimage

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's, for an absent label

VALUES = ["sum_labels", "mean", "variance", "standard_deviation", "minimum", "maximum", "median"]
POINTS = ["minimum_position", "maximum_position", "center_of_mass"]


@pytest.fixture
def image(rng):
    return rng.permutation(90 * 131).reshape(90, 131).astype("float32") - 1000


@pytest.fixture
def labels(rng):
    return rng.integers(-1, 9, (90, 131), "int32")


def check(name, *arguments):
    ours, theirs = getattr(ndimage, name)(*arguments), getattr(reference, name)(*arguments)
    if name in POINTS:
        assert type(ours) is type(theirs)
    else:
        assert ours.shape == np.shape(theirs)
        ours = ours.get()
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, err_msg=name)


def test_sums_of_regions(image, labels):
    index = np.array([3, 1, 20, 3])
    assert_same(ndimage.sum_labels(image, labels, index), reference.sum_labels(image, labels, index), ulps=2)


@slow
@pytest.mark.parametrize("index", [None, 0, [5, 2, 5, 0], range(1, 9), [[-1, 3], [4, 4]]], ids=str)
def test_each_measurement(image, labels, index):
    for name in VALUES + POINTS * (np.ndim(index) < 2):
        check(name, image, labels, index)


@slow
def test_no_labels_absent_labels_and_nan(image, labels):
    for name in VALUES + POINTS:
        check(name, image)
    for name in VALUES[:-1] + POINTS:
        check(name, image, labels, [2, 11, 10**12])
    check("sum_labels", image, labels.astype("uint64"), [1, 2])  # -1 becomes the largest
    assert np.isnan(ndimage.median(image, labels, [11]).get()).all()
    with pytest.raises(ValueError, match="no elements"):
        ndimage.minimum(image, labels, 11)
    image[labels == 2] = image[3, 4] = np.nan
    for name in VALUES:
        check(name, image, labels, range(9))
        check(name, image, labels, labels[3, 4])


@slow
def test_small_integers_do_not_overflow_and_ties_go_to_the_first(rng, labels):
    image = rng.integers(200, 256, labels.shape, "uint8")
    for name in VALUES:
        check(name, image, labels[0], [1, 2])
    assert ndimage.extrema(image, labels, [1])[2:] == tuple([x] for x in reference.extrema(image, labels, 1)[2:])


@slow
def test_millions_of_float32_pixels_in_one_region(basic_device, rng):
    image = 1000 + rng.random((1500, 1500), "float32")
    exact, labels = image.astype(float), np.ones(image.shape, "int32")
    np.testing.assert_allclose(ndimage.mean(image, labels, [1]).get(), exact.mean(), rtol=2e-7)
    np.testing.assert_allclose(ndimage.variance(image, labels, [1]).get(), exact.var(), rtol=1e-6)


@slow
def test_histograms_and_comprehensions(image, labels):
    ours, theirs = (x.histogram(image, 0, 5000, 10, labels, [4, 11, 1]) for x in (ndimage, reference))
    assert ours[1] is theirs[1] is None
    assert_same(ours[0], theirs[0])
    assert_same(ours[2], theirs[2])
    assert_same(ndimage.histogram(image, 0, 5000, 10), reference.histogram(image, 0, 5000, 10))
    arguments = image, labels, [4, 11, 1], lambda values, places: values.max() + places.min(), float, -1, True
    assert_same(ndimage.labeled_comprehension(*arguments), reference.labeled_comprehension(*arguments))


@slow
def test_measurements_under_transforms(image, labels):
    names = ["maximum_position", "center_of_mass"]
    images, stacked, index = np.stack([image, image[::-1]]), np.stack([labels, labels[:, ::-1]]), np.array([3, 1, 7])

    def measure(image, labels, index):
        return [getattr(ndimage, name)(image, labels, index) for name in names]

    results = ca.jit(ca.vmap(measure, (0, 0, None)))(*map(ca.asarray, (images, stacked, index)))
    for name, ours in zip(names, results, strict=True):
        theirs = [getattr(reference, name)(*each, index) for each in zip(images, stacked, strict=True)]
        np.testing.assert_allclose(ours.get(), theirs, rtol=1e-6)
    gradient = ca.grad(lambda x: (ndimage.mean(x, labels, [3]) + ndimage.maximum(x, labels, [3])).sum())
    expected = (labels == 3) / (labels == 3).sum() + (image == image[labels == 3].max())
    np.testing.assert_allclose(gradient(ca.asarray(image)).get(), expected, rtol=1e-6)
