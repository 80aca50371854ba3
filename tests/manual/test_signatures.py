"""What `help` and editors show for the methods of arrays. `ci/lint` runs mypy on `typed_program.py`, beside this."""

import inspect
import pydoc
from inspect import Parameter

import numpy as np
import pytest

import clarrays as ca

# These have parameters of their own, as NumPy's do.
UNLIKE_THE_FUNCTION = {
    "astype", "choose", "clip", "compress", "conj", "conjugate", "copy", "put", "reshape", "transpose",
}  # fmt: skip
METHODS = [name for name, x in vars(ca.CLArray).items() if inspect.isfunction(x) and not name.startswith("_")]
LIKE_THE_FUNCTION = sorted({name for name in METHODS if name in ca.__all__} - UNLIKE_THE_FUNCTION)


def parameters(function):
    return list(inspect.signature(function).parameters.values())[1:]


@pytest.mark.parametrize("name", LIKE_THE_FUNCTION)
def test_a_method_has_its_functions_parameters(name):
    ours, theirs = ([(p.name, p.kind, p.default) for p in parameters(getattr(x, name))] for x in (ca.CLArray, ca))
    assert ours == theirs


@pytest.mark.parametrize("name", [*LIKE_THE_FUNCTION, "clip", "compress", "tobytes"])
def test_a_method_takes_numpys_keywords_in_numpys_order(name):
    try:
        theirs = parameters(getattr(np.ndarray, name))
    except ValueError:
        pytest.skip("this NumPy has no signatures for its methods")
    ours = [p.name for p in parameters(getattr(ca.CLArray, name))]
    for place, p in enumerate(theirs):
        assert p.name in ours or p.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_KEYWORD)
        if p.kind is Parameter.POSITIONAL_OR_KEYWORD:
            assert ours[place] == p.name


def test_no_method_hides_its_parameters():
    assert not [name for name in METHODS if "arguments" in inspect.signature(getattr(ca.CLArray, name)).parameters]


@pytest.mark.slow
def test_the_bounds_of_clip_by_each_name():
    x = ca.asarray(np.float32([-1, 2]))
    for clipped in x.clip(0, max=1), x.clip(min=0, max=1), x.clip(a_min=0, a_max=1), x.clip(0, a_max=1):
        assert clipped.tolist() == [0, 1]
    with pytest.raises(TypeError, match="a_min"):
        x.clip(0, a_min=0)


@pytest.mark.slow
def test_choose_takes_separate_choices():
    index, first, second = np.array([0, 1, 1]), np.float32([1, 2, 4]), np.float32([-1, -2, -4])
    x, a, b = map(ca.asarray, (index, first, second))
    for chosen in x.choose(a, b), x.choose([a, b]), x.choose(a, b, out=ca.empty_like(a), mode="clip"):
        assert chosen.tolist() == index.choose(first, second).tolist()
    assert b.tolist() == second.tolist()


def test_setflags_takes_numpys_arguments():
    x = ca.asarray(np.float32([1, 2]))
    x.setflags(write=0, align=0, uic=0)
    assert not x.flags.writeable
    with pytest.raises(ValueError, match="uic"):
        x.setflags(uic=1)


def test_help_for_a_method():
    text = pydoc.plain(pydoc.render_doc(ca.asarray(np.float32([1, 2])).sum))
    assert "sum(axis" in text and "keepdims" in text and "The sum over `axis`" in text
