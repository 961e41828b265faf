"""The one error that bad input raises."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the argument, the value received and the remedy."""


class ImproperPrior(InputError):
    """A prior was raised to a power at which it cannot be normalised."""


def brief(value: object) -> str:
    """A wrong argument in a message, cut short if it is a whole array."""
    shown = " ".join(repr(value).split())
    return shown if len(shown) <= 80 else f"{shown[:60]}..."


def suggestion(value: object, options: Collection[str]) -> str:
    """The end of a message about a wrong name: the nearest valid one, and all of them."""
    listed = f"choose from {', '.join(options)}." if options else "none is available here."
    nearest = get_close_matches(str(value).lower(), list(options), n=1)
    return f"did you mean {nearest[0]!r}? If not, {listed}" if nearest else listed
