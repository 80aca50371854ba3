"""Where NumPy gives a scalar, `+=` gives a new value. Where it gives a 0-d array, `+=` writes to that."""

import copy
import operator
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

import clarrays as ca
from clarrays._core.stack import run_in
from clarrays._core.trace import Trace
from clarrays._core.views import storage_of
from tests.helpers import assert_same

F32 = np.float32


def is_rebound(x):
    """Whether `+=` leaves the old value to whoever else holds it."""
    new = x
    new += x
    return new is not x


def test_a_running_time_is_kept_at_each_step():
    t, times = 0 * ca.asarray([1.0, 2.0]).min(), []
    for _ in range(3):
        t += 0.5
        times.append(t)
    assert ca.asarray(times).tolist() == [0.5, 1, 1.5]


def test_a_0d_array_changes_in_place():
    z, x = ca.zeros((), F32), ca.zeros(3, F32)
    alias, element = z, x[2, ...]
    z += 1
    element += 2
    assert (alias.item(), x.tolist()) == (1, [0, 0, 2])


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_every_operator_rebinds(name):
    def run(xp):
        old = xp.asarray([6, 1])[0]
        return old, getattr(operator, f"i{name}")(old, 2)

    for ours, theirs in zip(run(ca), run(np), strict=True):
        assert_same(ours, theirs)


def test_rebinding_promotes_and_broadcasts():
    def run(xp):
        x = xp.asarray([1, 2, 3])
        total, s, listed = x[0], x.sum(), x[1]
        total += 0.5
        s += x
        listed += [1, 2]
        x[2] += 0.5
        return total, s, listed, x

    for ours, theirs in zip(run(ca), run(np), strict=True):
        assert_same(ours, theirs)


# A sweep of the namespace. It is traced, so it builds no kernels.

ARGUMENTS = {
    "z": np.array(0.5, F32),
    "s": F32(0.5),
    "Z": np.array(1j, "complex64"),
    "S": np.complex64(1j),
    "I": np.array(1),
    "i": np.int64(1),
    "b": np.True_,
    "v": F32([0.25, 0.5, 2]),
    "o": F32([0.5]),
    "m": np.eye(3, dtype=F32) + 0.25,
    "0": 0,
    "1": 1,
    "f": 0.5,
    "e": (),
    "t": (3, 3),
}
CALLS = [
    *"zsZSIibvom",
    *("zz", "ss", "vv", "oo", "mm", "mv", "vs", "sv", "vf", "v0", "vi", "vI", "s0", "s1", "se", "ze", "oe", "ii", "it"),
    *("svv", "bss"),
]
NOT_SWEPT = {
    *("save", "savez", "savez_compressed", "savetxt", "load", "loadtxt", "genfromtxt", "dump", "tofile"),
    *("fromfile", "frombuffer", "fromstring", "ndarray", "resize", "setflags"),
    # For one number, NumPy's own result is an accident of how it is written.
    *("fftn", "ifftn", "polygamma", "conj", "conjugate", "base"),
}


def on_device(host):
    if isinstance(host, np.generic):
        return ca.asarray(host)[()]
    return ca.asarray(host) if isinstance(host, np.ndarray) else host


def as_list(result):
    return [y for x in result for y in as_list(x)] if isinstance(result, tuple | list) else [result]


def differences(ours, theirs):
    """For each call that both take: None, or how a result differs in kind or shares memory where it must not."""
    for letters in CALLS:
        try:
            expected = as_list(theirs(*(copy.copy(ARGUMENTS[letter]) for letter in letters)))
        except Exception:
            continue

        def call(letters=letters):
            given = [on_device(ARGUMENTS[letter]) for letter in letters]
            return [x for x in given if isinstance(x, ca.CLArray)], as_list(ours(*given))

        try:
            arrays, results = run_in(Trace(), call)
        except (TypeError, ValueError, IndexError):
            continue
        for x, host in zip(results, expected, strict=False):
            if not isinstance(x, ca.CLArray):
                continue
            shares = any(storage_of(x) is storage_of(y) and ca.isscalar(x) != ca.isscalar(y) for y in arrays)
            is_wrong = not x.ndim and ca.isscalar(x) == isinstance(host, np.ndarray)
            yield f"{letters}: kind" if is_wrong else f"{letters}: memory" if shares and x.flags.writeable else None


def method(name):
    def call(x, *arguments):
        member = getattr(x, name)
        return member(*arguments) if callable(member) else member

    return call


def pairs_of(ours, theirs):
    names = [name for name in ours.__all__ if callable(getattr(theirs, name, None))]
    return {name: (getattr(ours, name), getattr(theirs, name)) for name in names}


METHODS = [name for name in dir(np.ndarray) if not name.startswith("_") and hasattr(ca.CLArray, name)]
SWEPT = {
    "numpy": pairs_of(ca, np),
    "linalg": pairs_of(ca.linalg, np.linalg),
    "special": pairs_of(ca.special, scipy.special),
    "methods": {name: (method(name), method(name)) for name in METHODS},
    "ufunc methods": {
        f"{name}.{how}": (getattr(getattr(ca, name), how), getattr(getattr(np, name), how))
        for name in ("add", "subtract", "hypot", "logical_and")
        for how in ("reduce", "outer")
    },
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", SWEPT)
def test_results_are_scalars_where_numpys_are(part):
    found = {
        name: list(differences(ours, theirs))
        for name, (ours, theirs) in SWEPT[part].items()
        if name not in NOT_SWEPT and ours is not theirs
    }
    assert sum(map(len, found.values())) > 50
    assert not {name: wrong for name, each in found.items() if (wrong := list(filter(None, each)))}


EXPRESSIONS = [
    *("v[2]", "m[1, 2]", "v[2, ...]", "v[i]", "v[i, ...]", "m[i, 1]", "m[i, i]", "v[np.int8(1)]", "v.flat[1]"),
    *("z[()]", "z[...]", "s[()]", "s[...]", "next(iter(v))", "next(iter(v.flat))", "o.reshape(())"),
    *("-z", "z + z", "z < 1", "z ** 2", "divmod(z, 2)[1]", "v @ v", "v[:0] @ v[:0]", "round(s, 1)", "s == None"),
    *("s.astype('int32')", "z.astype('int32')", "s.astype(s.dtype, copy=False)", "s.view('int32')"),
    *("copy.copy(s)", "copy.deepcopy(s)", "copy.copy(z)", "xp.astype(s, 'int32')", "v.astype('float16').sum()"),
    *("xp.zeros(())", "xp.asarray(1.0)", "xp.full((), s)", "xp.where(z > 0, s, s)", "xp.select([z > 0], [s])"),
    *("xp.add(s, s, out=z)", "v.sum(out=z)", "v.sum(where=v > 0)", "v.max(initial=3)", "xp.tensordot(v, v, 1)"),
    *("xp.einsum('i,i', v, v)", "xp.einsum('ii', m)", "xp.einsum('i->', o)", "xp.einsum('', z)"),
    *("xp.linalg.multi_dot([v, m, v])", "xp.linalg.norm(m, 2)", "xp.linalg.norm(v, 3)", "xp.linalg.cond(m, 1)"),
    *("xp.average(v, weights=v, returned=True)[1]", "xp.quantile(v, 0.5, method='lower')", "xp.cov(v)"),
    *("xp.linspace(0, s, 3, retstep=True)[1]", "xp.apply_along_axis(xp.sum, 0, v)", "xp.polyval(v, s)"),
    *("rng.random()", "rng.random(())", "rng.normal(s)", "rng.integers(5)", "rng.integers(5, size=())"),
    *("rng.choice(v)", "rng.choice(3)", "rng.choice(3, replace=False)", "rng.choice(3, ())", "rng.poisson(2.0)"),
    *("rng.standard_normal(out=xp.zeros(()))", "xp.random.rand()", "xp.random.randn()", "xp.random.randint(3)"),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_are_scalars_where_numpys_are(expression):
    def evaluated(xp, convert):
        names = {letter: convert(ARGUMENTS[letter]) for letter in "zsivom"}
        return eval(expression, {"xp": xp, "np": np, "copy": copy, "rng": xp.random.default_rng(0), **names})

    expected = not isinstance(evaluated(np, copy.copy), np.ndarray)
    assert run_in(Trace(), lambda: is_rebound(evaluated(ca, on_device))) == expected


def test_sums_and_elements_of_sparse_arrays_are_scalars():
    a = ca.sparse.csr_array(ca.asarray([[1, 5], [0, 7]], F32))
    assert run_in(Trace(), lambda: is_rebound(a.sum()) and is_rebound(a[0, 1]))


@pytest.mark.parametrize(
    "as_array", [ca.asarray, ca.array, ca.CLArray, ca.atleast_1d, ca.ravel, lambda t: t[None], lambda t: t[...]]
)
def test_a_write_to_an_array_made_of_a_scalar_does_not_reach_it(as_array):
    t = ca.ones(2, F32).sum()
    made = as_array(t)
    made += 1
    assert (t.item(), made.item()) == (2, 3)


@pytest.mark.parametrize(
    "write",
    [
        "t[...] = 5",
        "t[()] = 5",
        "t[...] += 3",
        "t.fill(5)",
        "t.flat[0] = 5",
        "t.real = 5",
        "t.put(0, 5)",
        "ca.copyto(t, 5)",
        "ca.putmask(t, True, 5)",
        "ca.add.at(t, (), 3)",
        "assert ca.add(t, 3, out=t) is t",
        "ca.sum(v * v, out=t)",
        "ca.matmul(v, v, out=t)",
        "ca.vecdot(v, v, out=t)",
        "ca.einsum('i,i', v, v, out=t)",
        "ca.clip(t, 5, 6, out=t)",
        "ca.take(v + 3, 1, out=t)",
    ],
)
def test_an_explicit_write_changes_a_scalar(write):
    v = ca.asarray([1, 2], F32)
    t = v[1]
    exec(write, {"ca": ca, "t": t, "v": v})
    assert (t.item(), v.tolist()) == (5, [1, 2])


def test_a_pickle_keeps_the_kind():
    z = ca.asarray(F32(2))
    for x in (z, z[()]):
        loaded = pickle.loads(pickle.dumps(x))
        assert_same(loaded, F32(2))
        assert is_rebound(loaded) == is_rebound(x.copy())


# Under transforms


def doubled_plus_old(t):
    """3 * t for a scalar, and 4 * t for a 0-d array."""
    old = t
    t *= 2
    return t + old


def with_rules(f):
    custom = ca.custom_vjp(f)
    custom.defvjp(lambda t: (f(t), None), lambda _, g: (g,))
    return custom


def both_kinds():
    return ca.asarray(F32(1))[()], ca.asarray(F32(1))


def test_jit_tells_the_kinds_apart():
    f = ca.jit(doubled_plus_old)
    for _ in range(2):
        s, z = both_kinds()
        assert [f(s).item(), f(z).item(), s.item(), z.item()] == [3, 4, 1, 2]
        assert ca.jit(lambda s=s: doubled_plus_old(s))().item() == 3


def test_gradients_tell_the_kinds_apart():
    s, z = both_kinds()
    for x, slope in [(s, 3), (z, 4), (F32(1), 3), (np.array(1, F32), 4), (1.0, 3)]:
        gradient = ca.grad(doubled_plus_old)(x)
        assert gradient.item() == ca.jvp(doubled_plus_old, [x], [1.0])[1].item() == slope
        assert is_rebound(gradient) == (slope == 3)
    assert is_rebound(ca.hessian(ca.square)(s))


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "wrap",
    [
        ca.jit,
        ca.checkpoint,
        with_rules,
        lambda f: lambda t: ca.stop_gradient(f(t)),
        lambda f: lambda t: ca.cond(t > 0, f, f, t),
        lambda f: lambda t: ca.fori_loop(0, 2, lambda _, c: f(c), t),
    ],
)
def test_results_of_transforms_keep_their_kind(wrap):
    def check(t):
        assert is_rebound(wrap(ca.negative)(t)) and not is_rebound(wrap(ca.array)(t))
        assert is_rebound(wrap(copy.copy)(t)) == ca.isscalar(t)
        return t * 1

    for t in both_kinds():
        check(t)
        ca.grad(check)(t)
    ca.vmap(check)(ca.ones(2, F32))


def test_the_elements_of_a_mapped_or_scanned_vector_are_scalars():
    x = ca.asarray([1, 2], F32)
    assert ca.vmap(doubled_plus_old)(x).tolist() == [3, 6]
    assert ca.scan(lambda c, t: (c, doubled_plus_old(t)), None, x)[1].tolist() == [3, 6]
    assert ca.fori_loop(1, 3, lambda i, c: c + doubled_plus_old(i), 0).item() == 9
    assert x.tolist() == [1, 2]


def test_a_carry_may_change_its_kind():
    def step(c, _):
        old = c
        c += 1
        return c, old

    s, z = both_kinds()
    for init, seen in [(s, [1, 2]), (1.0, [1, 2]), (z, [2, 3])]:
        last, ys = ca.scan(step, init, length=2)
        assert (last.item(), ys.tolist()) == (3, seen)
    assert ca.fori_loop(0, 2, lambda _, c: c + 1, z).item() == 3
    assert ca.fori_loop(0, 2, lambda _, c: ca.where(c > 0, c + 1, c), s).item() == 3


# Comparisons with objects


@pytest.mark.sampled(2)
@pytest.mark.parametrize("other", [None, "a", object(), {1}, int])
def test_no_element_equals_an_object(other):
    host = F32([[0, 1, np.nan]])
    x = ca.asarray(host)
    assert_same(x == other, host == other)
    assert_same(other != x, other != host)
    assert ca.jit(lambda x: (x[x > 0] != other).sum())(x).item() == 1


def test_an_object_may_compare_itself_and_an_unknown_number_is_refused():
    class Anything:
        def __eq__(self, other):
            return "its own"

    x = ca.asarray(F32([0.5]))
    assert (x == Anything()) == "its own"
    with pytest.raises(TypeError, match="no dtype object"):
        operator.eq(x, Fraction(1, 2))
