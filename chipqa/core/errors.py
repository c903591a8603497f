"""The error for bad input, and how messages name a parameter."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Wording = Callable[[str, str | None], str]  # of a parameter's name, and perhaps a value


class InputError(Exception):
    """A mistake in the user's options or data. The message names the cause and the mend."""


def _as_keyword(name: str, value: str | None) -> str:
    if value is None:
        return f"`{name}`"
    is_placeholder = value.isupper()
    return f"`{name}={'...' if is_placeholder else repr(value) if value[0].isalpha() else value}`"


_wording: ContextVar[Wording] = ContextVar("wording", default=_as_keyword)


def parameter(name: str, value: str | None = None) -> str:
    """A parameter as the caller would type it. A value in capitals stands for one of theirs."""
    return _wording.get()(name, value)


@contextmanager
def wording(word: Wording) -> Iterator[None]:
    """Words parameters by this function, for a front end whose users do not type keywords."""
    token = _wording.set(word)
    try:
        yield
    finally:
        _wording.reset(token)


def renamed(**names: str) -> AbstractContextManager[None]:
    """Renames parameters in messages, for a caller that passes its own on under other names."""
    word = _wording.get()
    return wording(lambda name, value: word(names.get(name, name), value))
