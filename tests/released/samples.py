"""What `tools/record_release.py` stores, and the NumPy values that it must open as.

Stored pickles name this module and its functions, as they would a user's. Add to it, but rename and change nothing.
"""

from functools import partial

import numpy as np

import clarrays as ca

SEED = 20260101
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


def values(dtype):
    """A matrix that holds the extremes of `dtype`."""
    dtype = np.dtype(dtype)
    x = (np.arange(12) * 7 % 5).astype(dtype)
    if dtype.kind in "iu":
        x[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtype.kind in "fc":
        x /= 3 + 1j if dtype.kind == "c" else 3
        x[:5] = np.finfo(dtype).max, np.finfo(dtype).tiny, -0.0, -np.inf, np.nan
    return x.reshape(3, 4)


def _block(xp):
    return xp.asarray(np.arange(24, dtype="float32").reshape(2, 3, 4))


# Functions of a namespace, `numpy` or `clarrays`.
ARRAYS = {
    **{dtype: lambda xp, dtype=dtype: xp.asarray(values(dtype)) for dtype in DTYPES},
    "transposed": lambda xp: _block(xp).T,
    "permuted": lambda xp: _block(xp).transpose(1, 0, 2),
    "strided": lambda xp: _block(xp)[1:, ::-1, 1::2],
    "broadcast": lambda xp: xp.broadcast_to(_block(xp)[0, 1], (3, 4)),
    "no_axes": lambda xp: _block(xp)[1, 2, 3, ...],
    "empty": lambda xp: _block(xp)[:, :0],
}
UNIQUES = {
    name: lambda xp, name=name: getattr(xp, name)(xp.asarray(values("int32")))
    for name in ("unique_all", "unique_counts", "unique_inverse")
}

MATRIX = np.array([[1, 0, 0, 0, 2, 3], [0, 4, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 0, 0, 5, 0, 0]], "float32")
# The format, the dense values and the constructor's options.
SPARSE = {
    "csr": ("csr", MATRIX, {}),
    "csr_complex": ("csr", MATRIX * np.complex64(1 - 2j), {}),
    "csr_empty": ("csr", MATRIX * 0, {}),
    "csc": ("csc", MATRIX, {}),
    "coo": ("coo", MATRIX, {}),
    "bsr": ("bsr", MATRIX, {"blocksize": (2, 3)}),
}


def _shuffled(rng):
    x = ca.arange(9)
    rng.shuffle(x)
    return x


_WEIGHTS = [0.5, 0.125, 0.0, 0.0625, 0.25, 0.0625]  # exact in float32 as well
# Functions of a generator. Each is recorded twice in a row, which also fixes how many draws it takes.
DRAWS = {
    "random": lambda rng: rng.random(5),
    "random float32": lambda rng: rng.random((2, 3), "float32"),
    "uniform": lambda rng: rng.uniform(-2, 6, 5),
    "standard_normal": lambda rng: rng.standard_normal(5),
    "standard_normal float32": lambda rng: rng.standard_normal(5, "float32"),
    "normal": lambda rng: rng.normal(1, 2, 5),
    "exponential": lambda rng: rng.exponential(2, 5),
    "integers": lambda rng: rng.integers(-5, 1000, 5),
    "integers uint8": lambda rng: rng.integers(0, 255, 5, "uint8", endpoint=True),
    "integers uint64": lambda rng: rng.integers(0, 2**64, 5, "uint64"),
    "permutation": lambda rng: rng.permutation(9),
    "shuffle": _shuffled,
    "choice": lambda rng: rng.choice(100, 5),
    "choice without replacement": lambda rng: rng.choice(9, 5, replace=False),
    "choice with weights": lambda rng: rng.choice(6, 9, p=_WEIGHTS),
    "choice with weights, without replacement": lambda rng: rng.choice(6, 4, replace=False, p=_WEIGHTS),
}
# Functions of `clarrays.random`, after its `seed`.
SHARED_DRAWS = {
    "rand": lambda random: random.rand(2, 3),
    "randn": lambda random: random.randn(5),
    "randint": lambda random: random.randint(-5, 1000, 5),
}


def drawn_twice(name):
    if name in DRAWS:
        draw, source = DRAWS[name], ca.random.default_rng(SEED)
    else:
        draw, source = SHARED_DRAWS[name], ca.random
        source.seed(SEED)
    return [draw(source), draw(source)]


def affine(x):
    return 2 * x + 1


@ca.jit
def decorated(x):
    return x * x - 3


def affine_forward(x):
    return affine(x), None


def affine_backward(residuals, g):
    """Not the true slope, so that a lost rule shows."""
    return (5 * g,)


def _with_rule():
    function = ca.custom_vjp(affine)
    function.defvjp(affine_forward, affine_backward)
    return function


# How each is made, and NumPy's equivalent for a matrix of positive floats.
FUNCTIONS = {
    "ufunc": (lambda: ca.sqrt, np.sqrt),
    "ufunc_method": (lambda: ca.add.reduce, np.add.reduce),
    "ufunc_with_two_outputs": (lambda: ca.modf, np.modf),
    "special_ufunc": (lambda: ca.special.expit, lambda x: 1 / (1 + np.exp(-x))),
    "jit": (lambda: ca.jit(affine), affine),
    "jit_as_decorator": (lambda: decorated, lambda x: x * x - 3),
    "jit_of_ufunc": (lambda: ca.jit(ca.sqrt), np.sqrt),
    "jit_of_sum": (lambda: ca.jit(ca.sum), np.sum),
    "jit_of_partial": (lambda: ca.jit(partial(ca.linalg.norm, axis=0)), partial(np.linalg.norm, axis=0)),
    "jit_of_custom_vjp": (lambda: ca.jit(_with_rule()), affine),
}
