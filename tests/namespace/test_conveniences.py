"""NumPy's functions that are short array code over the others: grids, editing, bits, histograms and the like."""

import io
import itertools
import pickle

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca


def filled_in(fill, x, mask, values):
    x = x.copy()
    fill(x, mask, values)
    return x


def flattened(histogram):
    return [histogram[0], *histogram[1]]


# Of a namespace and a (6, 7) matrix. These have a fixed shape, and gradients.
SMOOTH = {
    "r_": lambda xp, x: [
        xp.r_[1:4, 0, x[0], -1:1:5j],
        xp.r_["1,2,0", x[0], x[1]],
        xp.r_["0,3,-2", x, x],
        xp.r_["-1", x],
    ],
    "c_": lambda xp, x: [xp.c_[x, x[:, 0], 0:6], xp.c_[1, x[0, 0]], xp.c_["0", x[0], x[1]]],
    "block": lambda xp, x: [xp.block([[x, x[:, :2]], [x[0], 1, 2]]), xp.block([[[x]], [[x]]]), xp.block(x)],
    "insert": lambda xp, x: [
        xp.insert(x, 2, x[:, 0], axis=1),
        xp.insert(x, [2], x[:, :3], axis=1),
        xp.insert(x, xp.asarray(-1), x[:2], axis=0),
        xp.insert(x, xp.asarray([6, 1, -6, 1]), x[:4], axis=0),
        xp.insert(x, slice(1, 9, 3), 0),
        xp.insert(x, [], 0),
    ],
    "shapes": lambda xp, x: [
        xp.resize(x, (5, 19)),
        xp.resize(x.T, 3),
        xp.diagflat(x[:2], -1),
        *xp.dsplit(x[None], [2]),
    ],
    "rollaxis": lambda xp, x: [xp.rollaxis(x[None], axis, start) for axis in (0, -1) for start in (-1, 0, 1, 3)],
    "masks": lambda xp, x: [
        filled_in(f, x, x.T > 0, v) for f in (xp.place, xp.putmask) for v in (x[0, :5].copy(), 3, x)
    ],
    "steps": lambda xp, x: [xp.ediff1d(x, x[0], 0), xp.unwrap(x * 9), xp.unwrap(x, 1.5, 0, period=2)],
    "products": lambda xp, x: [xp.matvec(x, x[:3]), xp.vecmat(x[:, 0], x[None])],
    "geomspace": lambda xp, x: [xp.geomspace(x[0], x[0] * 9, 4, axis=1), xp.geomspace(x[0, 0] ** 2, 3, 3, False)],
    "piecewise": lambda xp, x: [
        xp.piecewise(x, [x < 0, x < -1], [lambda y, by: y * by, 7, lambda y, by: xp.sqrt(y)], by=3),
        xp.piecewise(x[0, 0], x[0, 0] > 0, [xp.exp, xp.sin]),
    ],
    "applying": lambda xp, x: [
        xp.apply_along_axis(lambda line, k: xp.outer(line, line[:k]), 1, x.reshape(2, 3, 7), 2),
        xp.apply_along_axis(xp.sum, 0, x),
        xp.apply_over_axes(xp.sum, x[None], [0, -1]),
    ],
    "weights": lambda xp, x: [xp.histogram2d(x[0], x[1], [2, 3], [(-2, 2), (-1, 1)], weights=x[2])[0]],
}
OTHERS = {
    "grids": lambda xp, x: [
        xp.mgrid[:3, 1:7:2],
        xp.mgrid[0:1:0.3, -1:1:4j, 2:3:1j],
        xp.mgrid[x.min() : x.max() : 5j],
        xp.mgrid[5:0:-2],
        *xp.ogrid[:2, 0:1:3j],
        xp.r_[xp.ones(1, "float32"), 2, 0.5],
        xp.fromfunction(lambda i, j, k: i * k + j, (2, 3), k=10),
    ],
    "indices": lambda xp, x: [
        *xp.diag_indices(3, 3),
        *xp.diag_indices_from(x[:, :6]),
        *xp.tril_indices_from(x, 1),
        *xp.triu_indices_from(x, -2),
        *xp.mask_indices(4, xp.triu, 1),
        xp.ravel_multi_index(xp.nonzero(x > 0), x.shape),
        xp.ravel_multi_index(([[-3], [9]], [-1, 8], 1), (4, 5, 2), ("wrap", "clip", "raise"), "F"),
    ],
    "selections": lambda xp, x: [
        xp.extract(x > 0, x.T),
        xp.setxor1d(xp.round(x[:3], 1), xp.round(x[3:], 1)),
        xp.insert(x[0], x[0] > 0, 9),
        *(xp.trim_zeros(xp.pad(x, 2), *how) for how in [(), ("f",), ("B", 1)]),
        xp.trim_zeros(x[0] * 0),
    ],
    "bits": lambda xp, x: [
        *(xp.packbits(x > 0, axis, order) for axis in (None, 0) for order in ("big", "little")),
        *(xp.unpackbits(x.view("uint8"), 0, count) for count in (None, 0, 5, -3, 60)),
        xp.unpackbits(x.view("uint8"), bitorder="little"),
    ],
    "complex": lambda xp, x: [
        xp.sort_complex(x),
        xp.real_if_close(x + 1e-15j),
        xp.real_if_close(x + 1e-9j),
        xp.vecmat(x[0] * 1j, x.T),
        xp.geomspace(-1j, -1000j, 4),
    ],
    "integers": lambda xp, x: [xp.unwrap([0, 1, 2, -1, 0, 2, 4, 0], period=period) for period in (4, 5)],
    "histograms": lambda xp, x: [
        *flattened(xp.histogramdd(x.reshape(-1, 3), (2, 3, xp.asarray([-1, 0, 0.5])), density=True)),
        *flattened(xp.histogramdd([x[0], x[1] / 0], 2, [None, (0, 1)])),
        *flattened(xp.histogramdd(x[0])),
        *xp.histogram2d(x[0], x[1], [-2, 0, 1, 2]),
    ],
}
SLOW = ("complex", "steps", "integers", "selections", "geomspace")  # they build the most kernels


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOW)) for x in SMOOTH | OTHERS])
def test_as_in_numpy(name, rng):
    compare((SMOOTH | OTHERS)[name], sample(rng, (6, 7), "float64"), ulps=32, scale=1)


def joined(name):
    return lambda xp, x: xp.concatenate(SMOOTH[name](xp, x), None)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMOOTH)
def test_gradients_and_batches(name, rng):
    x = sample(rng, (2, 6, 7), "float64")
    check_gradients(joined(name), x[0])
    expected = np.stack([joined(name)(np, each) for each in x])
    assert_same(ca.jit(ca.vmap(lambda x: joined(name)(ca, x)))(x), expected, ulps=32, scale=1)


def test_numpys_own_functions_stay_on_the_device():
    x = ca.arange(1.0, 5.0)
    for result in [np.block([x, x]), np.insert(x, 1, 0), np.polyval([1, 2], x), np.matvec(x[None], x)]:
        assert isinstance(result, ca.CLArray)
    assert isinstance(np.fromfunction(lambda i: i, (2,), like=x), ca.CLArray)


def test_large_arrays(rng):
    x, places = sample(rng, 70_001, "float64"), rng.integers(-70_001, 70_002, 5003)
    compare(lambda xp, x, places: xp.insert(x, places, x[:5003]), x, places)
    compare(lambda xp, x: xp.unpackbits(xp.packbits(x > 0)), x)
    compare(lambda xp, x: xp.histogram2d(x, x[::-1], (31, 17), [(-1, 1), (-2, 2)])[0], x)


def test_a_function_that_reads_or_changes_things_is_called_for_each_line(rng):
    def calls(xp, x):
        seen, own, total = [], np.random.default_rng(0), xp.zeros(())

        def counting(line):
            seen.append(1)
            return line * len(seen)

        def adding(line):
            total[...] += 1
            line[0] = 5
            return total * 1

        functions = [lambda line: line[0] if line[0] > 0 else 0.0, counting, lambda line: line + own.random(), adding]
        functions.append(lambda line: line[line.argmax() : line.argmax() + 3].min())
        return [*(xp.apply_along_axis(function, 0, x) for function in functions), x]

    compare(calls, sample(rng, (3, 4), "float64"))
    counted = ca.apply_along_axis(lambda line, count: line * next(count), 0, ca.ones((2, 2)), itertools.count())
    assert counted.tolist() == [[0, 1], [0, 1]]


def test_apply_along_axis_with_results_whose_length_depends_on_values():
    def calls(xp, x):
        functions = [lambda p: xp.polymul(p, p), lambda p: xp.polydiv(p, [1.0, 0, 0])[1], xp.roots]
        return [xp.apply_along_axis(function, 1, x) for function in functions]

    compare(calls, np.array([[0.0, 0, 2], [0, 0, 3]]))


def test_piecewise_polynomials_under_jit():
    pieces = ca.jit(lambda x: ca.piecewise(x, [x > 0], [lambda t: ca.polyval([1, 2, 3], t)]))
    assert pieces(ca.asarray([-1.0, 1, 2])).tolist() == [0, 6, 11]


def test_a_pure_function_is_called_for_all_lines_at_once():
    x = ca.ones((500, 3))
    with ca.profile() as p:
        assert ca.apply_along_axis(lambda line: line.sum(), 1, x).shape == (500,)
    assert len(p.kernels) < 5


def test_sources_on_the_host(tmp_path):
    np.arange(6.0).tofile(path := tmp_path / "numbers")
    compare(
        lambda xp: [
            xp.fromfile(path, offset=8, count=3),
            xp.frombuffer(b"abcdef", ">u2", offset=2).astype("uint16"),
            xp.fromiter((k * k for k in range(4)), "int8"),
            xp.fromstring("1, 2.5", sep=","),
            xp.genfromtxt(io.StringIO("1,,3\n4,5,6"), delimiter=","),
        ]
    )
    ca.arange(3).dump(path)
    assert pickle.loads(path.read_bytes()).tolist() == [0, 1, 2]


def test_questions_and_text(rng):
    host = sample(rng, (40, 50))
    x = ca.asarray(host)
    for ask in [
        lambda xp, x: (xp.isfortran(x), xp.isfortran(x.T), xp.common_type(x), xp.min_scalar_type(x[0, 0])),
        lambda xp, x: [xp.require(x, None, flags) is x for flags in (None, "CW", ["F_CONTIGUOUS"], "o")],
        lambda xp, x: xp.require(xp.broadcast_to(x, (2, 40, 50)), requirements="W").flags.writeable,
        lambda xp, x: (xp.array_str(x, precision=2), xp.array_str(x[0, 0, ...]), xp.format_float_positional(x[0, 0])),
        lambda xp, x: [xp.array2string(x, separator=",", threshold=9, edgeitems=edge) for edge in (1, 2, 20)],
        lambda xp, x: xp.array_repr(x[0, :2], precision=1).removeprefix("CLArray").removeprefix("array"),
        lambda xp, x: xp.einsum_path("ij,kj,kl", x, x, x),
        lambda xp, x: (xp.divmod.nargs, xp.add.signature, xp.frexp.resolve_dtypes((x.dtype, None, None))),
        lambda xp, x: xp.add.resolve_dtypes((x.dtype, float, None)),
    ]:
        assert ask(ca, x) == ask(np, host)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda xp, x: xp.block([[x], x])),
        (TypeError, lambda xp, x: xp.block([(x, x)])),
        (ValueError, lambda xp, x: xp.block([[], x])),
        (IndexError, lambda xp, x: xp.insert(x, xp.asarray([0, 5]), 0)),
        (TypeError, lambda xp, x: xp.insert(x, 1.5, 0)),
        (ValueError, lambda xp, x: xp.insert(x, [0, 1], [1, 2, 3])),
        (ValueError, lambda xp, x: xp.place(x, x > 0, [])),
        (ValueError, lambda xp, x: xp.putmask(x, [True], 0)),
        (TypeError, lambda xp, x: xp.putmask(x.astype(int), x > 0, x)),
        (TypeError, lambda xp, x: xp.ediff1d(x.astype(int), 0.5)),
        (ValueError, lambda xp, x: xp.geomspace(x, 1)),
        (ValueError, lambda xp, x: xp.asarray_chkfinite(x + np.inf)),
        (ValueError, lambda xp, x: xp.ravel_multi_index(([1], [-1]), (2, 2))),
        (TypeError, lambda xp, x: xp.packbits(x)),
        (ValueError, lambda xp, x: xp.piecewise(x, [x > 0], [1, 2, 3])),
        (ValueError, lambda xp, x: xp.histogramdd([x, x], [2, 2, 2])),
        (ValueError, lambda xp, x: xp.matvec(x, x)),
        (ValueError, lambda xp, x: xp.apply_along_axis(xp.sum, 1, x[:0, None])),
        (ValueError, lambda xp, x: xp.r_[x, "0"]),
        (ValueError, lambda xp, x: xp.add.reduceat(x[None], [0], None)),
        (OverflowError, lambda xp, x: xp.unwrap(x.astype("uint16"), period=100)),
        (KeyError, lambda xp, x: xp.require(x, requirements="Z")),
        (TypeError, lambda xp, x: xp.polyval(3, x)),
    ],
)
def test_errors_as_in_numpy(error, call):
    for xp in (np, ca):
        x = xp.arange(4.0)
        with pytest.raises(error):
            call(xp, x)
        assert x.tolist() == [0, 1, 2, 3]


def test_assigning_a_shape():
    x = ca.arange(6.0)
    view = x[:]
    x.shape = (2, -1)
    x[1, 0] = 9
    assert x.shape == (2, 3) and view.tolist() == [0, 1, 2, 9, 4, 5]
    with pytest.raises(ValueError, match="size 6"):
        x.shape = 4
    with pytest.raises(AttributeError, match="copy"):
        x.T.shape = 6

    def square(x):
        y = x * x
        x.shape = (3, 2)
        return y.sum() + x[2, 0]

    assert ca.grad(square)(x).tolist() == [[0, 2, 4], [18, 9, 10]]
    for transform in (ca.jit, ca.vmap):
        with pytest.raises(TypeError, match="reshape"):
            transform(square)(x)


def test_jit_sees_a_new_shape_of_a_captured_array():
    x, y, z = (ca.ones((2, 3)) for _ in range(3))
    in_list, in_tuple = [y], (z,)
    shapes = ca.jit(lambda: [x + 1, ca.stack(in_list)[0], ca.zeros(in_tuple[0].shape)])
    shapes()
    for place, array in enumerate([x, y, z]):
        array.shape = (3, 2)
        assert shapes()[place].shape == (3, 2)
