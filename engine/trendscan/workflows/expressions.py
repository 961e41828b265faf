"""Priors, sources and sweeps written as text, for the command line and scenarios.

The syntax is Python's, such as `Normal(mean=linspace(0.4, 0.6, 5), sd=0.05)`, but the text is
only parsed, never run: it may hold numbers, names, lists, dicts and the calls listed here.
"""

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from trendscan.errors import InputError, suggestion
from trendscan.spec import POSITIVE, REAL, choice, number, whole
from trendscan.workflows.recorded import NAMESPACES

MAX_VALUES, MAX_VALUES_IN_ALL = 1_000_000, 2_000_000
MAX_CHARACTERS = 100_000
PYTHON_ONLY = ("Custom", "Noise", "parameter")
CONSTANTS = {"none": None, "true": True, "false": False}
SPAN = re.compile(r"\s*(\d{1,9}):(\d{1,9})(?::(\d{1,9}))?\s*")


def _tidy(values: np.ndarray) -> np.ndarray:
    """So that a label meant as 0.3 is 0.3, and can be selected."""
    return np.array([float(f"{value:.14g}") for value in values])


def linspace(start: float, stop: float, num: int) -> np.ndarray:
    ends = number("start", start, REAL), number("stop", stop, REAL)
    number("stop - start", ends[1] - ends[0], REAL)
    return _tidy(np.linspace(*ends, whole("num", num, 1, MAX_VALUES)))


def geomspace(start: float, stop: float, num: int) -> np.ndarray:
    ends = number("start", start, POSITIVE), number("stop", stop, POSITIVE)
    return _tidy(np.geomspace(*ends, whole("num", num, 1, MAX_VALUES)))


def _range(start: int, stop: int, step: int = 1) -> range:
    start, stop = (whole("an end of range", end, -MAX_VALUES, MAX_VALUES) for end in (start, stop))
    return range(start, stop, whole("step", step, 1, MAX_VALUES))


def evaluate(
    argument: str,
    text: str,
    context: Mapping[str, Callable[..., Any]] | None = None,
    recorded: Any = None,
) -> Any:
    """The value that `text` spells, for the argument of this name.

    `first:last` and `first:last:step` are inclusive ranges. `context` adds functions, of which
    "data" is also called when named without brackets. Arguments that the text leaves out come from
    `recorded`, what a result said of this value.
    """
    if span := SPAN.fullmatch(text):
        return _range(int(span[1]), int(span[2]) + 1, int(span[3] or 1))
    try:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"it is over {MAX_CHARACTERS:,} characters long.")
        return Reader(context or {}).read(
            ast.parse(text.strip(), mode="eval").body, argument, True, recorded
        )
    except InputError as error:
        raise InputError(f"{argument} {text[:80]!r}: {error}") from None
    except SyntaxError, ValueError, RecursionError, MemoryError, OverflowError:
        raise InputError(
            f"{argument} {text[:80]!r} cannot be read; write numbers such as 0.1,0.2, "
            "or a call such as Normal(0.5, sd=linspace(0.01, 0.1, 10))."
        ) from None


class Reader:
    def __init__(self, context: Mapping[str, Callable[..., Any]]) -> None:
        self.functions: dict[str, Callable[..., Any]] = {
            "linspace": linspace,
            "geomspace": geomspace,
            "range": _range,
            **context,
        }
        self.values = 0  # listed so far

    def _kinds(self, argument: str) -> dict[str, Callable[..., Any]]:
        """Any argument without parts of its own, such as a noise's, may be given a prior."""
        module = import_module(f"trendscan.{NAMESPACES.get(argument, 'priors')}")
        return {name: getattr(module, name) for name in module.__all__ if name not in PYTHON_ONLY}

    def read(
        self, node: ast.expr, argument: str, wants_kind: bool = False, recorded: Any = None
    ) -> Any:
        match node:
            case ast.Name(id="any") | ast.Constant(value="any") if recorded:
                return recorded  # the models that it stood for
            case ast.Constant(value=bool() | str() | None as value):
                return value
            case ast.Constant(value=int() | float() as value):
                float(value)  # refuses an integer too large to be one
                return value
            case ast.UnaryOp(
                op=ast.USub(), operand=ast.Constant(value=int() | float()) as positive
            ):
                return -self.read(positive, argument)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.read(item, argument) for item in items]
            case ast.Dict(keys=keys, values=values) if all(
                isinstance(k, ast.Name | ast.Constant) for k in keys
            ):
                names = [
                    str(key.id if isinstance(key, ast.Name) else getattr(key, "value", ""))
                    for key in keys
                ]
                return {
                    name: self.read(value, argument, wants_kind, _entry(recorded, name))
                    for name, value in zip(names, values, strict=True)
                }
            case ast.Name(id=name) if name.lower() in CONSTANTS:
                return CONSTANTS[name.lower()]
            case ast.Name(id=name) if name == "data" or (wants_kind and argument in NAMESPACES):
                return self._call(name, [], [], argument, recorded)
            case ast.Name(id=name):
                return name
            case ast.Call(func=ast.Name(id=name), args=positional, keywords=keywords):
                return self._call(name, positional, keywords, argument, recorded)
        raise ValueError(node)

    def _call(
        self,
        name: str,
        positional: list[ast.expr],
        keywords: list[ast.keyword],
        argument: str,
        recorded: Any,
    ) -> Any:
        known = self._kinds("prior") | self._kinds(argument) | self.functions
        spelt = {key.lower().replace("_", ""): key for key in known}
        if (key := spelt.get(name.lower().replace("_", ""))) is None:
            offered = self._kinds(argument) | (self.functions if positional or keywords else {})
            raise InputError(f"{name} is unknown; {suggestion(name, offered)}")
        signature = inspect.signature(known[key])
        names = list(signature.parameters)

        def given(node: ast.expr, parameter: str) -> Any:
            nested = parameter in NAMESPACES
            return self.read(
                node, parameter if nested else argument, nested, _entry(recorded, parameter)
            )

        args = [
            given(node, names[min(place, len(names) - 1)] if names else "")
            for place, node in enumerate(positional)
        ]
        kwargs = {
            choice(f"an argument of {key}", item.arg, names): given(item.value, item.arg or "")
            for item in keywords
        }
        try:
            stated = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InputError(f"{key}: {error}; it takes {', '.join(names) or 'nothing'}.") from None
        unstated = (name for name in names if name not in stated and name in (recorded or {}))
        built = known[key](*args, **kwargs, **{n: self.rebuilt(n, recorded[n]) for n in unstated})
        self.values += len(built) if isinstance(built, np.ndarray | range) else 0
        if self.values > MAX_VALUES_IN_ALL:
            raise InputError(f"it lists over {MAX_VALUES_IN_ALL:,} values in all; give fewer.")
        return built

    def rebuilt(self, argument: str, recorded: Any) -> Any:
        if not isinstance(recorded, dict):
            return recorded
        if "y" in recorded:
            return self._call(recorded["kind"], [ast.Name("data")], [], argument, recorded)
        if "kind" not in recorded:
            return {name: self.rebuilt(argument, one) for name, one in recorded.items()}
        kinds = self._kinds("prior") | self._kinds(argument)
        kind = kinds[choice(argument, recorded.get("kind"), kinds)]
        return kind(**{k: self.rebuilt(k, v) for k, v in recorded.items() if k != "kind"})


def _entry(recorded: Any, name: str) -> Any:
    return recorded.get(name) if isinstance(recorded, dict) else None
