"""The filters under `jit`, `vmap`, loops and gradients."""

from functools import partial

import numpy as np
import pytest
import scipy.ndimage

import clarrays as ca
from clarrays import ndimage

slow = pytest.mark.slow


def randoms(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


def close(result, expected, tolerance=2e-5):
    np.testing.assert_allclose(result.get(), expected, rtol=0, atol=tolerance * max(abs(expected).max(), 1))


def launches_of(function, *arguments):
    function(*arguments)
    with ca.profile() as profile:
        function(*arguments)
    return len(profile.kernels)


def test_jit_fuses_the_maps_that_follow(each_form):
    (x,) = randoms((37, 300))
    sharpen = ca.jit(lambda x: 2 * x - ndimage.gaussian_filter(x, 1.5))
    close(sharpen(ca.asarray(x)), 2 * x - scipy.ndimage.gaussian_filter(x, 1.5))
    assert launches_of(sharpen, ca.asarray(x)) == 2


def test_vmap_over_images_and_weights_is_one_launch(each_form):
    x, w = randoms((3, 21, 70), (3, 2, 3))
    both = ca.vmap(ndimage.correlate)
    close(both(ca.asarray(x), ca.asarray(w)), np.stack(list(map(scipy.ndimage.correlate, x, w))))
    assert launches_of(both, ca.asarray(x), ca.asarray(w)) == 1
    expected = np.stack([scipy.ndimage.maximum_filter(each, 3) for each in x])
    close(ca.vmap(lambda x: ndimage.maximum_filter(x, 3))(ca.asarray(x)), expected)


@slow
def test_nested_batches():
    x, w = randoms((3, 11, 20), (4, 2, 3))
    expected = np.array([[scipy.ndimage.convolve(image, each) for each in w] for image in x])
    x, w = ca.asarray(x), ca.asarray(w)
    close(ca.vmap(ca.vmap(ndimage.convolve, (None, 0)), (0, None))(x, w), expected)
    close(ca.vmap(ca.vmap(ndimage.convolve, (0, None)), (None, 0))(x, w), expected.swapaxes(0, 1))


@slow
def test_in_a_loop_and_under_jit():
    (x,) = randoms((2, 15, 22))

    def step(module, x):
        return module.median_filter(x, 3) + module.generic_filter(module.laplace(x), np.mean, 2) / 8

    expected = np.stack([step(scipy.ndimage, step(scipy.ndimage, each)) for each in x])
    twice = ca.jit(ca.vmap(lambda x: ca.fori_loop(0, 2, lambda i, x: step(ndimage, x), x)))
    close(twice(ca.asarray(x)), expected)


def jacobian_of(linear, x):
    """Of a function that is linear but for a constant, from its values at the unit vectors."""
    units = np.eye(x.size).reshape(-1, *x.shape)
    columns = np.stack([linear(unit) - linear(0 * unit) for unit in units], -1)
    return columns.reshape(*columns.shape[:-1], *x.shape)


@slow
@pytest.mark.parametrize("mode", ["reflect", "mirror", "wrap", "nearest", "constant"])
def test_gradients_for_the_image_and_the_weights(mode):
    x, w, g = randoms((2, 6, 3), (5, 4), (2, 6, 3), dtype=float)  # the window is longer than the first axis
    options = {"mode": mode, "cval": 1.5, "origin": (1, -1), "axes": (0, 1)}
    by_x = jacobian_of(lambda x: scipy.ndimage.convolve(x, w, **options), x)
    by_w = jacobian_of(lambda w: scipy.ndimage.convolve(x, w, **options), w)

    def convolved(x, w):
        return ndimage.convolve(x, w, **options)

    primals = ca.asarray(x), ca.asarray(w)
    for_x, for_w = ca.grad(lambda x, w: (convolved(x, w) * ca.asarray(g)).sum(), (0, 1))(*primals)
    close(for_x, np.tensordot(g, by_x, 3), 1e-12)
    close(for_w, np.tensordot(g, by_w, 3), 1e-12)
    tangent = ca.jvp(convolved, primals, (ca.asarray(g), primals[1]))[1]
    close(tangent, np.tensordot(by_x, g, 3) + np.tensordot(by_w, w, 2), 1e-12)


@slow
def test_gradients_of_a_batch_of_weights():
    x, w = randoms((3, 5, 6), (3, 2, 3), dtype=float)
    matrices = [jacobian_of(partial(scipy.ndimage.correlate, image), w[0]) for image in x]
    expected = np.stack([matrix.sum((0, 1)) for matrix in matrices])
    x, w = ca.asarray(x), ca.asarray(w)
    close(ca.grad(lambda w: ca.vmap(ndimage.correlate)(x, w).sum())(w), expected, 1e-12)
    close(ca.vmap(ca.grad(lambda x, w: ndimage.correlate(x, w).sum(), 1))(x, w), expected, 1e-12)


@slow
def test_generic_filter_has_its_functions_gradient():
    (x,) = randoms((6, 7))
    gradient = ca.grad(lambda x: ndimage.generic_filter(x, ca.max, 3, mode="wrap").sum())(ca.asarray(x))
    close(gradient, (scipy.ndimage.maximum_filter(x, 3, mode="wrap") == x[..., None, None]).sum((2, 3)))


@slow
def test_second_derivatives():
    x, w = randoms((4, 5), (3,), dtype=float)

    def smoothed(module, x):
        return module.uniform_filter(module.gaussian_filter(x, 1, order=(0, 1)), (2, 40), mode="mirror")

    matrix = jacobian_of(lambda x: smoothed(scipy.ndimage, x), x)
    hessian = ca.hessian(lambda x: (smoothed(ndimage, x) ** 2).sum() / 2)(ca.asarray(x))
    close(hessian, np.einsum("abij,abkl->ijkl", matrix, matrix), 1e-12)
    matrix = jacobian_of(lambda w: scipy.ndimage.correlate1d(x, w, 0), w)
    gradient = ca.grad(lambda w: (ndimage.correlate1d(ca.asarray(x), w, 0) ** 2).sum() / 2)
    for jacobian in (ca.jacrev, ca.jacfwd):
        close(jacobian(gradient)(ca.asarray(w)), np.einsum("abi,abj->ij", matrix, matrix), 1e-12)


@slow
def test_gradient_of_a_complex_filter():
    x, imaginary = randoms((4, 5), (4, 5))
    weights = np.array([[1 + 2j, -1j, 3]])
    matrix = jacobian_of(lambda x: scipy.ndimage.correlate(x + 1j * imaginary, weights).imag, x)
    gradient = ca.grad(lambda x: ndimage.correlate(x + 1j * ca.asarray(imaginary), weights).imag.sum())(ca.asarray(x))
    close(gradient, matrix.sum((0, 1)))


def test_other_filters_refuse_a_gradient():
    x = ca.asarray(*randoms((5, 6)))
    with pytest.raises(TypeError, match="maximum_filter has no gradient"):
        ca.grad(lambda x: ndimage.maximum_filter(x, 3).sum())(x)
    with pytest.raises(TypeError, match="maximum_filter has no gradient"):
        ca.jvp(lambda x: ndimage.maximum_filter(x, 3), (x,), (x,))
