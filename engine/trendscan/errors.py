"""The one error that bad input raises."""


class InputError(ValueError):
    """Bad input. The message names the argument, the value received and the remedy."""
