from collections.abc import Sequence

from chipqa.core.errors import InputError


class LogUnavailableError(Exception):
    """The decision log cannot be written or read just now. The message says why."""


class LogDamagedError(LogUnavailableError):
    def __str__(self) -> str:
        return f"the decision log is damaged: {self.args[0]}"


class NotLoggedError(InputError):
    """The log has no such wafer or hold."""


class NotReadyError(InputError):
    """The wafer is held, unscreened or still being tested."""


class NamelessError(InputError):
    """Some outcomes name no chip. The argument is their positions."""

    @property
    def rows(self) -> Sequence[int]:
        rows: Sequence[int] = self.args[0]
        return rows

    def __str__(self) -> str:
        return "name the chip: give chip_id, or x and y with a lot or a wafer"
