"""The base of every part: noises, trend models, priors, likelihoods, sources and the rest.

A spec is a frozen dataclass and a JAX pytree. Its numbers are leaves, so new values never
recompile; only `static` fields are part of a compiled program. `equinox.Module` does the
same, but importing it would add a seventh to the start of every command.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import numpy as np
from numpy.typing import ArrayLike

from trendscan.errors import InputError, brief, suggestion

Numbers = np.ndarray | jax.Array  # made on the host, and traced in a kernel


if TYPE_CHECKING:

    class Given:
        """The type of an argument that is given as a number or a list, and read as an array."""

        def __get__(self, spec: object, owner: type) -> jax.Array: ...

        def __set__(self, spec: object, value: "ArrayLike | Spec | None") -> None: ...

else:
    Given = object  # `Spec` checks it, and names the remedy


class Domain(NamedTuple):
    """The values that an argument may take."""

    description: str
    holds: Callable[[np.ndarray], np.ndarray]


REAL = Domain("a finite number", np.isfinite)
POSITIVE = Domain("a finite number above 0", lambda x: np.isfinite(x) & (x > 0))
NON_NEGATIVE = Domain("a finite number, 0 or more", lambda x: np.isfinite(x) & (x >= 0))
PROBABILITY = Domain("a number from 0 to 1", lambda x: (x >= 0) & (x <= 1))
FRACTION = Domain("a number above 0 and below 1", lambda x: (x > 0) & (x < 1))
CORRELATION = Domain("a number above -1 and below 1", lambda x: np.abs(x) < 1)
PERSISTENCE = Domain("a number from 0 up to, but not including, 1", lambda x: (x >= 0) & (x < 1))


def numbers(name: str, value: Any, domain: Domain) -> np.ndarray:
    """Return `value` as a non-empty float array inside `domain`."""
    try:
        # NumPy would read text as a number, None as NaN, and a date as a count from 1970.
        if value is None or np.asarray(value).dtype.kind in "USMmc":
            raise TypeError
        array = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} is {brief(value)}; give {domain.description}.") from None
    if array.size == 0:
        raise InputError(f"{name} is empty; give at least one value.")
    outside = ~domain.holds(array)
    if outside.any():
        raise InputError(f"{name} is {array[outside][0]:g}; give {domain.description}.")
    return array


def number(name: str, value: Any, domain: Domain) -> float:
    """Return `value` as one float inside `domain`."""
    array = numbers(name, value, domain)
    if array.ndim:
        raise InputError(f"{name} has {array.size} values and cannot be swept; give one.")
    return float(array)


def increasing(name: str, value: Any, domain: Domain, least: int, most: int) -> np.ndarray:
    """Return `value` as a grid of `least` to `most` points inside `domain`."""
    points = np.atleast_1d(numbers(name, value, domain))
    if points.ndim > 1 or not least <= len(points) <= most or (np.diff(points) <= 0).any():
        shown = np.array2string(points, threshold=6)
        raise InputError(f"{name} is {shown}; give {least} to {most:,} increasing numbers.")
    return points


def interval_ends(level: Any) -> np.ndarray:
    """The cumulative probabilities at the ends of the central interval that holds `level`."""
    return 0.5 + np.array([-0.5, 0.5]) * number("level", level, FRACTION)


def whole(name: str, value: Any, least: int, most: int) -> int:
    """Return `value` as an integer from `least` to `most`."""
    one: Any = value[()] if isinstance(value, np.ndarray) else value
    is_number = isinstance(one, Real)
    if not is_number:
        raise InputError(f"{name} is {brief(value)}; give one whole number.")
    if not least <= one <= most or one % 1:
        raise InputError(f"{name} is {value}; give a whole number from {least:,} to {most:,}.")
    return int(one)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`."""
    if not (isinstance(value, str) and value in options):
        raise InputError(f"{name} is {brief(value)}; {suggestion(value, options)}")
    return value


def choices(name: str, values: Any, options: Collection[str]) -> tuple[str, ...]:
    """Return one or several of `options`, without repeats."""
    listed = values if np.iterable(values) and not isinstance(values, str) else [values]
    return tuple(dict.fromkeys(choice(name, value, options) for value in listed))


def sweepable(name: str, value: Any, domain: Domain) -> Any:
    """Check a hyperparameter: a number, a sequence, or a labelled array, which keeps its labels."""
    array = numbers(name, value, domain)
    if array.ndim and hasattr(value, "coords"):
        return value.copy(data=array)
    if array.ndim > 1:
        raise InputError(f"{name} has {array.ndim} axes; give a flat list or a DataArray.")
    return array if array.ndim else float(array)


def swept(domain: Domain, *, default: Any = MISSING, kw_only: bool = False) -> Any:
    """Declare a hyperparameter: a list of values is a sweep."""
    return field(default=default, kw_only=kw_only, metadata={"domain": domain})


def given(*, default: Any = MISSING, init: bool = True) -> Any:
    """Declare an argument whose list is no sweep, such as a grid."""
    return field(default=default, init=init, repr=init)


def static(*, default: Any = MISSING, init: bool = True) -> Any:
    """Declare a hashable field that shapes the compiled program."""
    return field(default=default, init=init, repr=init, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(swept, given, static, field))
class Spec:
    """Subclasses are checked when they are made, but not when JAX rebuilds them."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

        @cache  # later, because a class that is sent to a worker gets its fields after it is made
        def names() -> tuple[list[str], list[str]]:
            fixed = [item.name for item in fields(cls) if item.metadata.get("static")]
            return [item.name for item in fields(cls) if item.name not in fixed], fixed

        def flatten(spec: Spec) -> tuple[list, tuple]:
            leaves, fixed = names()
            return [getattr(spec, n) for n in leaves], tuple(getattr(spec, n) for n in fixed)

        def unflatten(statics: tuple, children: Any) -> Spec:
            spec, (leaves, fixed) = object.__new__(cls), names()
            vars(spec).update(zip(fixed + leaves, (*statics, *children), strict=True))
            return spec

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __post_init__(self) -> None:
        for item in fields(self):
            value, domain = getattr(self, item.name), item.metadata.get("domain")
            if hasattr(value, "log_weights") and self.takes_prior(item.name):
                continue
            if domain and not (value is None and item.default is None):
                vars(self)[item.name] = sweepable(self.named(item.name), value, domain)

    def takes_prior(self, argument: str) -> bool:
        """Whether this hyperparameter may be a prior in place of a number."""
        return False

    def named(self, argument: str) -> str:
        """How an error message names one of this spec's arguments."""
        return f"{type(self).__name__}'s {argument}"

    def arguments(self) -> dict[str, Any]:
        """The arguments that would make this spec again."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.init}

    def _declared(self) -> dict[str, Any]:
        names = (
            name for name, one in self.__dataclass_fields__.items() if "domain" in one.metadata
        )
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def priors(self) -> dict[str, Any]:
        """The hyperparameters that were given as priors."""
        return {name: one for name, one in self._declared().items() if isinstance(one, Spec)}

    def hyperparameters(self) -> dict[str, Any]:
        """The arguments that may be swept, leaving out those not given.

        A prior's own arguments stand in for it, with names such as `rho_a`.
        """
        found: dict[str, Any] = {}
        for name, value in self._declared().items():
            if isinstance(value, Spec):
                found |= {f"{name}_{key}": one for key, one in value.hyperparameters().items()}
            else:
                found[name] = value
        return found

    def filled(self, values: Mapping[str, Any]) -> Self:
        """A copy whose hyperparameters, and those of its priors, come from `values`."""
        changes = {
            name: one.replaced(**{key: values[f"{name}_{key}"] for key in one.hyperparameters()})
            if isinstance(one, Spec)
            else values[name]
            for name, one in self._declared().items()
        }
        return self.replaced(**changes)

    def blank(self) -> Self:
        """A copy without the hyperparameters, which a kernel fills in for each setting."""
        return self.replaced(**dict.fromkeys(self._declared()))

    def replaced(self, **changes: Any) -> Self:
        """A copy with some fields changed, unchecked."""
        spec = object.__new__(type(self))
        vars(spec).update(vars(self), **changes)
        return spec
