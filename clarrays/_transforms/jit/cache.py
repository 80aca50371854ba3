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
from clarrays._transforms.jit.traced_call import TracedCall, called, uncopiable_class
from clarrays._transforms.jit.traced_function import Binding, Outdated, TracedFunction

_MOST_SIGNATURES, _MOST_VARIANTS = 64, 8
_MOST_VAIN_OBSERVATIONS = 8  # in a row, for one signature
_CALLS_TO_SETTLE = 32  # after these, and then at each doubling, it is observed again in any case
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
    calls_of_its_python: int = 0

    def is_worth_observing(self, arguments: Arguments) -> bool:
        self.calls_of_its_python += 1
        count = self.calls_of_its_python
        if not self.same_path or (count >= _CALLS_TO_SETTLE and count.bit_count() == 1):  # a warm-up may have ended
            return True
        has_tries_left = self.vain_observations < _MOST_VAIN_OBSERVATIONS
        return has_tries_left and self.same_path.first_broken(arguments.by_value) is not None

    def is_repeatable(self, why_not: str | None, outside: Outside, arguments: Arguments) -> bool:
        """Takes note of what an observation found."""
        if why_not and not outside.was_hidden:
            # A change in the first call may only fill a cache, so the second is observed too.
            places = [x for x in outside.places if not (self.vain_observations and x.has_changed())]
            self.same_path = Guards(places, arguments.by_value)
            self.vain_observations += 1
        self.cause = why_not or self.cause
        return not why_not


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
        if known and known.owners and any(owner() is None for owner in known.owners):
            known = None  # another object has a freed one's `id`. `_forget` misses an entry whose hash has changed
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
        return self._by_its_python(known, arguments, replay)

    def _by_its_python(self, known: _Signature, arguments: Arguments, replay: Replayer) -> Any:
        """Only a function that is known to change nothing gets stand-ins, which it could store or be misled by."""
        outside = Outside() if known.is_worth_observing(arguments) else None
        positional, options = arguments.tree
        if outside and (self._is_internal or is_plainly_stateless([self._function, positional, *options.values()])):
            if found := self._traced(known, arguments):
                return self._replayed(found[0], arguments, found[1], replay)
            outside = None
        # A trace hides operations from a gradient, and puts them off until after those of other libraries.
        if (open_transforms or shared_storages) and not self._is_internal:
            result = called(self._function, arguments, arguments.on_device(), None, outside)
            if outside and known.is_repeatable(outside.why_unrepeatable(), outside, arguments):
                self._traced(known, arguments, outside)
            return result
        call = TracedCall(self._function, arguments, outside)
        if outside and known.is_repeatable(call.why_unrepeatable(outside), outside, arguments):
            found = None if call.error else self._traced(known, arguments, outside)
            if found:
                return self._replayed(found[0], arguments, found[1], replay)
        del outside  # it may hold traced arrays, which would then seem to have been stored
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

    def _traced(
        self, known: _Signature, arguments: Arguments, earlier: Outside | None = None
    ) -> tuple[TracedFunction, Binding] | None:
        """A trace on stand-ins, if that can serve this call and later ones. `earlier` saw the real arguments."""
        outside = Outside()
        if kind := uncopiable_class(arguments):
            known.is_repeatable(f"it is passed a {kind.__name__}, which cannot be copied", outside, arguments)
            return None
        call = TracedCall(self._function, arguments, outside, on_stand_ins=True)
        cause = call.why_unrepeatable(outside)
        outside.undo(earlier.places if earlier else (), call.error is not None)
        if earlier and not call.error and outside.raised != earlier.raised:
            cause = cause or "it catches other errors on stand-ins for its arguments than on the arguments"
        if not known.is_repeatable(cause, outside, arguments):
            return None
        if call.error:
            known.cause = f"it raises {call.error!r} on stand-ins for its arguments"
            return None
        traced = TracedFunction(call, outside)
        binding, traced.first_captured = traced.bound_to(arguments), []
        assert binding is not None
        known.traces = [traced, *known.traces][:_MOST_VARIANTS]
        known.cause, known.same_path, known.vain_observations = None, None, 0
        return traced, binding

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
