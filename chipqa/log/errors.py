class LogUnavailableError(Exception):
    """The decision log cannot be written or read just now. The message says why."""
