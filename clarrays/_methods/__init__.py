"""The methods of arrays and ufuncs that are written with the public functions.

`CLArray` and `Ufunc` are defined in lower layers than those functions and cannot import them, so the methods are
attached from here when the package is imported. Every layer may call them. Apart from being passed a function, this is
the only way for a lower layer to reach a higher one.
"""

from clarrays._core.array import CLArray
from clarrays._methods.array import ArrayMethods
from clarrays._methods.masked import MaskedMethods
from clarrays._methods.ufunc import UfuncMethods
from clarrays._numpy.indexing.masked import Masked
from clarrays._numpy.ufuncs.ufunc import Ufunc


def _attach(methods: type, target: type) -> None:
    for name, member in vars(methods).items():
        if name not in ("__dict__", "__doc__", "__hash__", "__module__", "__weakref__"):
            setattr(target, name, member)


_attach(ArrayMethods, CLArray)
_attach(MaskedMethods, Masked)
_attach(UfuncMethods, Ufunc)
