"""Intel's driver for the CPU miscompiles a GPU's FFT where it vectorises across work-items. No user runs that there."""

from clarrays._runtime.source import ProgramSource

PRELUDE = "#define __kernel __kernel __attribute__((intel_vec_len_hint(1)))\n"


def unvectorise(render):
    def rendered(template, **parameters):
        source = render(template, **parameters)
        return ProgramSource((PRELUDE, *source.parts)) if template == "fft/teams" else source

    return rendered
