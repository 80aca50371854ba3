"""Gives each launch as few arguments as can be: its small temporaries lie in one buffer, and its values in one struct.

NVIDIA's driver takes about 0.35 µs for each buffer of a launch and 0.1 µs for each value, beside 5.5 µs for the launch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from clarrays._codegen.walk import ceil_div, round_up
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import Joined, Launch, OffsetOf, ScalarOf, Scratch, initial_bytes

LARGEST_PACKED_BYTES, _MOST_ARENA_BYTES = 16 << 20, 120 << 20  # every device allows a buffer of 128 MB
_ALIGNMENT = 512


def packed(launches: Sequence[Launch], kept: Scratch | None) -> list[Launch]:
    """Builds the kernels, and raises `Refusal` if the driver will not run one."""
    temporaries = dict.fromkeys(
        x for launch in launches for x in launch.arguments if isinstance(x, Scratch) and x is not kept
    )
    starts: dict[Scratch, int] = {}
    end = 0
    for x in sorted(temporaries, key=lambda x: x.nbytes):
        if x.nbytes <= LARGEST_PACKED_BYTES and end + x.nbytes <= _MOST_ARENA_BYTES:
            starts[x], end = end, round_up(end + x.nbytes, _ALIGNMENT)
    arena = Scratch(end)
    buffers = [
        [arena if isinstance(x, Scratch) and x in starts else x for x in launch.arguments] for launch in launches
    ]
    by_kernel: defaultdict[Kernel, list[list[Any]]] = defaultdict(list)
    for launch, own in zip(launches, buffers, strict=True):
        by_kernel[launch.kernel].append(own)
    forms = {kernel: _Packed(kernel, uses) for kernel, uses in by_kernel.items()}
    return [forms[launch.kernel].launch(launch, own, starts) for launch, own in zip(launches, buffers, strict=True)]


class _Packed:
    """Two pointers share an argument if they do in every launch of the kernel, so that it is built only once."""

    def __init__(self, kernel: Kernel, uses: Sequence[Sequence[Any]]) -> None:
        self._is_pointer = [parameter.is_pointer for parameter in kernel.parameters]
        self._passed: dict[tuple[Any, ...], int] = {}  # for each distinct buffer, the first parameter that has it
        sources, words = [], 0
        for place, column in enumerate(zip(*uses, strict=True)):
            if self._is_pointer[place]:
                self._passed.setdefault(column, place)
            count = 2 if self._is_pointer[place] else ceil_div(len(initial_bytes(column[0])), 4)
            sources.append((self._passed[column] if self._is_pointer[place] else None, range(words, words + count)))
            words += count
        self._kernel, self._nbytes = kernel.wrapped("packed", sources=tuple(sources)), 4 * words

    def launch(self, plain: Launch, buffers: Sequence[Any], starts: Mapping[Scratch, int]) -> Launch:
        self._kernel.require_to_run(plain.group, [bytes(self._nbytes)])
        parts: list[bytes | OffsetOf | ScalarOf] = []
        for x, is_pointer in zip(plain.arguments, self._is_pointer, strict=True):
            if is_pointer:
                x = starts.get(x, 0) if isinstance(x, Scratch) else 0
            parts += [initial_bytes(x) if isinstance(x, int) else x, bytes(-len(initial_bytes(x)) % 4)]
        arguments = *(buffers[place] for place in self._passed.values()), Joined(tuple(parts))
        return plain._replace(kernel=self._kernel, arguments=arguments)
