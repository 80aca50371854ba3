"""From a template to a program that the driver has built."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial

import pyopencl as cl

from clarrays._runtime.argument_limit import within_limit
from clarrays._runtime.batches import run_as_batch
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import (
    Refusal,
    are_builds_deferred,
    deferring_builds,
    expected_programs,
    first_working,
    is_form_optional,
)
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import Launch, initial_bytes
from clarrays._runtime.source import ProgramSource
from clarrays._runtime.templates import render

DriverError = cl.Error


def build_log(error: cl.Error) -> str:
    """The compiler's own words, without pyopencl's around them."""
    return "\n".join(str(error).partition("(options:")[0].strip().splitlines()[2:]).strip()


class Program:
    """A rendered template, and those of its kernels that have been asked for."""

    def __init__(self, device: Device, source: ProgramSource) -> None:
        self.device, self.source = device, source
        self._built: cl.Program | None = None
        self._is_refused = False
        self._kernels: dict[str, Kernel] = {}

    @cached_property
    def text(self) -> str:
        return self.source.text()

    def built(self) -> cl.Program:
        if self._built is None:
            if self._is_refused and is_form_optional():
                raise Refusal
            expected = expected_programs()
            others = [other for other in expected if other.device is self.device and other is not self]
            for program in (self, *others):
                expected.pop(program, None)
            self._build_beside([other for other in others if other._built is None and not other._is_refused])
        assert self._built is not None
        return self._built

    def _build_beside(self, others: Sequence[Program]) -> None:
        def build_each() -> None:
            for other in others:
                with suppress(cl.Error):  # it is raised again for whoever needs that program
                    other._build()
            self._build()

        run_as_batch((program.source for program in (self, *others)), build_each)

    def _build(self) -> None:
        try:
            self._built = self.device._queue.build(self.source)
        except cl.Error:
            self._is_refused = True
            raise

    def kernel(self, name: str) -> Kernel:
        return self._kernels.get(name) or self._kernels.setdefault(name, Kernel(self, name))

    def another(self, template: str, **parameters: Hashable) -> Program:
        """For the same device. While builds are deferred, it is expected to run in this one's place."""
        other, expected = program(self.device, template, **parameters), expected_programs()
        expected.pop(self, None)
        expected[other] = None
        return other


def program(device: Device, template: str, **parameters: Hashable) -> Program:
    """The template `kernels/<template>.mako`, rendered and built for `device`."""
    rendered = _rendered(device, template, **parameters)
    if not are_builds_deferred():
        rendered.built()
    return rendered


def built_together(list_launches: Callable[[], list[Launch]]) -> list[Launch]:
    """The launches that a function lists, with their programs built side by side.

    They are listed as if the driver accepted every form. If it then refuses one, they are listed again.
    """

    def hoping() -> list[Launch]:
        launches = list_launches()
        kernels = {launch.kernel: launch for launch in launches}
        expected_programs().update(dict.fromkeys(kernel._program for kernel in kernels))
        for kernel, launch in kernels.items():
            pairs = zip(kernel.parameters, launch.arguments, strict=True)
            kernel.require_to_run(launch.group, [initial_bytes(x) for own, x in pairs if own.kind == "bytes"])
        return launches

    if are_builds_deferred():
        return list_launches()
    return first_working([partial(deferring_builds, hoping)], list_launches)


@lru_cache(maxsize=2048)
def _rendered(device: Device, template: str, **parameters: Hashable) -> Program:
    traits = {"serial": device._capabilities.is_serial, "can_round_division": device._capabilities.can_round_division}
    return _of_source(device, within_limit(device, render(template, **traits, **parameters)))


_of_source = lru_cache(maxsize=256)(Program)
