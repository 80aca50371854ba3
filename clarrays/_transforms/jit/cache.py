"""A function's traces, by signature, and the choice between replaying one and running the function's Python."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from clarrays._core.saved import shared_storages
from clarrays._core.stack import open_transforms
from clarrays._transforms.captures.guards import Guards
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.captures.plain_code import is_plainly_stateless
from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.retracing import Retracing
from clarrays._transforms.jit.single_use import SingleUseTraces
from clarrays._transforms.jit.traced_call import TracedCall, called
from clarrays._transforms.jit.traced_function import Binding, Outdated, TracedFunction

_MOST_SIGNATURES, _MOST_VARIANTS = 64, 8
_MOST_VAIN_OBSERVATIONS = 8  # in a row, for one signature
_OTHER_VALUES = Outdated("it looks at the value of an argument that keeps changing", may_pass=True)

Replayer: TypeAlias = Callable[[TracedFunction, Arguments, Binding], Any]


@dataclass
class _Signature:
    """What is known of the calls with one signature."""

    owners: list[Any]  # weak references, whose callbacks drop it from its cache
    traces: list[TracedFunction] = field(default_factory=list)
    cause: str | None = None  # why the last call that was observed left no trace for later ones
    same_path: Guards | None = None  # while they pass, observing again would find the same cause
    vain_observations: int = 0

    def is_worth_observing(self, arguments: Arguments) -> bool:
        if not self.same_path:
            return True
        has_tries_left = self.vain_observations < _MOST_VAIN_OBSERVATIONS
        return has_tries_left and self.same_path.first_broken(arguments.by_value) is not None

    def note_unrepeatable(self, cause: str, outside: Outside, arguments: Arguments) -> None:
        if outside.was_hidden:
            self.cause = cause
            return
        # A change in the first call may only fill a cache, so the second is observed too.
        places = [x for x in outside.places if not (self.vain_observations and x.has_changed())]
        self.cause, self.same_path = cause, Guards(places, arguments.by_value)
        self.vain_observations += 1


class TraceCache:
    """With `is_internal`, the function is ours, and no transform is to see its operations."""

    def __init__(self, function: Callable[..., Any], *, is_internal: bool = False) -> None:
        self._function, self._is_internal = function, is_internal
        self._signatures: dict[Hashable, _Signature] = {}
        self._single_use = SingleUseTraces()
        self._retracing = Retracing(function)

    def call(self, arguments: Arguments, replay: Replayer = TracedFunction.run) -> Any:
        """The function's result. If a trace can stand for its Python, that is `replay`'s."""
        known = self._signatures.get(arguments.signature)
        kept, cause = [], None
        for traced in known.traces if known else ():
            outdated = traced.outdated_by(arguments)
            if not outdated and (binding := traced.bound_to(arguments)):
                self._retracing.calls_since_trace += 1
                return self._replayed(traced, arguments, binding, replay)
            outdated = outdated or _OTHER_VALUES
            cause = cause or outdated.cause
            if outdated.may_pass:
                kept.append(traced)
        self._retracing.note_trace(arguments.signature, (known and known.cause) or cause)
        known = self._latest(arguments, known)
        known.traces = kept
        # A trace hides operations from a gradient, and puts them off until after those of other libraries. Whether
        # that matters is known only once the Python has run, and then it may be too late to run it again.
        is_seen = bool(open_transforms or shared_storages) and not self._is_internal
        outside = Outside() if known.is_worth_observing(arguments) else None
        positional, options = arguments.tree
        if is_seen and not (outside and is_plainly_stateless([self._function, positional, *options.values()])):
            return self._eagerly(known, arguments, outside)
        call = TracedCall(self._function, arguments, outside)
        if outside and (found := self._kept(known, call, outside)):
            return self._replayed(found[0], arguments, found[1], replay)
        if outside and outside.may_be_misled and outside.has_left_no_mark() and not (is_seen or arguments.hosts):
            call.discard()
            call = TracedCall(self._function, arguments, None)  # on the real arguments
        elif outside and outside.refusal:
            known.same_path = None  # so the next call is observed too, and refused
        del outside  # it may hold traced arrays, which would then seem to have been stored
        if is_seen:
            return self._eagerly(known, arguments, None)
        error, result = call.error, self._single_use.run(call)  # even then, the arrays that it stored need their values
        if error:
            raise error
        return result

    def _replayed(self, traced: TracedFunction, arguments: Arguments, binding: Binding, replay: Replayer) -> Any:
        storages = binding.storages
        if traced.written and len(set(storages)) < len(storages):
            counts = Counter(storages)
            # It was traced as if its inputs were apart, which matters only if one that is not is written to.
            if shared := {storages[slot] for slot in traced.written if counts[storages[slot]] > 1}:
                return self.call(Arguments(arguments.tree, shared.union(arguments.shared)), replay)
        return replay(traced, arguments, binding)

    def _kept(self, known: _Signature, call: TracedCall, outside: Outside) -> tuple[TracedFunction, Binding] | None:
        """The call's trace, if it can serve later ones."""
        if cause := call.why_unrepeatable(outside):
            known.note_unrepeatable(cause, outside, call.arguments)
            return None
        if call.error:
            raise call.error
        traced = TracedFunction(call, outside)
        binding, traced.first_captured = traced.bound_to(call.arguments), []
        assert binding is not None
        known.traces = [traced, *known.traces][:_MOST_VARIANTS]
        known.cause, known.same_path, known.vain_observations = None, None, 0
        return traced, binding

    def _eagerly(self, known: _Signature, arguments: Arguments, outside: Outside | None) -> Any:
        """Run the function as it is. If it proves safe to run again, also trace it for later calls."""
        result = called(self._function, arguments, arguments.on_device(), None, outside)
        if outside and (cause := outside.why_unrepeatable()):
            known.note_unrepeatable(cause, outside, arguments)
        elif outside:
            call = TracedCall(self._function, arguments, outside := Outside())
            if not self._kept(known, call, outside):
                call.discard()
        return result

    def _latest(self, arguments: Arguments, known: _Signature | None) -> _Signature:
        """The entry for these arguments, moved to the end."""
        # It goes when an object that it was made for does, such as the `self` of a method.
        forget = partial(_forget, weakref.ref(self), arguments.signature)
        known = known or _Signature([weakref.ref(x, forget) for x in arguments.others])
        self._signatures.pop(arguments.signature, None)
        self._signatures[arguments.signature] = known
        for oldest in list(self._signatures)[:-_MOST_SIGNATURES]:
            self._signatures.pop(oldest, None)
        return known


def _forget(cache: weakref.ref[TraceCache], signature: Hashable, owner: object) -> None:
    if alive := cache():
        alive._signatures.pop(signature, None)
