"""Groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any, cast

import typer

Text = str | None
Texts = list[str] | None


def option(help: str, *names: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


reading = functools.partial(option, panel="Reading")
writing = functools.partial(option, panel="Writing", metavar="FILE")
running = functools.partial(option, panel="Running")


@dataclass
class Reading:
    file: Annotated[
        str | None,
        typer.Argument(
            help=(
                "A table or NetCDF file, - for standard input, or hadcrut5 (the default, except "
                "for power), nile, washington-cherry or swiss-cherry."
            ),
            metavar="[FILE]",
        ),
    ] = None
    time: Annotated[
        list[str] | None,
        reading(
            "The time column, by name or position from 1; repeat it for year, month, day.",
            metavar="COLUMN",
        ),
    ] = None
    value: Annotated[
        list[str] | None,
        reading("The value column; repeat it, or give 'all' or 'monthly'.", metavar="COLUMN"),
    ] = None
    by: Annotated[
        list[str] | None,
        reading("Split a long table into series by this column.", metavar="COLUMN"),
    ] = None
    where: Annotated[list[str] | None, reading("Keep only these rows.", metavar="COLUMN=VALUE")] = (
        None
    )
    start: Annotated[int | None, reading("The first year to keep.", "--from", metavar="YEAR")] = (
        None
    )
    end: Annotated[int | None, reading("The last year to keep.", "--to", metavar="YEAR")] = None
    sheet: Annotated[str | None, reading("The sheet of a workbook.")] = None
    missing: Annotated[
        list[str] | None,
        reading("Another mark for a missing value; 'none' keeps -999.", metavar="MARK"),
    ] = None
    decimal: Annotated[str | None, reading("The decimal mark.", metavar="MARK")] = None
    dayfirst: Annotated[
        bool | None, reading("How to read 01/02/2024.", "--dayfirst/--monthfirst")
    ] = None
    encoding: Annotated[str | None, reading("The encoding of a text file.")] = None
    repeats: Annotated[
        str | None, reading("Merge rows at one time: mean, first, last, min or max.")
    ] = None
    chunks: Annotated[
        str | None, reading("Read NetCDF piece by piece with Dask: 'auto', or a length.")
    ] = None


@dataclass
class Writing:
    json: Annotated[bool, option("Print the result as JSON.", "--json", panel="Writing")] = False
    output: Annotated[
        str | None,
        writing("Save the result: .nc, .json, .csv, .xlsx or .parquet.", "--output", "-o"),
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
    reading("'annual' averages finer data into years; 'native' keeps it and removes the seasons."),
]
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
