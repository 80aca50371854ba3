"""What users stored with a release opens whole."""

import dataclasses
import json
import pickle
import re
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from helpers import assert_same
from released import samples
from released.records import RELEASES, each_pickle, each_release, read

import clarrays as ca

POSITIVE = np.arange(1, 13, dtype="float32").reshape(3, 4) / 4
# These take a square root, which not every device rounds correctly.
NORMAL = re.compile("normal|randn")


def opened(file):
    return pickle.loads(file.read_bytes())


def assert_same_bytes(actual, expected):
    assert_same(actual, expected)
    assert actual.get().tobytes() == expected.tobytes()  # the sign of a zero too


def can_hold(host):
    return ca.default_device().has_float64 or host.dtype not in ("float64", "complex128")


@each_pickle("arrays")
def test_arrays(file):
    expected = samples.ARRAYS[file.stem](np)
    if not can_hold(expected):
        pytest.skip("needs float64")
    x = opened(file)
    assert_same_bytes(x, expected)
    assert x.flags.writeable


@each_pickle("uniques")
def test_named_tuples_of_arrays(file):
    found, expected = opened(file), samples.UNIQUES[file.stem](np)
    assert found._fields == expected._fields
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours, theirs)


@each_pickle("sparse")
def test_sparse_arrays(file):
    matrix, (kind, dense, options) = opened(file), samples.SPARSE[file.stem]
    assert type(matrix) is getattr(ca.sparse, f"{kind}_array")
    assert {name: getattr(matrix, name) for name in options} == options
    assert_same(matrix.toarray(), dense)


@pytest.mark.sampled(7)
@each_pickle("functions")
def test_functions(file):
    function, (make, reference) = opened(file), samples.FUNCTIONS[file.stem]
    assert type(function) is type(make())
    found, expected = function(ca.asarray(POSITIVE)), reference(POSITIVE)
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in (found, expected)), strict=True):
        assert_same(ours, theirs, ulps=8)


@pytest.mark.sampled(1)
@each_pickle("objects")
def test_other_objects(file):
    _, use, expected = samples.OBJECTS[file.stem]
    np.testing.assert_allclose(np.asarray(use(opened(file))), expected, atol=1e-5)


@each_pickle("functions", "*custom_?jp")
def test_a_custom_gradient_is_kept(file):
    function = opened(file)
    assert_same(ca.grad(lambda x: function(x).sum())(ca.asarray(POSITIVE)), np.full_like(POSITIVE, 5))


@each_release
def test_every_public_callable(release):
    for name, text in read(release, "callables").items():
        found = pickle.loads(text.encode("ascii"))
        # Where `ndarray` was another name for `CLArray`, it was pickled as that.
        expected = ca.CLArray if text.startswith("cclarrays\nCLArray\n") else resolve_name(name)
        # A method of the shared generator comes with a copy of that.
        assert getattr(found, "__func__", found) is getattr(expected, "__func__", expected), name


_FRESH = """
import json, pickle, sys
assert "clarrays" not in sys.modules
for text in json.load(sys.stdin):
    assert callable(pickle.loads(text.encode("ascii"))), text
"""


@pytest.mark.sampled(1)
@each_release
@pytest.mark.parametrize("first", ["clarrays.jit", "clarrays.sum", "clarrays.custom_vjp"])
def test_a_pickle_may_be_the_first_to_import_clarrays(release, first):
    """The module that it names was in a package that is gone, in the top one, or in one that remains."""
    stored = read(release, "callables")
    texts = json.dumps([stored[first], *stored.values()])
    subprocess.run([sys.executable, "-c", _FRESH], input=texts, text=True, check=True, timeout=120)


def test_no_stand_in_hides_a_module():
    package = Path(ca.__file__).parent
    for name, module in list(sys.modules.items()):
        if name.startswith("clarrays._") and not hasattr(module, "__file__"):
            spec = PathFinder.find_spec(name.split(".")[-1], [str(package.joinpath(*name.split(".")[1:-1]))])
            assert spec is None or spec.origin is None, name  # a leftover folder of bytecode is no module
            assert not hasattr(module, "no_such_name")


@each_release
def test_npy(release):
    x = ca.load(release / "transposed.npy")
    assert_same_bytes(x, samples.ARRAYS["transposed"](np))
    assert x.flags.f_contiguous


@each_release
@pytest.mark.parametrize("file", ["arrays.npz", "compressed.npz"])
def test_npz(release, file):
    with ca.load(release / file) as archive:
        assert set(archive) == {each.stem for each in (release / "arrays").iterdir()}
        for name in archive:
            if can_hold(expected := samples.ARRAYS[name](np)):
                assert_same_bytes(archive[name], expected)


@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(
            each, name, id=f"{each.name}-{name}", marks=[pytest.mark.slow] * (name in samples.DISTRIBUTION_DRAWS)
        )
        for each in RELEASES
        for name in read(each, "streams")
    ],
)
def test_streams(release, name):
    stream = read(release, "streams")[name]
    ulps = 4 if NORMAL.search(name) and ca.default_device().kind != "cpu" else 0
    if name in samples.DISTRIBUTION_DRAWS:
        ulps = 32  # the driver's logarithms and powers round in their own ways
    for found, which in zip(samples.drawn_twice(name), ["first", "second"], strict=True):
        assert_same(found, np.array(stream[which], stream["dtype"]), ulps, scale=ulps and 1)


@each_release
def test_a_generator_goes_on_where_it_was(release):
    generator = opened(release / "generator.pickle")
    assert type(generator) is ca.random.Generator
    assert_same(samples.DRAWS["random"](generator), read(release, "streams")["random"]["second"])


def tuning_path(platform, device):
    """Where users' files are, under the cache folder."""
    return f"tuning/{re.sub('[^a-z0-9]+', '-', f'{platform} {device}'.lower()).strip('-')}.json"


@each_release
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_tuning_file_is_used(release, each_form, tmp_path, monkeypatch):
    def source_of_a_product():
        x = ca.asarray(np.ones((1024, 8), "float32"), device=dataclasses.replace(device))  # it has read no file yet
        with ca.profile() as p:
            assert_same(x @ x.T, np.full((1024, 1024), 8, "float32"))
        return p.kernels[0].source

    stored, device = read(release, "tuning"), ca.default_device()
    assert tuning_path(stored["platform"], stored["device"]) == stored["path"]
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    untuned = source_of_a_product()
    file = tmp_path / tuning_path(device.platform, device.name)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(stored["content"]), encoding="utf-8")
    assert source_of_a_product() != untuned
