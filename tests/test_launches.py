"""What older pyopencl and other vendors' drivers ask of a launch."""

import pyopencl as cl

import clarrays as ca


def test_null_pointers_where_set_arg_refuses_none(monkeypatch):
    set_arg = cl.Kernel.set_arg

    def as_before_2026_1_3(kernel, place, value):
        if value is None:
            raise TypeError("set_arg(): incompatible function arguments")
        set_arg(kernel, place, value)

    x = ca.arange(5)
    assert x.cumsum().tolist() == [0, 1, 3, 6, 10]
    monkeypatch.setattr(cl.Kernel, "set_arg", as_before_2026_1_3)
    assert (x + 1).cumsum().tolist() == [1, 3, 6, 10, 15]
