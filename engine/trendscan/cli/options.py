"""Groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, fields, is_dataclass, make_dataclass
from typing import Annotated, Any, cast

import typer

from trendscan.io.options import Options

Text = str | None
Texts = list[str] | None


def option(help: str, *names: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


reading = functools.partial(option, panel="Reading")
writing = functools.partial(option, panel="Writing", metavar="FILE")
modelling = functools.partial(option, panel="Model")
running = functools.partial(option, panel="Running")


def _reading_field(one: Field) -> tuple[str, Any, None]:
    """On a command line, all but numbers and switches are text."""
    about = one.metadata
    kind = one.type if one.type in (int | None, float | None, bool | None) else Text
    flag = reading(about["help"], *filter(None, [about["flag"]]), metavar=about["metavar"])
    return one.name, Annotated[Texts if about["many"] or one.name == "where" else kind, flag], None


_FILE = typer.Argument(
    help="A table, NetCDF file or Zarr store, - for standard input, or hadcrut5 (the default, "
    "except for power), nile, washington-cherry, swiss-cherry or el-nino.",
    metavar="[FILE]",
)


@dataclass
class Reading(make_dataclass("Flags", map(_reading_field, fields(Options)))):  # type: ignore[misc]
    file: Annotated[Text, _FILE] = None


@dataclass
class Modelling:
    noise: Annotated[
        Text, modelling("ARMA (the default), AR1, AR2, LongMemory or White; or 'AR1(Beta(2,2))'.")
    ] = None
    models: Annotated[
        Text,
        modelling("By default constant,linear,hinge,step,smooth. Odds: '{constant: 9, step: 1}'."),
    ] = None
    min_segment: Annotated[
        Text, modelling("The fewest values beside a change point. By default a tenth, or 5.")
    ] = None
    outliers: Annotated[Text, modelling("'aside' (the default) or 'keep' gross outliers.")] = None


@dataclass
class Adjusting:
    covariate: Annotated[
        Texts, modelling("A series to allow for; repeat it for several.", metavar="FILE[:COLUMN]")
    ] = None
    covariate_season: Annotated[
        Text, modelling("The covariates' months, such as MAM. By default those of --season.")
    ] = None
    lag: Annotated[
        Text, modelling("How many of its own steps later a covariate acts; a list is a sweep.")
    ] = None
    errors: Annotated[
        Text, modelling("Standard errors: a number, a column's name, or 'limits(3,4)'.")
    ] = None


@dataclass
class Writing:
    json: Annotated[bool, option("Print the result as JSON.", "--json", panel="Writing")] = False
    output: Annotated[
        str | None,
        writing("Save the result: .nc, .zarr, .json, .csv, .xlsx or .parquet.", "--output", "-o"),
    ] = None
    plot: Annotated[str | None, writing("Draw the figure: .png, .pdf or .svg.")] = None
    report: Annotated[str | None, writing("Write a self-contained .html report.")] = None

    @property
    def draws(self) -> bool:
        return bool(self.plot or self.report)


@dataclass
class Running:
    device: Annotated[
        str | None, running("cpu, gpu, or one device such as gpu:1. By default all that JAX sees.")
    ] = None
    precision: Annotated[str | None, running("float64 (the default) or float32.")] = None
    threads: Annotated[int | None, running("Tiles in flight; by default two per core.")] = None
    scheduler: Annotated[str | None, running("Run on this Dask scheduler.", metavar="ADDRESS")] = (
        None
    )
    workers: Annotated[int | None, running("Run on this many local Dask worker processes.")] = None
    checkpoint: Annotated[
        str | None, running("Keep finished work here, and resume from it.", metavar="DIR")
    ] = None


Frequency = Annotated[
    str,
    reading("'annual' averages finer data into years; 'native' keeps it, less its cycle."),
]
Ensemble = Annotated[
    bool | None,
    modelling("Give one answer for versions of one record. By default, for 'realizations'."),
]
Outliers = Annotated[str, modelling("'aside' or 'keep' gross outliers.")]
Level = Annotated[float, option("The probability inside intervals.")]
Seed = Annotated[int, option("Fixes the random draws.")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's dataclass parameters into the separate options that Typer expects."""
    own = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(cast(type, one.annotation)).parameters
        for name, one in own.items()
        if is_dataclass(one.annotation)
    }

    @functools.wraps(command)
    def spread(**given: Any) -> None:
        built = {
            name: own[name].annotation(**{key: given.pop(key) for key in keys})
            for name, keys in groups.items()
        }
        command(**built, **given)

    flat = [one for name, one in own.items() if name not in groups] + [
        one for keys in groups.values() for one in keys.values()
    ]
    spread.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flat])  # type: ignore[attr-defined]
    spread.__annotations__ = {one.name: one.annotation for one in flat}
    return spread


ChangePrior = Annotated[
    Texts, modelling("On the time of any change, such as 'Normal(1975,10)'; repeat it for several.")
]
