"""Arrays of more than 2³¹ elements, which take too long on a CPU. `wide_indices` covers their kernels there."""

import pytest

import clarrays as ca

SIZE = 2**31 + 2


@pytest.fixture
def flags():
    device = ca.default_device()
    if device.kind != "gpu" or device.max_buffer_bytes < 2 * SIZE or device.memory_bytes < 8 * SIZE:
        pytest.skip("needs a GPU with 16 GiB")
    flags = ca.zeros(SIZE, bool)
    flags[-1] = True
    yield flags
    del flags
    ca.free_cached_memory()


def test_maps_reductions_and_indices(flags):
    assert int(flags.argmax()) == flags.nonzero()[0].item() == SIZE - 1
    assert int((~flags).sum()) == SIZE - 1
    assert flags[[SIZE - 1, 2**31, -1]].tolist() == [True, False, True]
    assert flags.cumsum(dtype="uint8")[-2:].tolist() == [0, 1]
    assert ca.repeat(flags[-2:], SIZE // 2)[SIZE // 2 - 1 :][:2].tolist() == [False, True]
