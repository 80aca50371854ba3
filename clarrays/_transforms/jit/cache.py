"""A function's traces, by signature."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.retracing import Retracing
from clarrays._transforms.jit.traced_function import Binding, TracedFunction

_MOST_SIGNATURES, _MOST_VARIANTS = 64, 8


class TraceCache:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._traces: dict[Hashable, list[TracedFunction]] = {}
        self._retracing = Retracing(function)

    def prepare(self, tree: Any) -> tuple[TracedFunction, Arguments, Binding]:
        """A trace that serves a call with this pair of positional and keyword arguments."""
        arguments = Arguments(tree)
        traced, binding = self._find(arguments)
        storages = binding.storages
        if traced.written and len(set(storages)) < len(storages):
            counts = Counter(storages)
            # It was traced as if its inputs were apart, which matters only if one that is not is written to.
            if shared := {storages[slot] for slot in traced.written if counts[storages[slot]] > 1}:
                traced.undo_changes()
                arguments = Arguments(tree, shared)
                traced, binding = self._find(arguments)
        return traced, arguments, binding

    def _find(self, arguments: Arguments) -> tuple[TracedFunction, Binding]:
        kept, causes = [], []
        for traced in self._traces.get(arguments.signature, ()):
            outdated = traced.outdated_by(arguments)
            if not outdated and (binding := traced.bound_to(arguments)):
                self._retracing.calls_since_trace += 1
                return traced, binding
            causes.append(outdated.cause if outdated else "it looks at the value of an argument that keeps changing")
            if not outdated or outdated.may_pass:
                kept.append(traced)
        self._retracing.note_trace(arguments.signature, causes[0] if causes else None)
        traced = TracedFunction(self._function, arguments)
        binding, traced.first_captured = traced.bound_to(arguments), []
        assert binding is not None
        # A trace goes when an object that it was made for does, such as the `self` of a method.
        forget = partial(_forget, weakref.ref(self), arguments.signature)
        traced.owners = [weakref.ref(x, forget) for x in arguments.others]
        self._traces.pop(arguments.signature, None)
        self._traces[arguments.signature] = [traced, *kept][:_MOST_VARIANTS]
        for oldest in list(self._traces)[:-_MOST_SIGNATURES]:
            self._traces.pop(oldest, None)
        return traced, binding

    def call(self, *positional: Any) -> Any:
        """Run the function's trace, unseen by any gradient."""
        traced, arguments, binding = self.prepare((positional, {}))
        return traced.run(arguments, binding)


def _forget(cache: weakref.ref[TraceCache], signature: Hashable, owner: object) -> None:
    if alive := cache():
        alive._traces.pop(signature, None)
