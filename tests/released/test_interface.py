"""A program written against a release still finds its names, and its calls still mean the same."""

import ast
import inspect
from inspect import Parameter
from pkgutil import resolve_name

import numpy as np
import pytest
from helpers import assert_same
from released.records import each_release, read

import clarrays as ca
from tools.record_release import command_line, default_text, instances, public_names, variables

VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
# A corrected wrong result is no break: 0.1.0 read this one's shape as data.
CORRECTED = {"clarrays.ndarray"}
# These methods passed all their arguments on, to NumPy's or to a function with two names for each bound.
PASSED_ON = {
    "tolist": "()",
    "tobytes": "(order='C')",
    "tofile": "(file, sep='', format='%s')",
    "clip": "(a_min=None, a_max=None, /, out=None, **options)",
}


def parsed(text):
    """The parameters of a recorded signature."""
    found = ast.parse(f"def f{text}: ...").body[0].args
    positional = [*found.posonlyargs, *found.args]
    defaults = [None] * (len(positional) - len(found.defaults)) + found.defaults
    kinds = [POSITIONAL[x not in found.posonlyargs] for x in positional]
    rows = [
        *zip(positional, kinds, defaults, strict=True),
        (found.vararg, Parameter.VAR_POSITIONAL, None),
        *((x, Parameter.KEYWORD_ONLY, value) for x, value in zip(found.kwonlyargs, found.kw_defaults, strict=True)),
        (found.kwarg, Parameter.VAR_KEYWORD, None),
    ]
    return [
        Parameter(x.arg, kind, default=ast.literal_eval(default) if default else Parameter.empty)
        for x, kind, default in rows
        if x
    ]


def calls(old):
    """Each split between position and keyword, with and without the optional arguments. A value is its parameter."""
    named = [p for p in old if p.kind not in VARIADIC]
    for count in range(sum(p.kind in POSITIONAL for p in named) + 1):
        rest = named[count:]
        for keywords in (rest, [p for p in rest if p.default is p.empty]):
            if all(p.kind != p.POSITIONAL_ONLY for p in keywords):
                yield named[:count], {p.name: p for p in keywords}


def breaks(old, function):
    """The ways in which `function` refuses or misreads a call that the parameters `old` allowed."""
    new, found = inspect.signature(function), set()
    for positional, keywords in calls(old):
        try:
            bound = new.bind(*positional, **keywords)
        except TypeError as error:
            found.add(str(error))
            continue
        for name, given in bound.arguments.items():
            now = new.parameters[name]
            if now.kind in VARIADIC:
                continue
            if name != given.name and given.kind != given.POSITIONAL_ONLY:
                found.add(f"{name} is where {given.name} was")
            elif given.default is not given.empty and default_text(now.default) != given.default:
                found.add(f"the default of {name} was {given.default!r}")
    # What these took is not on record, so only another of the same kind is sure to take it all.
    kinds = {p.kind for p in new.parameters.values()}
    return found | {f"{p} is gone" for p in old if p.kind in VARIADIC and p.kind not in kinds}


@pytest.mark.parametrize(
    ("function", "is_broken"),
    [
        (lambda x, axis=0, *, out=None: 0, False),
        (lambda first, axis=0, out=None, more=1: 0, False),
        (lambda *arguments, **options: 0, False),
        (lambda x, axis=1, *, out=None: 0, True),
        (lambda x, axis, *, out=None: 0, True),
        (lambda x, axes=0, *, out=None: 0, True),
        (lambda x, more=0, axis=0, *, out=None: 0, True),
        (lambda x, *, axis=0, out=None: 0, True),
        (lambda x, axis=0, /, *, out=None: 0, True),
        (lambda x, axis=0: 0, True),
        (lambda x, axis=0, *, more, out=None: 0, True),
    ],
)
def test_breaks_are_told_from_additions(function, is_broken):
    assert bool(breaks(parsed("(x, /, axis=0, *, out=None)"), function)) == is_broken


@each_release
def test_names_are_still_public(release):
    assert not read(release, "interface")["names"].keys() - dict(public_names()).keys()


@each_release
def test_calls_of_functions_and_classes_still_bind(release):
    signatures = {name: text for name, text in read(release, "interface")["names"].items() if text}
    del signatures["clarrays.Device"]  # its required parameters are private, and only `devices()` makes one
    found = {name: broken for name, text in signatures.items() if (broken := breaks(parsed(text), resolve_name(name)))}
    assert not {name: broken for name, broken in found.items() if name not in CORRECTED}


def test_ndarray_takes_a_shape():
    assert ca.ndarray([2, 3]).shape == np.ndarray([2, 3]).shape


def test_a_sparse_array_can_be_a_key():
    matrix = ca.sparse.csr_array(np.eye(2, dtype="float32"))
    assert {matrix: 1}[matrix] == 1


def method_parameters(label, name, interface):
    text = interface["members"][label][name]
    if label == "CLArray" and text.endswith("*arguments, **options)") and name[0] != "_":
        if name in PASSED_ON:
            return parsed(PASSED_ON[name])
        return parsed(interface["names"][f"clarrays.{name}"])[1:]  # it passed them on to that function
    # Python passes a special method's operands by position.
    return [
        p.replace(kind=p.POSITIONAL_ONLY) if name[0] == "_" and p.kind in POSITIONAL and p.default is p.empty else p
        for p in parsed(text)
    ]


@each_release
def test_members_exist_and_their_calls_still_bind(release):
    interface, now, found = read(release, "interface"), instances(), {}
    for label, members in interface["members"].items():
        for name, text in members.items():
            is_property = inspect.isdatadescriptor(inspect.getattr_static(now[label], name, None))
            if not (is_property or hasattr(now[label], name)):
                found[label, name] = "is gone"
            elif text and (broken := breaks(method_parameters(label, name, interface), getattr(now[label], name))):
                found[label, name] = broken
    assert not found


def test_the_options_of_ufuncs():
    """Their signature does not name them."""
    x, out = ca.asarray(np.float32([1, 2])), ca.asarray(np.float32([7, 7]))
    ca.add(x, x, out=out, where=[True, False], dtype="float32", casting="same_kind", order="C")
    assert_same(out, np.float32([2, 7]))
    assert ca.add(x, x, out) is out


@each_release
def test_commands_and_flags(release):
    now = command_line()
    for command, flags in read(release, "interface")["commands"].items():
        assert set(flags) <= set(now[command])


@each_release
def test_environment_variables_are_still_read(release):
    assert set(read(release, "interface")["variables"]) <= set(variables())
