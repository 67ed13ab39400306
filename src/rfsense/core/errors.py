"""The one error that means "fix your input"."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message gives the cause, then the fix."""
