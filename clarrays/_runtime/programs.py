"""From a template to a program that the driver has built."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property, lru_cache

import pyopencl as cl

from clarrays._runtime.argument_limit import within_limit
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import Refusal, are_builds_deferred, is_form_optional
from clarrays._runtime.kernel import Kernel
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
            try:
                self._built = self.device._queue.build(self.source)
            except cl.Error:
                self._is_refused = True
                raise
        return self._built

    def kernel(self, name: str) -> Kernel:
        return self._kernels.get(name) or self._kernels.setdefault(name, Kernel(self, name))

    def another(self, template: str, **parameters: Hashable) -> Program:
        """For the same device."""
        return program(self.device, template, **parameters)


def program(device: Device, template: str, **parameters: Hashable) -> Program:
    """The template `kernels/<template>.mako`, rendered and built for `device`."""
    rendered = _rendered(device, template, **parameters)
    if not are_builds_deferred():
        rendered.built()
    return rendered


@lru_cache(maxsize=2048)
def _rendered(device: Device, template: str, **parameters: Hashable) -> Program:
    traits = {"serial": device._capabilities.is_serial, "can_round_division": device._capabilities.can_round_division}
    return _of_source(device, within_limit(device, render(template, **traits, **parameters)))


_of_source = lru_cache(maxsize=256)(Program)
