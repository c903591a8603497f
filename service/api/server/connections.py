"""How many connections a worker can hold, and still open its models and its log."""

import sys
from functools import cache

from service.api import limits

MAX_REFUSED = 64  # connections over the limit that are kept until they have read their 503
_SPARE_FILES = MAX_REFUSED + 128


@cache
def connection_limit() -> int:
    """It first raises the process's limit on open files, as far as needed and allowed."""
    if sys.platform == "win32":
        files = 512  # all that select() can watch there
    else:
        import resource

        files = limits.MAX_CONNECTIONS + _SPARE_FILES
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard != resource.RLIM_INFINITY:
            files = min(files, hard)
        if soft != resource.RLIM_INFINITY and soft < files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(files - _SPARE_FILES, files // 4)
