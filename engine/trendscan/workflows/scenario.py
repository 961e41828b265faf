"""Studies written down in TOML, and results that can be run again."""

import inspect
import os
import tomllib
from collections.abc import Callable
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Unpack

import numpy as np
import pydantic
import xarray as xr

import trendscan
from trendscan.atomic import expanded
from trendscan.errors import InputError, suggestion
from trendscan.io.load import BUNDLED
from trendscan.io.migration import stored_settings
from trendscan.io.options import Options
from trendscan.io.results import open_result
from trendscan.montecarlo.sensitivity.call import ANALYSES
from trendscan.runtime.options import RunOptions
from trendscan.workflows.defaults import is_one
from trendscan.workflows.expressions import Reader, evaluate
from trendscan.workflows.inputs import Input, as_upticks, readings
from trendscan.workflows.recorded import NAMESPACES, recorded_settings

MAX_BYTES = 2**20
COVARIATE_KEYS = ("covariates", "covariate_season")
DIGESTED = ("covariates", "errors", "by", "weights")  # a result holds no more than their digests
DRAWN_EXTRAS = {
    "analyse": ["fit"],
    "compare": ["fit", "rate"],
    "upticks": ["posterior"],
    "track": ["smoothed"],
}
Year = Annotated[int, pydantic.Field(ge=-(10**9), le=10**9)]
Analysis = Literal[
    "analyse",
    "upticks",
    "compare",
    "slope",
    "forecast",
    "segments",
    "pool",
    "evidence",
    "track",
    "sensitivity",
    "power",
]


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True)


# `Options` checks their values.
_READING: dict[str, Any] = {option.name: (Any, None) for option in fields(Options)}


class DataTable(pydantic.create_model("Reading", __base__=_Strict, **_READING)):  # type: ignore[misc]
    source: str = "hadcrut5"
    values: list[float] | None = None
    windows: list[Annotated[list[Year], pydantic.Field(min_length=2, max_length=2)]] | None = None
    upticks: bool = False
    covariates: list[str] = pydantic.Field(default_factory=list)
    covariate_season: str | list[int] | None = None


class Scenario(_Strict):
    title: str = ""
    description: str = ""
    run: Analysis
    data: DataTable = DataTable()
    settings: dict[str, Any] = {}


class Outcome(NamedTuple):
    result: xr.Dataset
    data: xr.DataArray | None


def bundled() -> dict[str, str]:
    """The text of each scenario that ships with the package."""
    found = sorted(files("trendscan.scenarios").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".toml"): file.read_text("utf-8")
        for file in found
        if file.name.endswith(".toml")
    }


def parse(text: str) -> Scenario:
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}.") from None
    try:
        return Scenario.model_validate(tables)
    except pydantic.ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        fault = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        inner = fault["loc"][0] == "data" and len(fault["loc"]) > 1
        key = str(fault["loc"][inner])
        if fault["type"] == "extra_forbidden":
            keys = (DataTable if inner else Scenario).model_fields
            raise InputError(f"the key {key!r} is unknown; {suggestion(key, keys)}") from None
        found = "missing" if fault["type"] == "missing" else repr(fault["input"])
        raise InputError(f"the key {key!r} is {found}; {fault['msg'].lower()}.") from None


class Runnable:
    """A scenario that has been found and checked, but whose data have not been read."""

    def __init__(self, name: str | Path, data: str | Path | None = None) -> None:
        self.path = expanded(name)
        self.earlier: dict[str, Any] = {}  # the attrs of a saved result that is run again
        try:
            self.text = self._text(str(name))
            self.scenario = parse(self.text)
            self._check_settings()
            self._check_data(data)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        table = self.scenario.data
        source = (
            table.source
            if table.source in BUNDLED
            else str(self.path.parent / expanded(table.source))
        )
        options = table.model_dump(include=set(_READING))
        self.input = Input(str(data or source), options, self.path.parent)

    def _text(self, name: str) -> str:
        shipped = bundled()
        if name in shipped:
            return shipped[name]
        found = os.path.isdir if self.path.suffix.lower() == ".zarr" else os.path.isfile
        if not found(self.path):  # Path's own methods raise for an overlong name
            raise InputError(
                f"there is no such file or bundled scenario; {suggestion(name, shipped)}"
            )
        if self.path.suffix.lower() in (".nc", ".json", ".zarr"):
            self.earlier = open_result(self.path).attrs
            if "scenario" not in self.earlier:
                raise InputError("this result was not made from a scenario, so it holds none.")
            return str(self.earlier["scenario"])
        if self.path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"a scenario may have {MAX_BYTES:,} bytes; put data in a file of its own."
            )
        try:
            return self.path.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"it cannot be read as UTF-8 text, which TOML requires ({error})."
            ) from None

    @property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        declared = inspect.signature(getattr(trendscan, self.scenario.run)).parameters
        own = {name: one for name, one in declared.items() if one.kind != one.VAR_KEYWORD}
        return {name: one for name, one in own.items() if name not in ("y", "state")}

    def _check_settings(self) -> None:
        parameters = self._parameters
        valid = [*parameters, "precision"]
        if self.scenario.run == "sensitivity":
            valid += [name for kind in ANALYSES.values() for name in kind.SETTINGS]
        for key in sorted(self.scenario.settings.keys() - set(valid)):
            raise InputError(
                f"the setting {key!r} is unknown; {suggestion(key, dict.fromkeys(valid))}"
            )
        for key in parameters:
            if (
                parameters[key].default is inspect.Parameter.empty
                and key not in self.scenario.settings
            ):
                raise InputError(
                    f"{self.scenario.run} needs the setting {key!r}; add it under [settings]."
                )

    def _check_data(self, data: str | Path | None) -> None:
        """Refuse what would otherwise be ignored, or analysed as an empty series."""
        table = self.scenario.data
        Options(**table.model_dump(include=set(_READING)))
        unused = sorted(
            table.model_fields_set - {"values", "start", "windows", "upticks", *COVARIATE_KEYS}
        )
        if table.values is not None and (unused or data):
            given = f"data.{unused[0]}" if unused else "data= (--data)"
            raise InputError(f"data.values is the series itself, so leave out {given}.")
        if self.scenario.run == "power" and (table.windows or table.upticks):
            raise InputError("power uses neither data.windows nor data.upticks; leave them out.")
        if table.covariates and "covariates" not in self._parameters:
            raise InputError(f"{self.scenario.run} takes no covariates; leave data.covariates out.")
        if table.covariate_season and not table.covariates:
            raise InputError("data.covariate_season needs data.covariates; add them.")
        for first, last in table.windows or ():
            if first > last or (table.windows or []).count([first, last]) > 1:
                raise InputError(
                    f"data.windows has [{first}, {last}]; give each window once, first year first."
                )

    def _series(self) -> xr.DataArray:
        table = self.scenario.data
        if table.values is not None:
            time = (table.start or 0) + np.arange(len(table.values))
            vars(self.input)["series"] = xr.DataArray(table.values, {"time": time}, name="value")
        y = self.input.series
        if table.windows:
            labels = xr.Variable("window", [f"{first}-{last}" for first, last in table.windows])
            parts = [
                y.where((y.time >= first) & (y.time < last + 1)) for first, last in table.windows
            ]
            y = xr.concat(parts, labels).sel(
                time=slice(np.min(table.windows), np.max(table.windows) + 1 - 1e-9)
            )
        return as_upticks(y) if table.upticks else y

    def settings(self, series: xr.DataArray | None = None) -> dict[str, Any]:
        """The scenario's; and for a saved result, those that it recorded for the rest."""
        context, stated = self.input.context(), self.scenario.settings
        recorded = recorded_settings(self.earlier) if self.earlier else {}
        if self.scenario.run != "sensitivity":
            recorded = {key: recorded[key] for key in self._parameters if key in recorded}
        reader = Reader({"data": lambda: series})
        unstated = recorded.keys() - {*stated, *DIGESTED}
        found = {key: reader.rebuilt(key, recorded[key]) for key in unstated}
        for key, value in stated.items():
            is_column = key == "errors" and isinstance(value, str)
            found[key] = (
                self.input.errors(value)
                if is_column
                else _value(key, value, context, recorded.get(key))
            )
        if (table := self.scenario.data).covariates:
            found["covariates"] = self.input.covariates(table.covariates, table.covariate_season)
        return found

    def run(self, drawn: bool = False, **options: Unpack[RunOptions]) -> Outcome:
        """`drawn` adds the extras that the result's figure needs."""
        scenario = self.scenario
        series = self._series() if scenario.run != "power" or scenario.data.values else None
        settings = self.settings(series)
        if (
            drawn
            and series is not None
            and (is_one(series, settings.get("ensemble")) or scenario.run == "upticks")
        ):
            settings |= _with_extras(settings, DRAWN_EXTRAS.get(scenario.run, []))
        read = self.input.series.attrs if self.input.was_read else {}
        if read.get("checksum") != self.earlier.get("checksum", read.get("checksum")):
            raise InputError(
                f"{self.input.source} is not the file that {self.path.name} was made from: its "
                "checksum differs; give the original with data= (--data)."
            )
        settings |= {
            key: self.earlier[key] for key in ("precision",) if key in self.earlier
        } | dict(options)
        data = [] if scenario.run == "power" else [series]
        result = getattr(trendscan, scenario.run)(*data, **settings)
        if self.earlier:
            now, then = (
                stored_settings(one).get("covariates") for one in (result.attrs, self.earlier)
            )
            if now != then:
                raise InputError(
                    f"the covariates are not those that {self.path.name} was made with; put the "
                    "original files beside it."
                )
        described = readings(settings["covariates"] if scenario.data.covariates else {}) | {
            "scenario": self.text,
            "title": scenario.title,
            "description": " ".join(scenario.description.split()),
        }
        return Outcome(result.assign_attrs(read | result.attrs | described), series)


def _with_extras(settings: dict[str, Any], needed: list[str]) -> dict[str, Any]:
    given = settings.get("extras", [])
    return {"extras": [*(given if isinstance(given, list) else [given]), *needed]} if needed else {}


def _value(key: str, value: Any, context: dict[str, Callable[..., Any]], recorded: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: _value(key, item, context, (recorded or {}).get(name))
            for name, item in value.items()
        }
    if isinstance(value, str) and (key in NAMESPACES or "(" in value or ":" in value):
        return evaluate(key, value, context if key in NAMESPACES else None, recorded)
    return value


def run_scenario(
    scenario: str | Path, data: str | Path | None = None, **options: Unpack[RunOptions]
) -> xr.Dataset:
    """Run a bundled scenario, a TOML file, or the scenario inside a saved result.

    Args:
        scenario: A bundled name, or the path of a `.toml` file or a saved result.
        data: A data file to read in place of the one that the scenario names.
        **options: See `RunOptions`.

    Returns:
        The study's result, whose attrs hold the scenario's text and the data's checksum.

    Example:
        >>> run_scenario("classic-upticks").ups.values
        array([89, 26])
    """
    return Runnable(scenario, data).run(**options).result
