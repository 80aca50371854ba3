"""Keeps the quick suite quick. Nearly all its time goes into building kernels, so it runs a sample of each sweep."""

import hashlib
from collections import defaultdict
from itertools import combinations

import pytest

# Each takes a CPU about a quarter of a second, and the quick suite has five minutes on two cores.
MOST_PROGRAMS = 2000


def sample(cases, count):
    """`count` of a test's cases, which between them have as many of its values, and then pairs of values, as can be."""
    values = {case: list(enumerate(case.callspec.id.split("-"))) for case in cases}
    pairs = {case: list(combinations(own, 2)) for case, own in values.items()}
    chosen, seen = [], set()
    # Spread over the list, so that a sweep of one parameter is not sampled from its start alone.
    for start in (len(cases) * turn // count for turn in range(min(count, len(cases)))):
        left = (case for case in cases[start:] + cases[:start] if case not in chosen)
        chosen.append(max(left, key=lambda case: (len({*values[case]} - seen), len({*pairs[case]} - seen))))
        seen.update(values[chosen[-1]], pairs[chosen[-1]])
    return chosen


def sweeps(items, marker):
    """The cases of each test that has this marker."""
    found = defaultdict(list)
    for item in items:
        if item.get_closest_marker(marker):
            found[item.function].append(item)
    return found.values()


def is_quick(case):
    return not case.get_closest_marker("slow")


def mark_the_rest_slow(items):
    """Of a test that is marked `sampled(n)`, all but n cases run only under `-m slow`."""
    for cases in sweeps(filter(is_quick, items), "sampled"):
        for case in set(cases).difference(sample(cases, *cases[0].get_closest_marker("sampled").args)):
            case.add_marker(pytest.mark.slow)


def skip_covered_combinations(items):
    """Of a test that is marked `pairwise`, only enough slow cases run that every pair of values is in some case."""
    for cases in sweeps(items, "pairwise"):
        values = {case: [(name, repr(value)) for name, value in case.callspec.params.items()] for case in cases}
        pairs = {case: {*own, *combinations(own, 2)} for case, own in values.items()}
        seen = {pair for case in filter(is_quick, cases) for pair in pairs[case]}
        left = [case for case in cases if not is_quick(case)]
        while left and pairs[best := max(left, key=lambda case: len(pairs[case] - seen))] - seen:
            seen |= pairs[best]
            left.remove(best)
        for case in left:
            case.add_marker(pytest.mark.skip("other cases cover its pairs of values; --all-combinations runs it"))


class ProgramBudget:
    """Fails a whole quick run that builds too many programs. Unlike its time, their number varies little by machine."""

    def __init__(self):
        self.sources = set()

    def count(self, build):
        def counting(queue, source):
            self.sources.add(hashlib.sha256(source.text().encode()).hexdigest())
            return build(queue, source)

        return counting

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.sources.update(getattr(node, "workeroutput", {}).get("sources", ()))

    def pytest_sessionfinish(self, session):
        config = session.config
        if hasattr(config, "workeroutput"):
            config.workeroutput["sources"] = list(self.sources)
        elif config.getoption("markexpr") == "not slow" and len(self.sources) > MOST_PROGRAMS:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            print(f"\nThe quick tests built {len(self.sources)} programs, over their budget of {MOST_PROGRAMS}.")
            print("Use dtypes and shapes that other tests use, or mark a test `sampled(n)` or `slow`.")
