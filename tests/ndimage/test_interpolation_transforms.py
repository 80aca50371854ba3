"""Interpolation under gradients, `vmap` and `jit`."""

import numpy as np
import pytest
import scipy.ndimage

import clarrays as ca
from tests.helpers import assert_same, check_gradients

pytestmark = pytest.mark.slow
SHAPE = 24, 27
MATRIX, OFFSET = np.array([[0.913, 0.217], [-0.171, 1.093]]), np.array([-2.3137, 1.7219])


def ndimage(xp):
    return ca.ndimage if xp is ca else scipy.ndimage


@pytest.fixture
def image(rng):
    if not ca.default_device().has_float64:
        pytest.skip("finite differences need float64")
    return rng.normal(size=SHAPE)


@pytest.mark.parametrize("mode", ["constant", "mirror", "reflect", "wrap", "grid-wrap", "nearest"])
def test_gradients_of_map_coordinates(rng, image, mode):
    def sampled(xp, image, coordinates):
        return ndimage(xp).map_coordinates(image, coordinates, mode=mode, cval=2)

    check_gradients(sampled, image, rng.uniform(-40, 60, (2, 301)), order=2, tolerance=1e-5)


def test_gradients_of_a_matrix_and_an_offset(image):
    def warped(xp, image, matrix, offset):
        return ndimage(xp).affine_transform(image, matrix, offset, order=1, mode="grid-constant", cval=2)

    hosts = image, MATRIX, OFFSET
    check_gradients(warped, *hosts, tolerance=1e-4)
    directions = [np.cos(x) for x in hosts]
    _, tangent = ca.jvp(lambda *arrays: warped(ca, *arrays), hosts, tuple(directions))
    ahead, behind = (
        warped(np, *(x + step * way for x, way in zip(hosts, directions, strict=True))) for step in (1e-8, -1e-8)
    )
    np.testing.assert_allclose(tangent.get(), (ahead - behind) / 2e-8, atol=1e-5)


def test_a_homogeneous_matrix_on_the_device(image):
    def warped(xp, rows):
        matrix = xp.concatenate([rows, xp.asarray([[0.0, 0, 1]])])
        return ndimage(xp).affine_transform(image, matrix, order=1, mode="grid-constant")

    check_gradients(warped, np.c_[MATRIX, OFFSET], tolerance=1e-4)
    jitted = ca.jit(lambda matrix: ca.ndimage.affine_transform(image, matrix, order=1, mode="grid-constant", cval=7))
    assert_same(jitted(ca.eye(3)), np.asarray(image))
    with pytest.raises(ValueError, match="bottom row"):
        jitted(ca.ones((3, 3)))


def test_gradients_of_a_diagonal_and_a_shift(image):
    def warped(xp, image, scales, distances):
        return ndimage(xp).shift(ndimage(xp).affine_transform(image, scales, mode="mirror"), distances, mode="mirror")

    check_gradients(warped, image, MATRIX.diagonal().copy(), OFFSET, tolerance=1e-5)


def test_the_transpose_in_several_rounds_and_in_order(rng):
    image, coordinates = rng.normal(size=SHAPE).astype("float32"), rng.uniform(0, 23, (2, 150_001)).astype("float32")
    weights = rng.normal(size=150_001).astype("float32")
    gradient = ca.grad(lambda x: (ca.ndimage.map_coordinates(x, coordinates, prefilter=False) * weights).sum())
    with ca.deterministic():
        ordered = gradient(image).get()
        assert_same(gradient(image), ordered)
    assert_same(gradient(image), ordered, 64, abs(ordered).max())
    sampled = scipy.ndimage.map_coordinates(image, coordinates, np.float64, prefilter=False)
    np.testing.assert_allclose(np.vdot(ordered.astype(float), image), sampled @ weights, atol=1e-2)


def test_vmap(rng):
    images, offsets = rng.normal(size=(3, *SHAPE)).astype("float32"), rng.normal(size=(3, 2)).astype("float32")

    def warped(xp):
        return lambda image, offset: ndimage(xp).affine_transform(image, MATRIX, offset)

    assert_same(ca.vmap(warped(ca))(images, offsets), list(map(warped(np), images, offsets)), 16, 4)
    gradient = ca.grad(lambda image, offset: (warped(ca)(image, offset) ** 2).sum())
    expected = [gradient(images[0], offset).get() for offset in offsets]
    assert_same(ca.vmap(gradient, (None, 0))(ca.asarray(images[0]), offsets), expected, 64, 8)


def test_the_maps_after_it_are_fused(rng):
    host = rng.normal(size=SHAPE).astype("float32")
    image, coordinates = ca.asarray(host), rng.uniform(0, 23, (2, 999)).astype("float32")
    function = ca.jit(lambda image, at: ca.ndimage.map_coordinates(image, at, order=1) * 2 + at[0])
    at = ca.asarray(coordinates)
    assert_same(
        function(image, at), scipy.ndimage.map_coordinates(host, coordinates, order=1) * 2 + coordinates[0], 4, 30
    )
    with ca.profile() as profile:
        function(image, at)
    assert len(profile.kernels) == 1


def test_registration_under_jit():
    rows, columns = np.indices(SHAPE, "float32")
    image = np.exp(-((rows - 11) ** 2 + (columns - 13) ** 2) / 18)
    target = ca.asarray(scipy.ndimage.shift(image, [1.3, -2.1], mode="mirror"))
    loss = ca.grad(lambda distances, image: ((ca.ndimage.shift(image, distances, mode="mirror") - target) ** 2).sum())
    step = ca.jit(lambda distances, image: distances - 0.2 * loss(distances, image))
    distances, image = ca.zeros(2, "float32"), ca.asarray(image)
    for _ in range(20):
        distances = step(distances, image)
    np.testing.assert_allclose(distances.get(), [1.3, -2.1], atol=1e-4)
