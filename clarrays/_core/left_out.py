"""The names of NumPy's that will not be added, for the errors that say so and for `docs/coverage.md`."""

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
