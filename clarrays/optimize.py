"""SciPy's `optimize`."""

__all__: list[str] = []
