"""Progress messages on standard error, for a run that takes more than a few seconds."""

import sys
from collections.abc import Callable
from time import monotonic


def progress_lines(quiet_seconds: float = 3.0) -> Callable[[str], None]:
    started = monotonic()
    due = started + quiet_seconds

    def say(step: str) -> None:
        nonlocal due
        if (now := monotonic()) >= due:
            print(f"[{now - started:4.0f} s] {step}", file=sys.stderr, flush=True)
            due = now + 1

    return say
