"""The one error that users see as a message and not as a traceback."""


class InputError(ValueError):
    """Something that the user gave us is wrong. The message names the file, the cause and the fix."""
