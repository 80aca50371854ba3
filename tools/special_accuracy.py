"""Measures the special functions' errors against mpmath, beside SciPy's, as Markdown tables and a plot.

Run it as `python -m tools.special_accuracy`.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
import scipy.special

import clarrays as ca
from tools import special_cylinder
from tools.special_samples import SAMPLED, Sampled

PRECISIONS = ("float32", "float64")
DIGAMMA_ROOT = 1.4616321449683622


def exact_polygamma(n: int, x: Any) -> Any:
    """mpmath's own takes time in proportion to a negative x, so that is reflected first."""
    if x > 0:
        # Its precision is absolute, so the series takes over where the value is small.
        if n and x > 1000:
            terms = (mp.bernoulli(k) * mp.rf(k + 1, n - 1) / (-x) ** k for k in range(40))
            return (-1) ** (n + 1) * mp.fsum(terms) / x**n
        return mp.psi(n, x)
    t = x - mp.nint(x)
    poles = mp.psi(n, 1 - t) - (-1) ** n * (mp.psi(n, 1 + t) + (-1) ** (n + 1) * mp.factorial(n) / t ** (n + 1))
    return (-1) ** n * (exact_polygamma(n, 1 - x) - poles)


class Subject(NamedTuple):
    name: str
    call: Callable[[Any, Any], Any]  # takes `clarrays.special` or `scipy.special`
    exact: Callable[[Any], Any]
    has_roots: bool  # for negative arguments, where errors then count in ulp of max(|result|, 1)


def _polygamma(name: str, n: int) -> Subject:
    return Subject(name, lambda module, x: module.polygamma(n, x), lambda x: exact_polygamma(n, x), n % 2 == 0)


SUBJECTS = [
    Subject("gamma", lambda module, x: module.gamma(x), mp.gamma, False),
    Subject("rgamma", lambda module, x: module.rgamma(x), mp.rgamma, False),
    Subject("gammaln", lambda module, x: module.gammaln(x), lambda x: mp.loggamma(x).real, True),
    Subject("digamma", lambda module, x: module.digamma(x), lambda x: exact_polygamma(0, x), True),
    _polygamma("trigamma", 1),
    *(_polygamma(f"polygamma({n})", n) for n in (2, 3, 10)),
]


def arguments(precision: str, side: int, count: int, seed: int = 0) -> np.ndarray:
    """Spread over every binade, dense where the methods meet, and closing in on the roots and the poles."""
    rng, limits = np.random.default_rng(seed), np.finfo(precision)
    gaps = rng.choice([-1, 1], count) * np.exp2(rng.uniform(limits.machep, -1, count))
    if side > 0:
        everywhere = np.exp2(rng.uniform(limits.minexp, limits.maxexp - 0.01, count))
        marks = rng.choice([1, 2, DIGAMMA_ROOT, 4], count)
    else:
        everywhere = np.exp2(
            np.concatenate([rng.uniform(limits.minexp, 0, count // 2), rng.uniform(0, limits.nmant, count)])
        )
        marks = rng.integers(1, 90, count) / 2
    overflow = 45 if precision == "float32" else 185
    spans = [rng.uniform(0, 6, count), rng.uniform(0, overflow, count)]
    x = side * np.concatenate([everywhere, marks + gaps, *spans, [limits.tiny]]).astype(precision)
    return x[(x > 0) | (x != np.floor(x))]


def ulp_errors(found: np.ndarray, exact: list[Any], precision: str, floor: Any = 0) -> np.ndarray:
    """In units of the last place of each exact value, or of its `floor`. Zero where both overflow alike."""
    limits, errors = np.finfo(precision), []
    for value, truth, least in zip(found.tolist(), exact, np.broadcast_to(floor, len(exact)).tolist(), strict=True):
        if abs(truth) > float(limits.max) and value == np.inf * float(mp.sign(truth)):
            errors.append(0.0)
        elif abs(truth) < float(limits.tiny) and abs(value) <= limits.tiny and not least:
            errors.append(0.0)  # a device may flush denormals
        else:
            unit = mp.ldexp(1, mp.frexp(max(abs(truth), least))[1] - 1 - limits.nmant)
            errors.append(float(abs(value - truth) / unit) if np.isfinite(value) else np.inf)
    return np.array(errors)


def measure(subject: Subject, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Our errors and SciPy's, for arguments of one sign."""
    with mp.workdps(45), np.errstate(all="ignore"):
        exact = [subject.exact(mp.mpf(value)) for value in x.tolist()]
        floor = float(subject.has_roots and x[0] < 0)
        ours = ulp_errors(subject.call(ca.special, ca.asarray(x)).get(), exact, x.dtype.name, floor)
        # Its polygamma takes time in proportion to a negative x.
        theirs = subject.call(scipy.special, np.where(x < -1e4, np.nan, x)).astype(x.dtype)
        return ours, np.where(x < -1e4, 0, ulp_errors(theirs, exact, x.dtype.name, floor))


def measure_sampled(subject: Sampled, precision: str, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Our errors and SciPy's."""
    with mp.workdps(40), np.errstate(all="ignore"):
        arrays = subject.arguments(np.random.default_rng(seed), np.finfo(precision), count)
        exact = [subject.exact(*map(mp.mpf, values)) for values in zip(*(x.tolist() for x in arrays), strict=True)]
        ours, theirs = getattr(ca.special, subject.name)(*arrays).get(), getattr(scipy.special, subject.name)(*arrays)
        floor = subject.floor(*arrays)
        return ulp_errors(ours, exact, precision, floor), ulp_errors(theirs, exact, precision, floor)


def cylinder_errors(module: Any, name: str, v: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Those of `clarrays.special` or `scipy.special`."""
    tiny = float(np.finfo(x.dtype).tiny)
    with mp.workdps(40), np.errstate(all="ignore"):
        exact, sizes = zip(*map(partial(special_cylinder.exact, name), v.tolist(), x.tolist()), strict=True)
        floor = np.array([size if size > tiny else 0 for size in sizes], object)
        return ulp_errors(getattr(module, name)(v, x), list(exact), x.dtype.name, floor)


def _plot(path: Path, panels: dict[tuple[str, str], list[tuple[np.ndarray, ...]]]) -> None:
    from matplotlib import pyplot

    names = ["gamma", "gammaln", "digamma", "trigamma"]
    figure, grid = pyplot.subplots(2, len(names), figsize=(11, 5), sharex=True, sharey=True, layout="constrained")
    edges = np.linspace(-6, 6, 121)
    for precision, row in zip(PRECISIONS, grid, strict=True):
        for name, axes in zip(names, row, strict=True):
            x, *errors = map(np.concatenate, zip(*panels[name, precision], strict=True))
            for label, error in zip(["SciPy", "clarrays"], errors[::-1], strict=True):
                worst = [error[(x >= low) & (x < high)].max(initial=0.1) for low, high in pairwise(edges)]
                axes.stairs(worst, edges, label=label, baseline=None)
            axes.set(title=f"{name}, {precision}", yscale="log", ylim=(0.1, 1e4))
    grid[0, 0].legend()
    figure.supxlabel("x")
    figure.supylabel("largest error in ulp")
    figure.savefig(path, dpi=80)


def _cell(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"{ours.max():.1f} ({theirs.max():.2g})"


def _gamma_table(count: int, plot: Path | None) -> None:
    columns = [(precision, side) for precision in PRECISIONS for side in (1, -1)]
    print("| Function |", " | ".join(f"{name}, x {'>' if side > 0 else '<'} 0" for name, side in columns), "|")
    print("|---" * 5 + "|")
    panels: dict[tuple[str, str], list[tuple[np.ndarray, ...]]] = {}
    for subject in SUBJECTS:
        cells = []
        for precision, side in columns:
            x = arguments(precision, side, count)
            ours, theirs = measure(subject, x)
            panels.setdefault((subject.name, precision), []).append((x, ours, theirs))
            cells.append(_cell(ours, theirs))
        print(f"| `{subject.name}` |", " | ".join(cells), "|", flush=True)
    if plot:
        _plot(plot, panels)


def _statistics_table(count: int) -> None:
    print("| Function |", " | ".join(PRECISIONS), "|\n|---|---|---|")
    for subject in SAMPLED:
        cells = [_cell(*measure_sampled(subject, precision, count // subject.cost)) for precision in PRECISIONS]
        print(f"| `{subject.name}` |", " | ".join(cells), "|", flush=True)


def _cylinder_table(count: int) -> None:
    print("| Function |", " | ".join(PRECISIONS), "|\n|---|---|---|")
    samples = [special_cylinder.arguments(np.random.default_rng(0), precision, count) for precision in PRECISIONS]
    for name in special_cylinder.NAMES:
        errors = [[cylinder_errors(module, name, *each) for module in (ca.special, scipy.special)] for each in samples]
        print(f"| `{name}` |", " | ".join(_cell(*each) for each in errors), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2500, help="arguments in each of a function's ranges")
    parser.add_argument("--only", choices=["gamma", "statistics", "cylinder"], help="one of the tables")
    parser.add_argument("--plot", type=Path, help="where to save the gamma family's plot; needs matplotlib")
    options = parser.parse_args()
    print(f"{ca.default_device().name}; SciPy {scipy.__version__} in brackets\n")
    if options.only in (None, "gamma"):
        _gamma_table(options.count, options.plot)
        print()
    if options.only in (None, "statistics"):
        _statistics_table(options.count)
        print()
    if options.only in (None, "cylinder"):
        _cylinder_table(options.count // 5)


if __name__ == "__main__":
    main()
