"""Sphinx's settings for the manual's site, which `ci/site` builds."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import ModuleType

import clarrays
from tools.record_release import is_ours

project, release = "clarrays", clarrays.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = exclude_patterns = ["templates"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"  # docstrings quote code with single backticks
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_default_options = {"members": True, "inherited-members": "BaseException, dict"}
add_module_names = False


def directive(name: str, value: object) -> str:
    """Left alone, autodoc would take a ufunc for a constant."""
    if count := getattr(value, "nin", 0):
        inputs = ", ".join(f"x{place + 1}" for place in range(count)) if count > 1 else "x"
        return f"autofunction:: {name}({inputs}, /, out=None, **options)"
    return f"auto{'class' if inspect.isclass(value) else 'function' if callable(value) else 'data'}:: {name}"


def modules(module: ModuleType) -> Iterator[tuple[str, list[str]]]:
    """Each public module's name, with the directives that document what it holds."""
    ours = {name: value for name in sorted(module.__all__, key=str.lower) if is_ours(value := getattr(module, name))}
    yield module.__name__, [directive(name, value) for name, value in ours.items() if not inspect.ismodule(value)]
    for value in filter(inspect.ismodule, ours.values()):
        yield from modules(value)


autosummary_context = {"directives": dict(modules(clarrays))}
