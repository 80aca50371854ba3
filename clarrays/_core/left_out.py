"""What the error for a missing name says: why it will not be added, as in `docs/coverage.md`, or what to write."""

# For each reason, the names. Those of a class begin with the class's own.
LEFT_OUT = {
    "there are no dates or times on a device": """
        busday_count busday_offset busdaycalendar datetime64 datetime_as_string datetime_data is_busday isnat
        timedelta64
    """,
    "there are no strings, records or Python objects on a device": """
        bytes_ char character flexible fromregex object_ rec recarray record str_ strings void
        ndarray.getfield ndarray.setfield
    """,
    "NumPy itself advises plain arrays and `@` in place of `matrix`": "asmatrix bmat matrix",
    "a device has no extended precision": "clongdouble complex256 float128 longdouble",
    "it would run Python for each element; use `vectorize` or `vmap`": "frompyfunc ndenumerate nditer nested_iters",
    "an array's memory is on the device, and keeps its size": """
        ctypeslib memmap ndarray.ctypes ndarray.data ndarray.resize
    """,
    "it concerns NumPy's own build, type codes or error handlers": """
        ScalarType core f2py get_include getbufsize geterrcall info mintypecode sctypeDict setbufsize seterrcall
        show_config show_runtime test typecodes typename ufunc.ntypes ufunc.types
    """,
}
_REASONS = {name: reason for reason, names in LEFT_OUT.items() for name in names.split()}


def why_left_out(owner: str, name: str) -> str | None:
    """`owner` is the name of a module, or of a class."""
    return _REASONS.get(name if owner == "numpy" else f"{owner}.{name}")


# Names that NumPy has removed, with today's.
RENAMED = {
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], "inf"), "NaN": "nan", "NAN": "nan",
    "int": "int64", "float": "float64", "float_": "float64", "complex": "complex128", "complex_": "complex128",
    "cfloat": "complex128", "bool8": "bool", "product": "prod", "cumproduct": "cumprod", "alltrue": "all",
    "sometrue": "any", "round_": "round", "trapz": "trapezoid", "in1d": "isin(x.ravel(), y)",
    "msort": "sort(x, axis=0)", "asfarray": "asarray(x, float)",
}  # fmt: skip

# For each piece of advice, the module that clarrays follows and the names that get it.
_ADVICE = {
    "mark missing values with NaN and use the `nan` functions, or pass `where=`": ("numpy", "ma"),
    "annotate arrays with clarrays.ndarray, and take ArrayLike and DTypeLike from numpy.typing": ("numpy", "typing"),
    "use poly1d, or polyfit, polyval and roots, whose coefficients start at the highest power": ("numpy", "polynomial"),
    "convert to a complex dtype, and call the plain function": ("numpy", "emath"),
    "clarrays has one bit generator, Philox, so pass a seed to default_rng or RandomState": (
        "numpy.random",
        "BitGenerator MT19937 PCG64 PCG64DXSM Philox SFC64 get_bit_generator set_bit_generator",
    ),
    "build the matrix with SciPy, and pass it to clarrays.sparse.csr_array or csr_matrix": (
        "scipy.sparse",
        "dia_array dia_matrix dok_array dok_matrix lil_array lil_matrix",
    ),
    "use cg, gmres or another iterative solver, or clarrays.linalg.solve on A.toarray()": (
        "scipy.sparse.linalg",
        "factorized splu spsolve",
    ),
}
ADVICE = {(theirs, name): advice for advice, (theirs, names) in _ADVICE.items() for name in names.split()}

# CuPy's names, with what serves their purpose.
OF_CUPY = {
    "cuda": "use clarrays.devices(), use_device() and synchronize()",
    "fuse": "use clarrays.jit",
    "get_array_module": "use x.__array_namespace__(), or NumPy's functions, which also take device arrays",
    "ElementwiseKernel": "use clarrays.elementwise",
    **dict.fromkeys(["RawKernel", "RawModule"], "use clarrays.kernel, which takes OpenCL C"),
    "get_default_memory_pool": "use clarrays.memory_info() and free_cached_memory()",
}
