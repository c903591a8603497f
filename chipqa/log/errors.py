class LogUnavailableError(Exception):
    """The decision log cannot be written or read just now. The message says why."""


class LogDamagedError(LogUnavailableError):
    def __str__(self) -> str:
        return f"the decision log is damaged: {self.args[0]}"
