"""SciPy's `spatial`."""

__all__: list[str] = []
