"""`einsum`, as diagonals, sums and a matrix product for each pair of operands."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import requested
from clarrays._core.layout import Shape
from clarrays._core.views import arranged, layout_of, storage_of, with_layout
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import reshape
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.statistics.reductions import sum

_LETTERS = ascii_uppercase + ascii_lowercase  # in the order of NumPy's integer labels


class _Term(NamedTuple):
    """An array with a distinct letter for each axis."""

    array: CLArray
    labels: str

    def arranged(self, labels: Sequence[str]) -> CLArray:
        """A view with these axes, of length one where the term has none."""
        axes = [self.labels.index(label) if label in self.labels else None for label in labels]
        return arranged(self.array, axes)

    def summed_except(self, needed: Collection[str]) -> _Term:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        kept = "".join(label for label in self.labels if label in needed)
        return _Term(sum(self.array, axes, self.array.dtype), kept) if axes else self


def einsum(
    *operands: Any, out: Any = None, dtype: DTypeLike | None = None, casting: str = "safe", optimize: Any = True
) -> CLArray:
    """Einstein summation, as `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Operands are always contracted in pairs. `optimize` may be "optimal", or a path from `numpy.einsum_path`;
    anything else takes NumPy's greedy order.
    """
    subscripts, given = _subscripts_and_operands(operands)
    arrays = as_arrays(given)
    inputs, output = _parse(subscripts, tuple(array.shape for array in arrays))
    found = result_type(*arrays) if dtype is None else requested(dtype, arrays[0].device)
    converted = [array.astype(found, casting=casting, copy=False) for array in arrays]
    sizes = {
        label: size
        for labels, x in zip(inputs, arrays, strict=True)
        for label, size in zip(labels, x.shape, strict=True)
        if size != 1
    }
    terms = [_term(array, labels) for array, labels in zip(converted, inputs, strict=True)]

    explicit = isinstance(optimize, list | tuple) and optimize[0] == "einsum_path"
    path = (
        optimize[1:]
        if explicit
        else _path(tuple(t.labels for t in terms), output, tuple(sizes.items()), optimize == "optimal")
    )
    for step in path:
        chosen = [terms.pop(place) for place in sorted(step, reverse=True)]
        while len(chosen) > 1:
            first, second = chosen.pop(), chosen.pop()
            chosen.append(_contract(first, second, output + "".join(term.labels for term in terms + chosen), sizes))
        terms += chosen
    if len(terms) != 1:
        raise ValueError(f"einsum: the path {optimize} leaves {len(terms)} operands")
    result = terms[0].summed_except(output).arranged(output)
    is_element = not output and storage_of(result) in map(storage_of, arrays)  # a scalar is never a view
    return deliver("einsum", result.copy() if is_element else result, out, casting)


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order of contractions for `einsum(..., optimize=path)`, and a report on it. It reads only shapes."""
    subscripts, given = _subscripts_and_operands(operands)
    return np.einsum_path(subscripts, *(np.broadcast_to(0, np.shape(x)) for x in given), optimize=optimize)


def _subscripts_and_operands(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if len(arguments) < 2:
        raise ValueError("einsum: needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def spelt(labels: Sequence[Any]) -> str:
        if not all(label is Ellipsis or 0 <= operator.index(label) < len(_LETTERS) for label in labels):
            raise ValueError(f"einsum: labels must lie between 0 and {len(_LETTERS) - 1}, unlike {labels}")
        return "".join("..." if label is Ellipsis else _LETTERS[label] for label in labels)

    output = f"->{spelt(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(spelt, arguments[1::2])) + output, arguments[:-1:2]


@lru_cache(maxsize=256)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str]:
    """A letter for every axis of each operand and of the result, with spare ones in place of "..."."""

    def refuse(reason: str) -> ValueError:
        return ValueError(f"einsum: {reason}, in {subscripts!r} with shapes {' '.join(map(str, shapes))}")

    left, arrow, right = subscripts.partition("->")
    written = left.split(",")
    if len(written) != len(shapes):
        raise refuse(f"{len(written)} operands are named")
    if not all(set(term.replace("...", "", 1)) <= set(_LETTERS) for term in [*written, right]):
        raise refuse("subscripts must be letters, with at most one '...' each")
    hidden = [len(shape) - len(term.replace("...", "")) for term, shape in zip(written, shapes, strict=True)]
    if any(count < 0 or (count and "..." not in term) for term, count in zip(written, hidden, strict=True)):
        raise refuse("an operand does not have one subscript for each axis")
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(hidden)]
    if len(spare) < max(hidden):
        raise refuse(f"there are more than {len(_LETTERS)} distinct axes")
    inputs = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(written, hidden, strict=True)]

    counts = Counter(left.replace(",", "").replace(".", ""))
    output = right.replace("...", spare) if arrow else spare + "".join(sorted(c for c in counts if counts[c] == 1))
    if len(set(output)) < len(output) or not set(spare) <= set(output) <= set("".join(inputs)):
        raise refuse("the output must name axes of the operands once each, and keep any '...'")
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own: dict[str, int] = {}
        for label, size in zip(labels, shape, strict=True):
            if own.setdefault(label, size) != size or (size != 1 and sizes.setdefault(label, size) != size):
                raise refuse(f"the lengths of {'...' if label in spare else label!r} disagree")
    return inputs, output


def _term(array: CLArray, labels: str) -> _Term:
    """A view along the diagonal of any repeated label, without the axes of length one, which broadcast."""
    shape: dict[str, int] = {}
    strides: Counter[str] = Counter()
    for label, size, stride in zip(labels, array.shape, layout_of(array).strides, strict=True):
        if size != 1:
            shape[label] = size
            strides[label] += stride
    return _Term(with_layout(array, layout_of(array).viewed(shape.values(), strides.values())), "".join(shape))


@lru_cache(maxsize=256)
def _path(inputs: tuple[str, ...], output: str, sizes: tuple[tuple[str, int], ...], optimal: bool) -> Sequence[Shape]:
    if len(inputs) <= 2:
        return [tuple(range(len(inputs)))]
    size_of = dict(sizes)
    outlines = [np.broadcast_to(0, [size_of[label] for label in labels]) for labels in inputs]
    equation = f"{','.join(inputs)}->{''.join(label for label in output if label in size_of)}"
    # With a limit on memory, NumPy would leave several operands to one loop nest.
    path: Sequence[Shape] = np.einsum_path(equation, *outlines, optimize=("optimal" if optimal else "greedy", 2**62))[0]
    return path[1:]


def _contract(first: _Term, second: _Term, needed: str, sizes: dict[str, int]) -> _Term:
    first, second = first.summed_except(needed + second.labels), second.summed_except(needed + first.labels)
    shared = [label for label in first.labels if label in second.labels]
    stack, summed = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (first, second))
    labels = "".join(stack + rows + columns)
    if not summed:
        return _Term(first.arranged(labels) * second.arranged(labels), labels)

    def matrices(term: _Term, down: list[str], across: list[str]) -> CLArray:
        sides = (math.prod(sizes[label] for label in side) for side in (down, across))
        return reshape(term.arranged(stack + down + across), [*(sizes[label] for label in stack), *sides])

    product = matrices(first, rows, summed) @ matrices(second, summed, columns)
    return _Term(reshape(product, [sizes[label] for label in labels]), labels)
