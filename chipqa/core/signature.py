"""Who did something that goes on record."""

import getpass
import os
import sys
from typing import NamedTuple, Self

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import printable

MAX_BY = 200  # characters


class Signature(NamedTuple):
    by: str | None  # as the person gave it
    account: str  # which they did not choose: the system's, or a fingerprint of their key

    @classmethod
    def of(cls, by: str | None, account: str | None = None) -> Self:
        """Who signs. With no account given, this process's is used, also as a missing name."""
        if by and len(by) > MAX_BY:
            raise InputError(f"{parameter('by')} may have at most {MAX_BY} characters")
        name = printable(" ".join((by or "").split())) or None
        return cls(name, account) if account else cls(name or own_account(), own_account())


def own_account() -> str:
    if sys.platform == "win32":
        return getpass.getuser()
    import pwd  # not getpass, which believes $USER

    try:
        return printable(pwd.getpwuid(os.getuid()).pw_name)
    except KeyError:  # as in a container
        return f"uid {os.getuid()}"
