"""Times kernels on the user's card: for `python -m clarrays tune`, for races, and for the trials of vendors' forms."""

from clarrays._runtime import findings
from clarrays._runtime.racing import judges
from clarrays._tuning.races import race
from clarrays._tuning.trials import try_form


def install(release: str) -> None:
    findings.release, judges.race, judges.try_form = release, race, try_form
