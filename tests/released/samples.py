"""What `tools/record_release.py` stores, and the NumPy values that it must open as.

Stored pickles name this module and its functions, as they would a user's. Add to it, but rename and change nothing.
"""

from functools import partial
from operator import attrgetter, methodcaller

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
# The other distributions, with parameters for each of their algorithms.
DISTRIBUTIONS = [
    *(("beta", 0.5, 0.25), ("beta", 2, 3), ("binomial", 10, 0.25), ("binomial", 1000, 0.75), ("chisquare", 3)),
    *(("dirichlet", [0.5, 2, 3]), ("f", 4, 9), ("gamma", 0.5, 2), ("gamma", 3, 2), ("geometric", 0.125)),
    *(("gumbel", 1, 2), ("hypergeometric", 7, 5, 4), ("hypergeometric", 700, 500, 400), ("laplace", 1, 2)),
    *(("logistic", 1, 2), ("lognormal", 0, 0.5), ("logseries", 0.75), ("multinomial", 20, _WEIGHTS)),
    *(("multivariate_hypergeometric", [7, 5, 9], 8), ("multivariate_normal", [1, 2], [[2, 1], [1, 3]])),
    *(("negative_binomial", 5, 0.25), ("noncentral_chisquare", 3, 2), ("noncentral_f", 4, 9, 2), ("pareto", 3)),
    *(("poisson", 3), ("poisson", 300), ("power", 3), ("rayleigh", 2), ("standard_cauchy",), ("standard_t", 5)),
    *(("triangular", 1, 2, 5), ("vonmises", 0.5, 2), ("wald", 1, 2), ("weibull", 1.5), ("zipf", 2)),
]
DISTRIBUTION_DRAWS = {
    f"{name}{parameters}": methodcaller(name, *parameters, size=3) for name, *parameters in DISTRIBUTIONS
}
DRAWS |= DISTRIBUTION_DRAWS | {
    "permuted": lambda rng: rng.permuted(ca.arange(10).reshape(2, 5), axis=1),
    "spawn": lambda rng: rng.spawn(2)[1].random(5),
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


def affine_tangent(primals, tangents):
    return affine(*primals), 5 * tangents[0]


def _with_forward_rule():
    function = ca.custom_jvp(affine)
    function.defjvp(affine_tangent)
    return function


def squares(x):
    return (x * x).sum()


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
    "custom_jvp": (_with_forward_rule, affine),
    "checkpoint": (lambda: ca.checkpoint(affine), affine),
    "grad": (lambda: ca.grad(squares), lambda x: 2 * x),
    "value_and_grad": (lambda: ca.value_and_grad(squares), lambda x: (squares(x), 2 * x)),
    "jacfwd": (lambda: ca.jacfwd(squares), lambda x: 2 * x),
    "jacrev": (lambda: ca.jacrev(squares), lambda x: 2 * x),
    "vectorize": (lambda: ca.vectorize(affine), affine),
    "vmap": (lambda: ca.vmap(squares, in_axes=1), lambda x: (x * x).sum(0)),
}


def _vector():
    return ca.asarray([4, 1], "float32")


def _of_diagonal(name):
    return lambda: getattr(ca.linalg, name)(ca.diag(_vector()))


def _solved(result):
    return [*result.x.tolist(), bool(result.success), "Converged" in result.message]


def _random_state():
    state = ca.random.RandomState(SEED)
    state.rand(5)
    return state


# Other things that users get and keep: how each is made, a use of it, and what that gives.
OBJECTS = {
    "eig": (_of_diagonal("eig"), lambda r: abs(r.eigenvectors) @ r.eigenvalues.real, [4, 1]),
    "eigh": (_of_diagonal("eigh"), lambda r: abs(r.eigenvectors) @ r.eigenvalues, [4, 1]),
    "qr": (_of_diagonal("qr"), lambda r: r.Q @ r.R, [[4, 0], [0, 1]]),
    "svd": (_of_diagonal("svd"), lambda r: r.U * r.S @ r.Vh, [[4, 0], [0, 1]]),
    "slogdet": (_of_diagonal("slogdet"), lambda r: r.sign * r.logabsdet, np.log(4)),
    "poly1d": (lambda: ca.poly1d(_vector()), attrgetter("coeffs"), [4, 1]),
    "bfloat16": (lambda: _vector().astype("bfloat16"), lambda x: [*x.tolist(), x.dtype == "bfloat16"], [4, 1, True]),
    "csr_matrix": (lambda: ca.sparse.csr_matrix(MATRIX), lambda m: m * np.ones(6, "float32"), MATRIX.sum(1)),
    "tree": (lambda: ca.tree.flatten({"a": 0, "b": [0, 0]})[1], lambda t: t.unflatten([1, 2, 3])["b"], [2, 3]),
    "RandomState": (_random_state, lambda state: state.rand(5) - _random_state().rand(5), np.zeros(5)),
    "minimize": (lambda: ca.optimize.minimize(squares, _vector()), _solved, [0, 0, True, True]),
    "least_squares": (lambda: ca.optimize.least_squares(affine, _vector()), _solved, [-0.5, -0.5, True, True]),
    "solve_ivp": (
        lambda: ca.integrate.solve_ivp(lambda t, y: 0 * y + t, (0, 2), _vector(), t_eval=[2]),
        lambda r: [*r.y[:, 0].tolist(), r.success, "end" in r.message],
        [6, 3, True, True],
    ),
}
