"""`elementwise`: an operation from a user's own C."""

from __future__ import annotations

import hashlib
import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clarrays._codegen.expression import Function
from clarrays._codegen.scalar import Gradient, Operand, ScalarOp, common_dtype, like
from clarrays._core.dtypes import FLOAT64, DType, is_exact, kind_of
from clarrays._core.stack import active_trace
from clarrays._numpy.ufuncs.ufunc import Ufunc

_INPUTS = "xyz"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True, eq=False)
class _UsersOp(ScalarOp):
    is_users = True

    def function(self, dtypes: Sequence[DType], width: int = 1) -> Function:
        """The C function, with a hash in its name so that the user's name for it cannot clash with another."""
        function = super().function(dtypes, width)
        digest = hashlib.sha256(repr((function.body, dtypes)).encode()).hexdigest()[:8]
        return function._replace(name=f"{self.name}_{digest}")


def elementwise(
    code: str | Mapping[str, str],
    *gradients: Gradient | None,
    name: str = "elementwise",
    dtypes_like: np.ufunc | None = None,
) -> Ufunc:
    """A ufunc that computes an OpenCL C expression in `x`, and in `y` and `z` if it has more inputs.

    `code` is one expression for floats, or a dict of them by kinds of dtype, as in `{"iu": ..., "f": ...}`. `T` is
    the type of `x`. There is no gradient, or one for each input: array code whose parameters are named for what it
    needs, out of `g` (the result's gradient), `x`, `y`, `z` and `out`.

    Inputs and result take the inputs' common dtype, or the default float if there is no code for its kind. With
    `dtypes_like`, they take the dtypes of that NumPy ufunc.
    """
    by_kind = {"f": code} if isinstance(code, str) else dict(code) if isinstance(code, Mapping) else {}
    if not by_kind or not all(
        isinstance(text, str) and re.fullmatch("[biufced]+", kinds) for kinds, text in by_kind.items()
    ):
        raise TypeError(f"elementwise: the code must be a string, or a dict of them by kinds of 'biufc', not {code!r}")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,40}", name):
        raise ValueError(f"elementwise: the name must be an identifier of up to 41 ASCII characters, not {name!r}")
    by_kind = {kinds: _COMMENT.sub(" ", text) for kinds, text in by_kind.items()}
    named = re.findall(r"(?<![\w.])[xyz]\b", " ".join(by_kind.values()))
    count = _INPUTS.index(max(named, default="x")) + 1 if dtypes_like is None else dtypes_like.nin
    if len(gradients) not in (0, count):
        raise TypeError(
            f"elementwise: {name} has {count} inputs, so it takes that many gradients, not {len(gradients)}"
        )
    if (trace := active_trace()) and gradients:
        trace.has_custom_rules = True  # they may hold objects that each call makes anew
    allowed = ["g", *_INPUTS[:count], "out"]
    for gradient in filter(None, gradients):
        if unknown := inspect.signature(gradient).parameters.keys() - allowed:
            raise TypeError(f"elementwise: a gradient's parameters must be among {allowed}, not {sorted(unknown)}")

    def own_dtypes(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
        common = common_dtype(inputs)
        is_served = not is_exact(common) or any(kind_of(common) in kinds for kinds in by_kind)
        chosen = dtype if dtype is not None else common if is_served else FLOAT64
        for source, target in [(common, chosen), (chosen, chosen if out is None else out)]:
            if not np.can_cast(source, target, casting):
                raise TypeError(f"{name}: cannot cast {source} to {target} under casting={casting!r}")
        return [chosen] * (count + 1)

    dtypes = own_dtypes if dtypes_like is None else like(dtypes_like)
    return Ufunc._of(
        _UsersOp(name, dtypes, by_kind, gradients or [None] * count, rules_run_forwards=False),
        " or ".join(by_kind.values()),
    )
