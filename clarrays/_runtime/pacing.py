"""How much one launch may do. A desktop's driver resets a card that a launch holds for 2 s.

Work is counted in float32 operations of a slow card, which does 0.3 TFLOP/s and reads 30 GB/s. A launch with too much
is cut into ranges of its groups. That cannot shorten a group, so a kernel must bound that itself.
"""

from __future__ import annotations

import math

from clarrays._runtime.device import Device

SECONDS = 0.2
MOST_WORK = 0.3e12 * SECONDS
# A group has only one of the card's compute units. A lone work-item also waits for each result before the next step.
MOST_WORK_OF_A_GROUP, MOST_WORK_OF_AN_ITEM = MOST_WORK / 16, 1e7
WORK_OF_A_BYTE, FLOAT64_SLOWDOWN = 10, 16
# For a launch that does not say. It covers a few elements that are each fetched from anywhere, or costly to compute.
USUAL_WORK_OF_AN_ITEM = 8192
_MOST_GROWTH = 8  # as later groups may have more to do than those that were timed


def has_watchdog(device: Device) -> bool:
    return device.kind != "cpu"


def steps_at_once(device: Device, steps: int, work_of_each: float, most: float) -> int:
    """How many of a kernel's consecutive steps one launch may take."""
    return max(min(int(most / max(work_of_each, 1)), steps) if has_watchdog(device) else steps, 1)


class Pace:
    """What one kernel has shown of its speed, which says little about another's."""

    def __init__(self, device: Device) -> None:
        self._compute_units = device.compute_units
        # The work that one launch may do, and that before any was timed.
        self.allowance = self.least_allowance = MOST_WORK if has_watchdog(device) else math.inf

    def groups_at_once(self, groups: int, work_of_each: float) -> int:
        """All, or the same number for each compute unit. Leaving some idle would not end the launch sooner."""
        if groups * work_of_each <= self.allowance:
            return groups
        return min(max(int(self.allowance / work_of_each) // self._compute_units, 1) * self._compute_units, groups)

    def note(self, work: float, seconds: float) -> None:
        if seconds > SECONDS:
            self.allowance = max(min(self.allowance, work * SECONDS / seconds), self.least_allowance)
        else:
            self.allowance = max(self.allowance, work * SECONDS / max(seconds, SECONDS / _MOST_GROWTH))
