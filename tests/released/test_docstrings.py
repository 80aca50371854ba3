"""`help` has something to say about every public function, class and method."""

import inspect

from tools.record_release import instances, is_ours, members, public_names


def is_documented(value):
    """With text of its own: not its class's, nor the signature that a dataclass or a named tuple makes up."""
    text = (value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)) or ""
    is_borrowed = not inspect.isroutine(value) and text == inspect.getdoc(type(value))
    return bool(text.strip()) and not is_borrowed and not text.startswith(f"{value.__name__}(")


def test_modules_functions_and_classes():
    ours = {name: value for name, value in public_names() if is_ours(value)}
    assert not {name for name, value in ours.items() if not is_documented(value)}


def test_classes_of_results():
    assert not {label for label, instance in instances().items() if not is_documented(type(instance))}


def test_methods():
    methods = {
        f"{label}.{name}": member
        for label, instance in instances().items()
        for name, member in members(instance).items()
        if not name.startswith("_") and is_ours(member)
    }
    assert not {name for name, method in methods.items() if not is_documented(method)}
