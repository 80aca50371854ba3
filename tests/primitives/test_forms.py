"""A kernel that the driver refuses gives way to a plainer one."""

import itertools

import numpy as np
import pyopencl as cl
import pytest
from conftest import claiming

import clarrays as ca
from clarrays._primitives.matmul import tilings as matmul_tilings
from clarrays._runtime import programs, tuning_file
from clarrays._runtime.families import NVIDIA
from clarrays._runtime.queue import Queue
from clarrays._runtime.templates import render


class Driver:
    """The default device as a new GPU, whose driver refuses what a test tells it to."""

    def __init__(self, monkeypatch):
        self.fails_to_build = lambda source: False
        self.fails_to_launch = lambda name, group: False
        self.refusals = []
        build = Queue.build

        def building(queue, source):
            if self.fails_to_build(source.text()):
                self.refusals.append(source.text())
                raise cl.RuntimeError("BUILD_PROGRAM_FAILURE")
            return build(queue, source)

        def launching(commands, kernel, items, group, offset=None):
            if self.fails_to_launch(kernel.function_name, group[0]):
                self.refusals.append(kernel)
                raise cl.RuntimeError("OUT_OF_RESOURCES")
            return cl.enqueue_nd_range_kernel(commands, kernel, items, group, offset)

        monkeypatch.setattr(Queue, "build", building)
        monkeypatch.setattr("clarrays._runtime.driver.enqueue_nd_range_kernel", launching)
        monkeypatch.setattr(programs, "render", render)  # NVIDIA's sources must not be saved as portable ones

    def use(self, **traits):
        plain = {"is_serial": False, "compute_units": 4, "ptx_level": 0, "vendor": 0}
        return ca.use_device(claiming(**plain | traits))


@pytest.fixture
def driver(monkeypatch):
    return Driver(monkeypatch)


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def kernels_of(function, *hosts):
    """The kernels that `function` runs, once its result has been compared with NumPy's."""
    arrays = [ca.asarray(host) for host in hosts]
    with ca.profile() as profile:
        result = function(*arrays)
    np.testing.assert_array_equal(result.get(), getattr(function, "__wrapped__", function)(*hosts))
    return profile.kernels


def names_of(function, *hosts):
    return [run.name for run in kernels_of(function, *hosts)]


def product(a, b):
    return a @ b


def test_matrix_units_give_way_to_tiles_and_are_asked_for_once(driver):
    driver.fails_to_build = lambda source: "asm" in source
    with driver.use(ptx_level=90):
        for size in (64, 48):
            a = whole_numbers(size, size, dtype=np.float16)
            assert names_of(product, a, a) == ["matmul_tiled"]
    assert len(driver.refusals) == 1 and "matmul_mma" in driver.refusals[0]


@pytest.mark.slow
@pytest.mark.skipif(ca.default_device()._capabilities.family != "", reason="needs a device of no such family")
@pytest.mark.parametrize("family", ["rdna3", "arc-b"])
def test_another_cards_matrix_units_do_not_build(driver, family):
    a = whole_numbers(64, 64, dtype=np.float16)
    with driver.use(family=family):
        assert names_of(product, a, a) == ["matmul_tiled"]


@pytest.mark.slow
def test_tuned_then_nvidias_then_portable_tiles_then_dots(driver):
    tuned = dict.fromkeys(("large", "tiny"), matmul_tilings.Tiling(16, 16, 8, 2, 2)._asdict())
    driver.fails_to_launch = lambda name, group: name == "matmul_tiled"
    with driver.use(tuned_for=NVIDIA), tuning_file.assuming({"matmul": {"float32": tuned}}):
        a, b = whole_numbers(1024, 512), whole_numbers(512, 512)
        assert names_of(product, a, b) == names_of(product, a[:1020], b) == ["matmul_dots"]
    assert len(set(driver.refusals)) == len(driver.refusals) >= 3


@pytest.mark.skipif(not ca.default_device()._capabilities.is_serial, reason="needs a CPU")
def test_a_cpus_tiles_give_way_to_dots(driver):
    driver.fails_to_launch = lambda name, group: name == "matmul_cpu"
    with driver.use(is_serial=True):
        assert names_of(product, whole_numbers(20, 30), whole_numbers(30, 40)) == ["matmul_dots"]


@pytest.mark.sampled(2)
@pytest.mark.skipif(ca.default_device().max_group_size < 1024, reason="needs groups of 1024")
@pytest.mark.parametrize(
    ("understated", "reported", "launched", "chosen"),
    [(False, 256, 1024, 256), (True, 256, 1024, 1024), (True, 1024, 256, 256)],
)
def test_large_groups_give_way(driver, monkeypatch, understated, reported, launched, chosen):
    def limit(kernel, which, device):
        return reported if which == cl.kernel_work_group_info.WORK_GROUP_SIZE else 0

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", limit)
    driver.fails_to_launch = lambda name, group: group > launched
    with driver.use(kind="gpu", exceeds_its_limits=understated):
        (run,) = kernels_of(product, whole_numbers(300), whole_numbers(300, 200))
    assert f"reqd_work_group_size({chosen}," in run.source


@pytest.mark.parametrize(("understated", "name"), [(False, "map_add"), (True, "map_add_tiled")])
def test_too_much_local_memory_is_refused_unless_the_driver_understates_it(driver, monkeypatch, understated, name):
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda kernel, which, device: 49_280)
    with driver.use(exceeds_its_limits=understated, local_memory_bytes=49_152):
        assert names_of(lambda x: x + x.T, whole_numbers(40, 40)) == [name]


def test_a_tiled_map_that_does_not_build_gives_way(driver):
    driver.fails_to_build = lambda source: "map_add_tiled" in source
    with driver.use():
        for size in (40, 4):
            assert names_of(lambda x: x + x.T, whole_numbers(size, size)) == ["map_add"]
    assert len(driver.refusals) == 1


def test_the_plainest_forms_error_reaches_the_user_and_is_not_remembered(driver):
    with driver.use():
        x = ca.asarray(whole_numbers(40, 40))
        driver.fails_to_build = lambda source: True
        with pytest.raises(cl.Error):
            x + x.T
        driver.fails_to_build = lambda source: False
        assert names_of(lambda x: x + x.T, whole_numbers(40, 40)) == ["map_add"]


@pytest.mark.slow
def test_nvidias_votes_and_atomics_give_way(driver):
    driver.fails_to_build = lambda source: "asm" in source
    with driver.use(ptx_level=90):
        assert "radix_move" in names_of(np.sort, whole_numbers(3000, dtype=np.int8))
        assert len(driver.refusals) == 1

        totals = ca.zeros(2, np.float32)
        ca.add.at(totals, [0, 1, 1], 1.5)
        assert totals.tolist() == [1.5, 3] and len(driver.refusals) == 2

        a, out = whole_numbers(16, 4096), ca.empty((16, 16), np.float32)
        with ca.profile() as profile:
            ca.matmul(ca.asarray(a), ca.asarray(a).T, out=out)
        np.testing.assert_array_equal(out.get(), a @ a.T)
        assert profile.kernels[-1].name == "matmul_tiled" and "cmpxchg" in profile.kernels[-1].source


@pytest.mark.slow
@pytest.mark.parametrize("refused", [False, True])
def test_a_staged_sparse_product_gives_way(driver, refused):
    driver.fails_to_launch = lambda name, group: refused and name == "spmm_padded"
    dense, x = whole_numbers(4, 200), whole_numbers(200, 128)
    with driver.use():
        sparse = ca.sparse.csr_array((dense.ravel(), np.tile(np.arange(200), 4), np.arange(5) * 200))
        names = names_of(lambda x: (dense if isinstance(x, np.ndarray) else sparse) @ x, x)
    assert names[-1] == ("spmm_rows" if refused else "spmm_padded")


@pytest.mark.sampled(1)
@pytest.mark.parametrize("stage", ["build", "launch"])
@pytest.mark.parametrize(
    "function",
    [lambda x: abs(x * 2) + x, lambda x: x - (x * 2).max(axis=1, keepdims=True), lambda x: (x * 2).max(axis=0)],
    ids=["map", "rows", "reduction"],
)
def test_a_fused_kernel_gives_way_to_its_operations(driver, stage, function):
    driver.fails_to_build = lambda source: stage == "build" and "fused_" in source
    driver.fails_to_launch = lambda name, group: name.startswith("fused_")
    jitted = ca.jit(function)
    with driver.use():
        for _ in range(2):
            names = names_of(lambda x: (function if isinstance(x, np.ndarray) else jitted)(x), whole_numbers(6, 40))
            assert len(names) > 1 and not any("fused" in name for name in names)
    assert len(driver.refusals) == 2  # with packed arguments, and without


def test_refused_and_accepted_fused_kernels_share_values_and_writes(driver):
    def function(x, y):
        shared = x * 2
        first = abs(shared) + y
        y[1:] += shared[:-1]
        return first + (shared.T + y).max(axis=0)

    hosts = whole_numbers(6, 6), whole_numbers(6, 6)[::-1].copy()
    expected_y = hosts[1].copy()
    expected = function(hosts[0], expected_y)
    for turn in (0, 1):
        fused = itertools.count(turn)
        driver.fails_to_build = lambda source, fused=fused: "fused_" in source and next(fused) % 2
        with driver.use():
            x, y = map(ca.asarray, hosts)
            np.testing.assert_array_equal(ca.jit(function)(x, y).get(), expected)
            np.testing.assert_array_equal(y.get(), expected_y)
    assert len(driver.refusals) >= 2


@pytest.mark.parametrize("understated", [False, True])
def test_a_replay_with_packed_arguments_gives_way(driver, understated):
    driver.fails_to_build = lambda source: "PackedWords" in source
    with driver.use(exceeds_its_limits=understated):
        assert not any("PackedWords" in run.source for run in kernels_of(ca.jit(abs), whole_numbers(300)))
    assert driver.refusals


@pytest.mark.slow
def test_packing_arguments_hides_none_of_a_kernels_own_names(driver):
    mask = np.arange(300) % 3 == 0
    with driver.use():
        last = kernels_of(ca.jit(lambda x: x[mask]), whole_numbers(300))[-1]
    assert last.name == "mask_compress" and "PackedWords" in last.source
