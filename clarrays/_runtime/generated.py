"""Python functions that the library writes for itself."""

from collections.abc import Callable, Mapping
from typing import Any


def defined(name: str, text: str, names: Mapping[str, Any]) -> Callable[..., Any]:
    """The function that `text` defines. It counts as the runtime's own code, which `jit` does not follow."""
    namespace = {**names, "__name__": __name__}
    exec(text, namespace)
    function: Callable[..., Any] = namespace[name]
    return function
