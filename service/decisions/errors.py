from service.errors import InputError


class LogUnavailableError(InputError):
    """The decision log cannot be written or read just now. The message says why."""
