import numpy as np
import pytest
from helpers import assert_same
from scipy import ndimage as reference

import clarrays as ca
from clarrays import ndimage
from clarrays._ndimage.regions import nearest_op

slow = pytest.mark.slow


def check_edt(image, sampling=None):
    ours, theirs = (x.distance_transform_edt(image, sampling, return_indices=True) for x in (ndimage, reference))
    assert_same(ours[0], theirs[0])
    assert_same(ours[1], theirs[1])


def test_euclidean_distances(each_form, rng):
    image = rng.random((150, 277)) > 0.002
    assert_same(ndimage.distance_transform_edt(image), reference.distance_transform_edt(image))


@slow
@pytest.mark.parametrize(
    ("shape", "sampling"), [((64, 131), None), ((40_000,), None), ((17, 1, 70), (2.5, 1, 0.25)), ((9, 20, 31), 2)]
)
def test_distances_and_indices_are_scipys_even_in_ties(each_form, rng, shape, sampling):
    for zeros in 0, 0.001, 0.05, 0.6, 1:
        check_edt(rng.random(shape) >= zeros, sampling)


@slow
def test_unequal_sampling_without_float64(basic_device, rng):
    image, sampling = rng.random((30, 41, 52)) > 0.001, (0.3, 1.7, 1.1)
    expected = reference.distance_transform_edt(image, sampling)
    assert_same(ndimage.distance_transform_edt(image, sampling), expected.astype("float32"), ulps=4)


@slow
def test_a_long_line_is_searched_in_windows(each_form, monkeypatch, rng):
    monkeypatch.setattr(nearest_op, "steps_at_once", lambda *_: 13)
    for zeros in 0, 0.002, 0.1:
        check_edt(rng.random((53, 97)) >= zeros)


@slow
@pytest.mark.parametrize(("metric", "norm"), [("taxicab", np.sum), ("chessboard", np.max)])
def test_other_metrics(each_form, rng, metric, norm):
    for zeros in 0, 0.001, 0.1:
        image = rng.random((13, 30, 47)) >= zeros
        steps, nearest = ndimage.distance_transform_cdt(image, metric, return_indices=True)
        assert_same(steps, reference.distance_transform_cdt(image, metric))
        assert_same(ndimage.distance_transform_bf(image[0], metric), reference.distance_transform_bf(image[0], metric))
        if zeros:
            assert not image[tuple(nearest.get())].any()
            np.testing.assert_array_equal(norm(abs(nearest.get() - np.indices(image.shape)), axis=0), steps.get())


@slow
def test_distances_under_transforms_and_into_arrays(rng):
    images = rng.random((3, 21, 34)) > [[[0.05]], [[-1]], [[0.5]]]
    expected = [
        np.stack(x) for x in zip(*(reference.distance_transform_edt(x, None, 1, 1) for x in images), strict=True)
    ]
    function = ca.jit(ca.vmap(lambda x: ndimage.distance_transform_edt(x, return_indices=True)))
    for ours, theirs in zip(function(ca.asarray(images)), expected, strict=True):
        assert_same(ours, theirs)
    distances, indices = ca.zeros((34, 21)).T, ca.zeros((2, 21, 34), "int32")
    assert ndimage.distance_transform_edt(images[0], None, True, True, distances, indices) is None
    assert_same(distances, expected[0][0])
    assert_same(indices, expected[1][0])
    check_edt(np.ones((0, 3)))


def test_bad_arguments():
    image = ca.asarray(np.ones((3, 4), bool))
    for arguments in {"return_distances": False}, {"distances": image}, {"indices": image}, {"sampling": [1, 2, 3]}:
        with pytest.raises(RuntimeError, match="distance_transform_edt"):
            ndimage.distance_transform_edt(image, **arguments)
    with pytest.raises(ValueError, match="sampling"):
        ndimage.distance_transform_edt(image, np.nan)
    with pytest.raises(NotImplementedError, match="taxicab"):
        ndimage.distance_transform_cdt(image, np.eye(3))


@slow
@pytest.mark.parametrize("metric", ["euclidean", "taxicab"])
def test_brute_force_results(rng, metric):
    for zeros in 0, 0.03:
        image = rng.random((23, 40)) >= zeros
        ours, theirs = (
            x.distance_transform_bf(image, metric, (2, 1), return_indices=True) for x in (ndimage, reference)
        )
        # With no zero, a Euclidean distance is the root of its dtype's largest number.
        farthest = np.sqrt(np.finfo(ours[0].dtype).max) if metric == "euclidean" else 2**32 - 1
        assert_same(ours[0], np.minimum(theirs[0], farthest))
        assert_same(ours[1], theirs[1])
