"""Threads that use plans for the first time."""

import threading

import clarrays as ca
from clarrays._core.dtypes import FLOAT32
from clarrays._core.layout import contiguous
from clarrays._core.plan import Plan


def test_listing_launches_does_not_hold_up_other_plans():
    """A sparse product waits there for its pattern, which another thread may be analysing with other plans."""
    device, results = ca.default_device(), [contiguous(FLOAT32, (1,))]
    other = threading.Thread(target=lambda: Plan(device, [], results, lambda out: []).run, daemon=True)

    def launches_on(out):
        other.start()
        other.join(10)
        assert not other.is_alive()
        return []

    assert Plan(device, [], results, launches_on).run
