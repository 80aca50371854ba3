"""Subscripts with arrays, read, written and differentiated."""

import numpy as np
import pytest
from helpers import DTYPES, INTEGERS, assert_same, check_gradients, compare, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import views

import clarrays as ca


@st.composite
def subscripts(draw, shape, outer=False):
    """Every kind of item, with index arrays that broadcast unless they are for outer indexing."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    length = draw(st.sampled_from([3, 1, 0, 6]))
    items, axis, has_ellipsis = [], 0, False
    while axis < len(shape) and (not items or draw(st.integers(0, 5))):
        kind, size = draw(st.sampled_from("aamsi.n0ab")), shape[axis]
        if kind == "a" and size:
            extent = draw(st.sampled_from([(length,), (2, 1), (), (1,), (2, length)]))
            items.append(rng.integers(-size, size, extent, draw(st.sampled_from(["int64", "int8"]))))
        elif kind == "m":
            covered = shape[axis : axis + draw(st.integers(1, 3))]
            count = np.prod(covered)
            chosen = rng.integers(count + 1) if outer else length if length <= count else 1
            items.append((rng.permutation(count) < chosen).reshape(covered))
            axis += len(covered) - 1
        elif kind == "i" and size:
            items.append(draw(st.integers(-size, size - 1)))
        elif kind == "." and not has_ellipsis:
            has_ellipsis = True
            items.append(...)
            axis += draw(st.integers(0, len(shape) - axis)) - 1
        elif kind in "nb":
            items.append(None if kind == "n" else True)
            continue
        else:
            items.append(draw(st.slices(size)))
        axis += 1
    return (*items, *[slice(None)] * (len(shape) - axis if has_ellipsis else 0))


def placed(key, draw):
    """The key with each array on the device, on the host or as a list."""
    moves = [ca.asarray, np.asarray, lambda array: array.tolist() if array.size else array]
    return tuple(draw(st.sampled_from(moves))(item) if isinstance(item, np.ndarray) else item for item in key)


def check_subscript(view, where, read, write):
    """`where` holds the position in the base of each element that the subscript should select."""
    host = view.base("float64")
    assert_same(read(view.of(ca.asarray(host))), host.ravel()[where])
    values = np.asarray(-1.0 - np.arange(where.size).reshape(where.shape))
    weights = np.asarray(host % 5 + 1)

    def program(base, values):
        taken = read(view.of(base)) * 1
        write(view.of(base), values)
        return taken, base

    (_, written), pullback = ca.vjp(program, host, values)
    winner = np.full(host.size, -1)
    for update, target in enumerate(where.ravel()):
        winner[target] = update
    hit = winner >= 0
    assert_same(written, np.where(hit, np.append(values, 0)[winner], host.ravel()).reshape(host.shape))

    for_base, for_values = pullback((values, weights))
    expected = np.bincount(where.ravel(), values.ravel(), host.size) + weights.ravel() * ~hit
    assert_same(for_base, expected.reshape(host.shape))
    assert_same(for_values, np.bincount(winner[hit], weights.ravel()[hit], where.size).reshape(where.shape) * 1.0)


@pytest.mark.parametrize("count", [25, pytest.param(120, marks=pytest.mark.slow)])
def test_random_subscripts(count):
    drawn = given(views(min_rank=1, sizes=(3, 2, 1, 5, 4, 0)), st.data())(check_a_random_subscript)
    settings(max_examples=count)(drawn)()


def check_a_random_subscript(view, data):
    key = data.draw(subscripts(view.shape))
    ours = placed(key, data.draw)
    try:
        where = np.asarray(view.of(view.base("int64"))[key])
    except IndexError:
        with pytest.raises(IndexError):
            view.of(ca.asarray(view.base()))[ours]
    else:
        check_subscript(view, where, lambda x: x[ours], lambda x, values: x.__setitem__(ours, values))


def one_axis_at_a_time(array, key):
    used = sum(np.ndim(i) if np.asarray(i).dtype == bool else i is not None and i is not ... for i in key)
    axis, skipped = 0, array.ndim - used
    for item in key:
        if item is ...:
            axis += skipped
            continue
        before = array.ndim
        consumed = np.ndim(item) if np.asarray(item).dtype == bool else int(item is not None)
        array = np.asarray(array[(*[slice(None)] * axis, item)])
        axis += array.ndim - before + consumed
    return array


@pytest.mark.slow
@given(views(min_rank=1, max_rank=3, sizes=(3, 2, 1, 5)), st.data())
@settings(max_examples=50)
def test_random_outer_subscripts(view, data):
    key = data.draw(subscripts(view.shape, outer=True))
    ours = placed(key, data.draw)
    where = one_axis_at_a_time(view.of(view.base("int64")), key)
    check_subscript(view, where, lambda x: x.oindex[ours], lambda x, values: x.oindex.__setitem__(ours, values))


def last_wins(x, key, values):
    """NumPy does not promise which duplicate wins, so the winners are found with `maximum.at`."""
    winner = np.full(x.shape, -1)
    np.maximum.at(winner, key, np.arange(values.size).reshape(values.shape))
    return np.where(winner >= 0, values.ravel()[winner], x)


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "make_key",
    [
        lambda i, mask: np.s_[:, i(131, 301), :],
        lambda i, mask: np.s_[:, 1::2, i(67, 90)],
        lambda i, mask: np.s_[i(29, 50_001), i(131, 50_001), i(67, 50_001)],
        lambda i, mask: np.s_[i(29, 700), 3, i(67, 700)],
        lambda i, mask: np.s_[i(29, (40, 1)), :, i(67, 70)],
        lambda i, mask: np.s_[(mask((29, 131, 67)),)],
        lambda i, mask: np.s_[::-1, mask((131, 67))],
    ],
)
def test_large_subscripts(each_form, make_key, rng):
    host = sample(rng, (29, 131, 67))
    key = make_key(lambda size, count: rng.integers(-size, size, count), lambda shape: rng.random(shape) < 0.3)
    on_device = tuple(ca.asarray(item) if isinstance(item, np.ndarray) else item for item in key)
    x = ca.asarray(host)
    assert_same(x[on_device], host[key])
    values = sample(rng, host[key].shape)
    x[on_device] = values
    assert_same(x, last_wins(host, key, values))


@pytest.mark.parametrize("targets", [1, 5, 300_000])
def test_the_last_of_many_duplicates_wins_in_a_large_array(each_form, targets, rng):
    host, index = np.zeros(1_000_003, "float32"), rng.choice(rng.integers(0, 1_000_003, targets), 100_001)
    x, values = ca.asarray(host), sample(rng, index.shape)
    x[index] = values
    assert_same(x, last_wins(host, index, values))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_of_values(dtype, rng):
    def use(xp, x, mask):
        taken = x[[4, 0, 4]], x[mask]
        x[[1, 2]] = x[[3, 4]]
        x[mask] = x[mask][::-1]
        x[[0]] = 1
        return *taken, x

    compare(use, sample(rng, 9, dtype), sample(rng, 9, "bool"))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_dtype_of_index(dtype):
    index = np.array([127, 0, 127, 5], dtype)

    def use(xp, x, index):
        x[index] = x[:4] - 9
        return x[index]

    compare(use, np.arange(300.0), index)


@pytest.mark.slow
def test_assigned_values_broadcast_cast_and_overlap(rng):
    def use(xp, x):
        x[[0, 2, 0]] = xp.arange(5) / 2
        x[:, [1, 3]] = x[:, [3, 1]]
        x[range(1, 5)] = x[:4]
        x[x > 1] = 7.9
        x[:, x[0] > 0] = xp.ones((1, 1))
        x[[1, 1], [2, 2]] += 1
        x[x[:, 0] % 5] = [[[3]]]
        x[[]] = 1
        return x

    compare(use, sample(rng, (5, 5), "int16") // 5000)


def test_an_index_that_is_also_the_destination():
    x = ca.asarray(np.roll(np.arange(70_001), 1))
    x[x] = ca.arange(70_001)
    assert_same(x, np.roll(np.arange(70_001), -1))


@pytest.mark.parametrize("bad", [3, -4, 2**40, -(2**63)])
@pytest.mark.parametrize("place", [np.asarray, ca.asarray, list])
def test_an_index_out_of_range_is_refused_and_writes_nothing(bad, place):
    x, index = ca.zeros((2, 3)), place([0] * 5000 + [bad, 1])
    message = f"index {bad} is out of bounds for axis 1 with size 3"
    for use in (
        lambda: x[None, 0, index],
        lambda: x.__setitem__((..., index), 1),
        lambda: x.oindex[[0], index],
        lambda: ca.add.at(x, (0, index), 1),
        lambda: x.take(index, 1),
    ):
        with pytest.raises(IndexError, match=message):
            use()
    assert_same(x, np.zeros((2, 3)))


def test_an_index_is_checked_once_and_again_after_a_write():
    x, index = ca.arange(5), ca.asarray([1, 4])
    x[index]
    with ca.profile() as p:
        x[index]
    assert (len(p.kernels), p.transfers) == (1, [])
    with pytest.raises(IndexError, match="index 4"):
        x[:3][index]
    index[:1] += 4
    with pytest.raises(IndexError, match="index 5"):
        x[index]


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError),
        (lambda x: x[[True, False, True]], IndexError),
        (lambda x: x[[0.5]], IndexError),
        (lambda x: x["a"], IndexError),
        (lambda x: x[:0][[0]], IndexError),
        (lambda x: x.__setitem__([0, 1], [1, 2]), ValueError),
        (lambda x: x.__setitem__(x == 0, [1, 2]), ValueError),
        (lambda x: x.__setitem__(([0], [0]), [1, 2]), ValueError),
        (lambda x: x.diagonal().__setitem__([0], 1), ValueError),
    ],
)
def test_errors_are_numpys(use, error):
    for xp in (np, ca):
        x = xp.zeros((2, 3))
        with pytest.raises(error):
            use(x)
        assert not x.any()


def test_new_indices_and_sizes_compile_nothing(each_form, rng):
    def work(size, count):
        x, index = ca.ones((3, size, 5), "float32"), ca.asarray(rng.integers(0, size, count))
        x[:, index, :] = x[:, index, :] * 2
        ca.add.at(x, (slice(None), index), x[:, index])
        return x[x > 1], x.cumsum(1), index.cumsum()

    work(7, 4)
    with ca.profile() as p:
        for size, count in [(9, 2), (70_001, 3), (4, 70_001), (1031, 517)]:
            work(size, count)
    assert p.compiles == 0


def test_no_index_array_is_as_large_as_the_result(rng):
    x = ca.ones((300, 300, 5), "int8")
    rows, mask, counts = ca.asarray(rng.integers(0, 300, 400)), x > 0, ca.full(300, 4)
    reads = [
        lambda: x[:, rows, :],
        lambda: x.oindex[rows, rows, 0],
        lambda: x[mask],
        lambda: x[..., 0].repeat(counts, 1),
    ]
    for read in reads:
        with ca.profile() as p:
            result = read()
        assert p.peak_bytes < 1.1 * result.nbytes
    values = ca.ones((400, 400), "int8")
    with ca.profile() as p:
        x.oindex[rows, rows, 0] = values
    assert p.peak_bytes < values.nbytes / 10


def test_higher_order_gradients(rng):
    def program(xp, x, v):
        y = x[:, [2, 0, 2]] ** 2
        x[[1, 0, 1], 1:] = y[:, :2] * v
        x[x > 0.5] *= v[0]
        x[x < -1] = v[1]
        return xp.broadcast_to(x, (2, 3, 3))[[1, 1], :, [0, 2]] * x[0]

    check_gradients(program, sample(rng, (3, 3), "float64"), sample(rng, 2, "float64"), order=3)
    check_gradients(lambda xp, z: z[[2, 0, 2]] * z.real[[1]], sample(rng, 3, "complex128"), order=2)


def test_an_element_cannot_be_set_to_a_sequence():
    x = ca.zeros(3)
    with pytest.raises(ValueError, match=r"assignment.*sequence"):
        x[0] = [1.0]


@pytest.mark.parametrize("key", [slice(None), [0, 1, 2], [True] * 3])
def test_a_value_of_the_wrong_shape_is_named(key):
    with pytest.raises(ValueError, match=r"assignment.*\(2,\).*\(3,\)"):
        ca.zeros(3)[key] = [1.0, 2.0]


def test_nested_lists_of_device_indices():
    x, one = ca.arange(3.0), ca.asarray(1)
    assert x[[[one], [2]]].tolist() == x.take(((one,), (2,))).tolist() == [[1], [2]]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0), (0, 0)])
def test_an_empty_axis_of_a_mask_fits_any(shape):
    def read_and_write(xp, x, mask):
        x[mask] = 7
        return x[mask], x

    compare(read_and_write, np.ones((2, 3), "float32"), np.zeros(shape, bool))


def assigned(x, key, value):
    x[key] = value
    return x


AT_64_AXES = {
    "array": lambda xp, x, i: x[i],
    "two arrays": lambda xp, x, i: x[i, ..., i],
    "two arrays and a new axis": lambda xp, x, i: x[None, i, ..., i],
    "mask": lambda xp, x, i: x[i > 0],
    "deep index": lambda xp, x, i: x.ravel()[i.reshape(3, *[1] * 63)],
    "take": lambda xp, x, i: xp.take(x, i, axis=-1),
    "flat take": lambda xp, x, i: xp.take(x, i.reshape(3, *[1] * 63)),
    "assignment": lambda xp, x, i: assigned(x, i, x[::-1]),
}


@pytest.mark.parametrize("function", AT_64_AXES.values(), ids=AT_64_AXES)
def test_index_arrays_at_64_axes(function):
    x, i = np.arange(9, dtype=np.float32).reshape(3, *[1] * 62, 3), np.array([2, 0, 1])
    found = function(ca, ca.asarray(x), ca.asarray(i))
    expected = function(np, x, i)
    assert (found.shape, found.ravel().tolist()) == (expected.shape, expected.ravel().tolist())


def test_sorting_and_accumulation_at_64_axes():
    x = ca.asarray(np.float32([3, 1, 2]).reshape(*[1] * 63, 3))
    assert ca.take_along_axis(x, x.argsort(), -1).ravel().tolist() == [1, 2, 3]
    gradient = ca.grad(lambda x: ca.sort(x).ravel()[0])(x)
    assert gradient.shape == x.shape and gradient.ravel().tolist() == [0, 1, 0]
    ca.add.at(x, (..., [0, 0]), 1)
    assert x.ravel().tolist() == [5, 1, 2]


def test_no_array_has_65_axes():
    x = ca.zeros((1,) * 64, np.float32)
    for key in (None, [[0]], ([[[0]]], [0])):
        with pytest.raises(IndexError, match="64 axes"):
            x[key]
    shape = (1,) * 65
    for make in (ca.empty, x.reshape, lambda shape: ca.broadcast_to(x, shape), lambda shape: ca.array(x, ndmin=65)):
        with pytest.raises(ValueError, match="64"):
            make(shape)
    with pytest.raises(ValueError, match="64"):
        ca.expand_dims(x, 0)
