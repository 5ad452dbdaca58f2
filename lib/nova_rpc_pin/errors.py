"""The exception for input that cannot be used."""


class InputError(ValueError):
    """A name, option, file or databag cannot be used. The message names the cause, on one line."""
