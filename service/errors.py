class InputError(Exception):
    """A mistake in the user's options or data. The message names the cause and the mend."""
