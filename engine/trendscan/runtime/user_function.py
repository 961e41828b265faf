"""A user's JAX function, known by what it computes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax

from trendscan.errors import InputError
from trendscan.runtime.programs import jax_settings


@dataclass(frozen=True)
class UserFunction:
    """Equal to another if both lower to one program, closures, globals and helpers included.

    So a changed constant is never served by an old program or checkpoint, and a copy that was
    sent to a worker does not compile again.
    """

    function: Callable[..., Any] = field(compare=False, repr=False)
    digest: str

    @classmethod
    def of(cls, function: Any, probe: Callable[[], Any], rule: str) -> "UserFunction":
        """`probe` calls `function` as a kernel will; `rule` is the message if that fails."""
        try:
            with jax_settings("float64"):
                text = jax.jit(probe).lower().as_text()
        except Exception as error:  # the user's code may raise anything
            cause = (str(error) or type(error).__name__).splitlines()[0]
            raise InputError(f"{rule}: {cause}") from error
        return cls(function, hashlib.sha256(text.encode()).hexdigest()[:32])

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def describe_settings(self) -> dict[str, str]:
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        return {"name": name, "digest": self.digest}
