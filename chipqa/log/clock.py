"""The log's times, in nanoseconds since 1970, from a clock that may jump."""

import time

_SKEW = 2 * 10**9  # replicas' clocks differ by less, and NTP's routine steps are smaller


def present() -> int:
    """A record stamped after this was made while a clock ran ahead, and is not the newest."""
    return time.time_ns() + _SKEW


def next_time(last: int) -> int:
    """The clock's time: kept after `last` across a small step back, but not across a jump."""
    now = time.time_ns()
    return last + 1 if now <= last < now + _SKEW else now
