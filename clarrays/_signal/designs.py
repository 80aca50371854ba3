"""Filters and windows are small tables, which SciPy designs on the host."""

from typing import Any


def designs(name: str) -> Any:
    try:
        import scipy.signal
    except ImportError as error:
        raise ImportError(f"{name}: designing a filter or a window needs SciPy; run `pip install scipy`") from error
    return scipy.signal
