"""NumPy on any GPU: differentiable N-d arrays on OpenCL.

The names in `__all__` are public. Modules and attributes that begin with an underscore are not.
"""

from typing import TYPE_CHECKING

from ml_dtypes import bfloat16
from numpy import (
    False_,
    True_,
    base_repr,
    binary_repr,
    bool,
    bool_,
    byte,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    double,
    dtype,
    dtypes,
    e,
    errstate,
    euler_gamma,
    exceptions,
    float16,
    float32,
    float64,
    floating,
    generic,
    get_printoptions,
    geterr,
    half,
    index_exp,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    iterable,
    long,
    longlong,
    nan,
    ndindex,
    newaxis,
    number,
    pi,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    seterr,
    short,
    signedinteger,
    single,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintc,
    uintp,
    ulong,
    ulonglong,
    unsignedinteger,
    ushort,
)

from clarrays import _methods  # noqa: F401 (importing it attaches the methods of arrays and ufuncs)
from clarrays._core.array import CLArray
from clarrays._core.namespaces import missing_names as _missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._interop import array_api as _array_api
from clarrays._interop import old_pickles as _old_pickles  # noqa: F401 (installs stand-ins for moved modules)
from clarrays._interop import protocols as _protocols
from clarrays._interop.array_api import (
    __array_namespace_info__,
    finfo,
    iinfo,
    iscomplexobj,
    isrealobj,
    ndim,
    shape,
    size,
)
from clarrays._interop.dlpack import from_dlpack
from clarrays._interop.files import (
    frombuffer,
    fromfile,
    fromiter,
    fromstring,
    genfromtxt,
    load,
    loadtxt,
    save,
    savetxt,
    savez,
    savez_compressed,
)
from clarrays._linalg.matrices import cross_along as cross
from clarrays._linalg.poly1d import poly1d, polyadd, polyder, polydiv, polyint, polymul, polysub, polyval
from clarrays._linalg.polynomials import poly, polyfit, roots
from clarrays._numpy.creation.conversion import (
    array,
    asarray,
    ascontiguousarray,
    asfortranarray,
    asnumpy,
    astype,
    copy,
    isfortran,
    require,
)
from clarrays._numpy.creation.filled import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from clarrays._numpy.creation.grids import (
    diag,
    diag_indices,
    diag_indices_from,
    diagflat,
    fill_diagonal,
    indices,
    mask_indices,
    ravel_multi_index,
    sliding_window_view,
    tri,
    tril,
    tril_indices,
    tril_indices_from,
    triu,
    triu_indices,
    triu_indices_from,
    unravel_index,
)
from clarrays._numpy.creation.index_tricks import c_, mgrid, ogrid, r_
from clarrays._numpy.creation.ndarray import ndarray
from clarrays._numpy.creation.ranges import geomspace, linspace, logspace, meshgrid
from clarrays._numpy.creation.tapers import bartlett, blackman, hamming, hanning, kaiser
from clarrays._numpy.data_types import (
    can_cast,
    common_type,
    isdtype,
    isscalar,
    issubdtype,
    min_scalar_type,
    result_type,
)
from clarrays._numpy.functional.applying import apply_along_axis, apply_over_axes, fromfunction, piecewise
from clarrays._numpy.functional.user_kernels import kernel
from clarrays._numpy.functional.vectorized import vectorize
from clarrays._numpy.indexing.accumulation import bincount
from clarrays._numpy.indexing.functions import (
    choose,
    compress,
    diagonal,
    ix_,
    put,
    put_along_axis,
    take,
    take_along_axis,
)
from clarrays._numpy.manipulation.assignment import copyto
from clarrays._numpy.manipulation.editing import extract, insert, place, putmask, resize, trim_zeros
from clarrays._numpy.manipulation.joining import array_split, concatenate, flip, roll, split, stack
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    expand_dims,
    matrix_transpose,
    moveaxis,
    ravel,
    reshape,
    rollaxis,
    squeeze,
    swapaxes,
    transpose,
)
from clarrays._numpy.manipulation.stacking import (
    append,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block,
    column_stack,
    delete,
    dsplit,
    dstack,
    fliplr,
    flipud,
    hsplit,
    hstack,
    rot90,
    unstack,
    vsplit,
    vstack,
)
from clarrays._numpy.manipulation.tiling import repeat, repeat_adjoint, tile
from clarrays._numpy.mathematics.bessel import i0
from clarrays._numpy.mathematics.bits import packbits, unpackbits
from clarrays._numpy.mathematics.comparing import (
    allclose,
    array_equal,
    array_equiv,
    asarray_chkfinite,
    isclose,
    iscomplex,
    isneginf,
    isposinf,
    isreal,
    nan_to_num,
    shares_memory,
)
from clarrays._numpy.mathematics.convolution import convolve, correlate
from clarrays._numpy.mathematics.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum, diff
from clarrays._numpy.mathematics.einsum import einsum, einsum_path
from clarrays._numpy.mathematics.elementwise import angle, clip, imag, real, real_if_close, round, sinc
from clarrays._numpy.mathematics.numerical import ediff1d, gradient, interp, trapezoid, unwrap
from clarrays._numpy.mathematics.polynomials import vander
from clarrays._numpy.mathematics.products import (
    dot,
    inner,
    kron,
    matmul,
    matvec,
    outer,
    tensordot,
    trace,
    vdot,
    vecdot,
    vecmat,
)
from clarrays._numpy.ordering.searching import argwhere, flatnonzero, nonzero, select, where
from clarrays._numpy.ordering.sets import (
    intersect1d,
    isin,
    setdiff1d,
    setxor1d,
    union1d,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from clarrays._numpy.ordering.sorting import (
    argpartition,
    argsort,
    digitize,
    lexsort,
    partition,
    searchsorted,
    sort,
    sort_complex,
    top_k,
)
from clarrays._numpy.printing import (
    array2string,
    array_repr,
    array_str,
    format_float_positional,
    format_float_scientific,
)
from clarrays._numpy.statistics.histograms import histogram, histogram2d, histogram_bin_edges, histogramdd
from clarrays._numpy.statistics.moments import average, corrcoef, cov, mean, ptp, std, var
from clarrays._numpy.statistics.nan_reductions import (
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from clarrays._numpy.statistics.quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile
from clarrays._numpy.statistics.reductions import all, any, argmax, argmin, count_nonzero, max, min, prod, sum
from clarrays._numpy.ufuncs.arithmetic import (
    absolute,
    add,
    ceil,
    conjugate,
    copysign,
    divide,
    divmod,
    fabs,
    floor,
    floor_divide,
    fmod,
    frexp,
    gcd,
    heaviside,
    lcm,
    ldexp,
    modf,
    multiply,
    negative,
    nextafter,
    positive,
    reciprocal,
    remainder,
    rint,
    sign,
    spacing,
    square,
    subtract,
    trunc,
)
from clarrays._numpy.ufuncs.logic import (
    bitwise_and,
    bitwise_count,
    bitwise_or,
    bitwise_xor,
    equal,
    fmax,
    fmin,
    greater,
    greater_equal,
    invert,
    isfinite,
    isinf,
    isnan,
    left_shift,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    not_equal,
    right_shift,
    signbit,
)
from clarrays._numpy.ufuncs.powers import float_power, power
from clarrays._numpy.ufuncs.transcendental import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    cos,
    cosh,
    deg2rad,
    exp,
    exp2,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    rad2deg,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from clarrays._numpy.ufuncs.user import elementwise
from clarrays._runtime.device import Device
from clarrays._runtime.profile import profile
from clarrays._runtime.selection import (
    default_device,
    devices,
    free_cached_memory,
    memory_info,
    synchronize,
    use_device,
)
from clarrays._runtime.settings import deterministic
from clarrays._transforms.autodiff.gradients import grad, stop_gradient, value_and_grad, vjp
from clarrays._transforms.autodiff.jacobians import hessian, jacfwd, jacrev
from clarrays._transforms.autodiff.tangents import jvp
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import checkpoint, cond, fori_loop, scan, while_loop
from clarrays._transforms.custom_rules.decorator import custom_jvp, custom_vjp
from clarrays._transforms.jit.jitted import jit

from clarrays import fft, interop, lib, linalg, ndimage, nn, random, sparse, special, tree  # isort: skip
from clarrays import integrate, optimize, signal, spatial, testing  # isort: skip
from clarrays import _tuning  # isort: skip

__version__ = "0.3.0"
__array_api_version__ = _array_api.API_VERSIONS[-1]

# NumPy's other spellings.
abs = absolute
amax = max
amin = min
around = round
bitwise_not = invert
asanyarray = asarray
fix = trunc
may_share_memory = shares_memory
conj = conjugate
degrees = rad2deg
mod = remainder
radians = deg2rad
row_stack = vstack
true_divide = divide

# The array API standard's.
acos, acosh, asin, asinh, atan, atan2, atanh = arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh
bitwise_invert, bitwise_left_shift, bitwise_right_shift = invert, left_shift, right_shift
concat, permute_dims, pow = concatenate, transpose, power

if not TYPE_CHECKING:  # it would hide misspelt names from type checkers
    __getattr__ = _missing_names(__name__, "numpy")
_protocols.register_with_dask()
_tuning.install(__version__)

# fmt: off
__all__ = [
    "CLArray", "Device", "False_", "True_", "__array_api_version__", "__array_namespace_info__", "abs", "absolute",
    "acos", "acosh", "add", "all", "allclose", "amax", "amin", "angle", "any", "append", "apply_along_axis",
    "apply_over_axes", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax",
    "argmin", "argpartition", "argsort", "argwhere", "around", "array", "array2string", "array_equal", "array_equiv",
    "array_repr", "array_split", "array_str", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray",
    "asfortranarray", "asin", "asinh", "asnumpy", "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d",
    "atleast_3d",
    "average", "bartlett", "base_repr", "bfloat16", "binary_repr", "bincount", "bitwise_and", "bitwise_count",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blackman", "block", "bool", "bool_", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "byte", "c_",
    "can_cast", "cbrt", "cdouble", "ceil", "checkpoint", "choose", "clip", "column_stack", "common_type", "complex64",
    "complex128", "complexfloating", "compress", "concat", "concatenate", "cond", "conj", "conjugate", "convolve",
    "copy", "copysign", "copyto", "corrcoef", "correlate", "cos", "cosh", "count_nonzero", "cov", "cross", "csingle",
    "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "custom_jvp", "custom_vjp", "default_device",
    "deg2rad", "degrees",
    "delete", "deterministic", "devices", "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "diff",
    "digitize", "divide", "divmod", "dot", "double", "dsplit", "dstack", "dtype", "dtypes", "e", "ediff1d", "einsum",
    "einsum_path", "elementwise", "empty", "empty_like", "equal", "errstate", "euler_gamma", "exceptions", "exp",
    "exp2", "expand_dims", "expm1", "extract", "eye", "fabs", "fft", "fill_diagonal", "finfo", "fix", "flatnonzero",
    "flip", "fliplr", "flipud", "float16", "float32", "float64", "float_power", "floating", "floor", "floor_divide",
    "fmax", "fmin", "fmod", "fori_loop", "format_float_positional", "format_float_scientific", "free_cached_memory",
    "frexp", "from_dlpack", "frombuffer", "fromfile", "fromfunction", "fromiter", "fromstring", "full", "full_like",
    "gcd", "generic", "genfromtxt", "geomspace", "get_printoptions", "geterr", "grad", "gradient", "greater",
    "greater_equal", "half", "hamming", "hanning", "heaviside", "hessian", "histogram", "histogram2d",
    "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot", "i0", "identity", "iinfo", "imag", "index_exp",
    "indices", "inexact", "inf", "inner", "insert", "int8", "int16", "int32", "int64", "int_", "intc", "integer",
    "integrate", "interop", "interp", "intersect1d", "intp", "invert", "isclose", "iscomplex", "iscomplexobj",
    "isdtype", "isfinite", "isfortran", "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal", "isrealobj",
    "isscalar", "issubdtype", "iterable", "ix_", "jacfwd", "jacrev", "jit", "jvp", "kaiser", "kernel", "kron", "lcm",
    "ldexp", "left_shift", "less", "less_equal", "lexsort", "lib", "linalg", "linspace", "load", "loadtxt", "log",
    "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logspace", "long", "longlong", "mask_indices", "matmul", "matrix_transpose", "matvec", "max", "maximum",
    "may_share_memory", "mean", "median", "memory_info", "meshgrid", "mgrid", "min", "min_scalar_type", "minimum",
    "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum",
    "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "ndarray", "ndim", "ndimage", "ndindex", "negative", "newaxis", "nextafter", "nn", "nonzero", "not_equal", "number",
    "ogrid", "ones", "ones_like", "optimize", "outer", "packbits", "pad", "partition", "percentile", "permute_dims",
    "pi", "piecewise", "place", "poly", "poly1d", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul",
    "polysub",
    "polyval", "positive", "pow", "power", "printoptions", "prod", "profile", "promote_types", "ptp", "put",
    "put_along_axis", "putmask", "quantile", "r_", "rad2deg", "radians", "random", "ravel", "ravel_multi_index", "real",
    "real_if_close", "reciprocal", "remainder", "repeat", "repeat_adjoint", "require", "reshape", "resize",
    "result_type", "right_shift", "rint", "roll", "rollaxis", "roots", "rot90", "round", "row_stack", "s_", "save",
    "savetxt", "savez", "savez_compressed", "scan", "searchsorted", "select", "set_printoptions", "setdiff1d", "seterr",
    "setxor1d", "shape", "shares_memory", "short", "sign", "signal", "signbit", "signedinteger", "sin", "sinc",
    "single", "sinh", "size", "sliding_window_view", "sort", "sort_complex", "spacing", "sparse", "spatial", "special",
    "split", "sqrt", "square", "squeeze", "stack", "std", "stop_gradient", "subtract", "sum", "swapaxes", "synchronize",
    "take", "take_along_axis", "tan", "tanh", "tensordot", "testing", "tile", "top_k", "trace", "transpose",
    "trapezoid", "tree",
    "tri", "tril", "tril_indices", "tril_indices_from", "trim_zeros", "triu", "triu_indices", "triu_indices_from",
    "true_divide", "trunc", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64", "uintc", "uintp", "ulong",
    "ulonglong", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "unpackbits",
    "unravel_index", "unsignedinteger", "unstack", "unwrap", "use_device", "ushort", "value_and_grad", "vander", "var",
    "vdot", "vecdot", "vecmat", "vectorize", "vjp", "vmap", "vsplit", "vstack", "where", "while_loop", "zeros",
    "zeros_like",
]


_publish(__name__, follows="numpy")
