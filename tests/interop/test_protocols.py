"""NumPy's protocols, pickles, files, DLPack and pyopencl."""

import base64
import copy
import ctypes
import inspect
import io
import pickle

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import scipy.sparse
import scipy.special
from conftest import disguised
from helpers import DTYPES, assert_same, sample

import clarrays as ca
from clarrays import interop
from clarrays._interop.dlpack import _capsule_address


def scipys(name):
    """The ufunc itself, which SciPy wraps when SCIPY_ARRAY_API is set."""
    return inspect.unwrap(getattr(scipy.special, name))


def test_numpy_and_scipy_calls_stay_on_the_device(rng):
    host = sample(rng, (20, 30), "float64") + 3
    calls = [np.sin, np.mean, np.linalg.norm, np.add.reduce, np.ones_like, scipys("gammaln"), scipys("psi")]
    calls += [lambda x: np.concatenate([x, host]), lambda x: scipys("betaln")(x, 2), lambda x: np.dot(x, x.T)]
    calls += [lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 0), lambda x: np.arange(3, like=x)]
    x = ca.asarray(host)
    for call in calls:
        with ca.profile() as p:
            found = call(x)
        assert not [t for t in p.transfers if t.direction == "to_host"]
        assert_same(found, call(host), ulps=64, scale=1)


@pytest.mark.parametrize("call", [np.emath.sqrt, scipys("airy"), np.isnat])
def test_what_is_not_there_never_runs_on_the_host(call):
    with pytest.raises(TypeError):
        call(ca.eye(3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_pickles_files_and_dlpack(dtype, rng):
    host = sample(rng, (3, 5), dtype).T
    x, file = ca.asarray(host), io.BytesIO()
    ca.save(file, x)
    file.seek(0)
    with ca.use_device(disguised(name="another")) as other:
        reopened = pickle.loads(pickle.dumps(x))
    assert reopened.device is other
    for found in (reopened, ca.load(file), ca.from_dlpack(host), ca.from_dlpack(x)):
        assert_same(found, host)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), host)


def test_copies_archives_and_refusals(tmp_path):
    x = ca.arange(3.0)
    for twin in (copy.copy(x), copy.deepcopy([x])[0]):
        assert ca.array_equal(twin, x) and not ca.shares_memory(twin, x)
    ca.savez(tmp_path / "both", x, named=x + 1)
    assert {name: y.tolist() for name, y in ca.load(tmp_path / "both.npz").items()} == {
        "arr_0": [0, 1, 2],
        "named": [1, 2, 3],
    }
    ca.savetxt(tmp_path / "text", x)
    assert ca.array_equal(ca.loadtxt(tmp_path / "text"), x)
    with pytest.raises(TypeError, match="mask"):
        x + np.ma.masked_less([1, 2, 3], 2)
    with pytest.raises(BufferError):
        ca.from_dlpack(np.ones(3), copy=False)
    with pytest.raises(BufferError):
        np.from_dlpack(x.to_device(disguised(kind="gpu")), device="cpu", copy=False)
    if x.device.kind == "cpu":
        np.from_dlpack(x[::-1], device="cpu", copy=False)[0] = 7
        assert (x + 0).tolist() == [0, 1, 7]
    assert pickle.loads(pickle.dumps([ca.exp, ca.divmod, ca.special.psi])) == [ca.exp, ca.divmod, ca.special.psi]


def test_dlpack_can_export_the_buffer_itself():
    x = ca.arange(6, dtype="float32")[2::2]
    capsule = x.__dlpack__()
    words = (ctypes.c_int64 * 6).from_address(_capsule_address(capsule, b"dltensor"))
    stride = ctypes.c_int64.from_address(words[4]).value
    del x
    ca.zeros(6, "float32")  # would take the buffer, if the capsule did not hold it
    host = np.empty(3, "float32")
    cl.enqueue_copy(interop.queue(), host, cl.Buffer.from_int_ptr(words[0]), src_offset=words[5])
    assert words[1] & 0xFF == 4 and host[::stride].tolist() == [2, 4]


@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize("to_host", [False, True])
def test_a_capsule_says_where_it_is_and_whether_it_is_a_copy(to_host, copy):
    x = ca.arange(6, dtype="float32")
    if to_host and copy is False and x.device.kind != "cpu":
        pytest.skip("only a CPU lends its memory")
    capsule = x.__dlpack__(max_version=(1, 0), dl_device=(1, 0) if to_host else None, copy=copy)
    flags, data, device = (ctypes.c_int64 * 6).from_address(_capsule_address(capsule, b"dltensor_versioned"))[3:]
    assert (device & 0xFF, device >> 32) == ((1, 0) if to_host else x.__dlpack_device__())
    is_copy = copy is not False if to_host else bool(copy)
    assert flags == 2 * is_copy
    assert to_host or (data == interop.to_pyopencl(x).base_data.int_ptr) != is_copy


def test_numpy_must_ask_for_the_host():
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(ca.arange(3))


STORED = """
gASVtAEAAAAAAACMCGNsYXJyYXlzlIwHQ0xBcnJheZSTlIwWbnVtcHkuX2NvcmUubXVsdGlhcnJheZSMDF9yZWNvbnN0cnVjdJSTlIwFbnVtcHmUjAdu
ZGFycmF5lJOUSwCFlEMBYpSHlFKUKEsBSwKFlGgGjAVkdHlwZZSTlIwCZjSUiYiHlFKUKEsDjAE8lE5OTkr/////Sv////9LAHSUYolDCAAAgD8AAABA
lHSUYoWUUpSMD2NsYXJyYXlzLnNwYXJzZZSMCWJzcl9hcnJheZSTlGgFaAhLAIWUaAqHlFKUKEsBSwFLAUsCh5RoEolDCAAAQEAAAIBAlHSUYmgFaAhL
AIWUaAqHlFKUKEsBSwGFlGgPjAJpNJSJiIeUUpQoSwNoE05OTkr/////Sv////9LAHSUYolDBAAAAACUdJRiaAVoCEsAhZRoCoeUUpQoSwFLA4WUaCiJ
QwwAAAAAAAAAAAEAAACUdJRih5RLAksChpSGlFKUjA9jbGFycmF5cy5yYW5kb22UjAlHZW5lcmF0b3KUk5QpgZR9lCiMA2tleZSKCP+RZ23lji1njAVk
cmF3c5RLAXVih5Qu
"""


def test_a_stored_pickle_still_opens():
    """Users keep these, so this one is never written again."""
    x, matrix, rng = pickle.loads(base64.b64decode(STORED))
    assert_same(x, np.float32([1, 2]))
    assert matrix.blocksize == (1, 2) and matrix.toarray().tolist() == [[0, 0], [3, 4]]
    assert rng.integers(1000, size=3).tolist() == [17, 23, 333]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")  # from pyopencl's own kernels
def test_pyopencl_shares_memory_both_ways():
    x = ca.arange(12, dtype="float32").reshape(3, 4)
    theirs = interop.to_pyopencl(x[1:])
    with ca.profile() as p:
        theirs *= 2
        back = interop.from_pyopencl(theirs.T)
    assert not p.transfers and not p.kernels and ca.shares_memory(back, x)
    assert back.tolist() == x[1:].T.tolist() and x[2, 3] == 22

    made = cl.array.to_device(interop.queue(), np.arange(3))
    index = interop.from_pyopencl(made)
    assert x[index].shape == (3, 4)
    made += 1  # behind the back of the bounds check
    with pytest.raises(IndexError):
        x[index]
    assert interop.from_pyopencl(interop.to_pyopencl(x[:0])).shape == (0, 4)


def test_an_array_from_the_users_own_context():
    context = cl.Context([interop.queue().device])
    queue = cl.CommandQueue(context)
    theirs = cl.array.to_device(queue, np.ones(5, "float32"))
    ours = interop.from_pyopencl(theirs)
    ours += ca.arange(5, dtype="float32", device=ours.device)
    assert theirs.get().tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="in your context"):
        ours + ca.ones(5)
