"""SciPy's `integrate`."""

__all__: list[str] = []
