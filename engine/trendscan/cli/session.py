"""One command's input, hardware and outputs."""

import shlex
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import xarray as xr

from trendscan import atomic
from trendscan.cli.cluster import connected
from trendscan.cli.options import Adjusting, Reading, Running, Writing
from trendscan.errors import InputError
from trendscan.io import results
from trendscan.report import terminal
from trendscan.report.summaries import summarise
from trendscan.report.wording import reading
from trendscan.spec import choice
from trendscan.workflows.expressions import evaluate
from trendscan.workflows.inputs import Input, readings


def input_of(given: Reading) -> Input:
    options = asdict(given) | {"file": given.file or "hadcrut5"}
    where: dict[str, list[str]] = {}
    for condition in given.where or ():
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where is {condition!r}; write it as COLUMN=VALUE.")
        where.setdefault(column.strip(), []).append(value.strip())
    chunks = int(given.chunks) if given.chunks and given.chunks.isdecimal() else given.chunks
    return Input(options.pop("file"), options | {"where": where, "chunks": chunks})


def check_outputs(outputs: dict[str, str | None], inputs: list[str]) -> None:
    """Refuse bad paths before the work, not after it."""
    paths = {flag: path for flag, path in outputs.items() if path is not None}
    for flag, path in paths.items():
        atomic.check_writable(path, inputs)
        if flag == "output":
            results.check_format(path)
        elif flag == "plot":
            from trendscan.report.figures import check_format

            check_format(path)
        else:
            choice(
                f"the extension of {path}",
                Path(path).suffix.lower(),
                [".gif"] if flag == "animate" else [".html", ".htm"],
            )


class Session(ExitStack):
    def __init__(
        self,
        source: Input,
        writing: Writing,
        running: Running,
        *also_read: str,
        animate: str | None = None,
        one_off: bool = True,
    ) -> None:
        super().__init__()
        self.one_off = one_off
        self.input, self.writing, self.running = source, writing, running
        self.inputs = [source.source, *also_read] + ["/dev/stdin"] * (source.source == "-")
        self.outputs = {name: getattr(writing, name) for name in ("output", "plot", "report")}
        self.outputs["animate"], self.also_read = animate, dict[str, str]()
        check_outputs(self.outputs, self.inputs)

    def __enter__(self) -> Self:
        given = asdict(self.running)
        scheduler, workers = given.pop("scheduler"), given.pop("workers")
        self.options = {name: value for name, value in given.items() if value is not None}
        self.options["one_off"] = self.one_off
        if scheduler is not None or workers is not None:
            self.options["executor"] = self.enter_context(connected(scheduler, workers))
            self.options["lazy"] = Path(self.writing.output or "").suffix.lower() == ".zarr"
        return self

    def settings(self, **texts: Any) -> dict[str, Any]:
        """The options that were given, with their expressions read. Repeats become a dict."""
        context, found = self.input.context(), {}
        for name, text in texts.items():
            if isinstance(text, list) and len(text) > 1:
                found[name] = {one: evaluate(name, one, context) for one in text}
            elif text is not None:
                found[name] = evaluate(name, text[0] if isinstance(text, list) else text, context)
        return found

    def protect(self, paths: list[str]) -> None:
        """More inputs, which no output may replace."""
        self.inputs += paths
        check_outputs(self.outputs, self.inputs)

    def adjustments(self, given: Adjusting) -> dict[str, Any]:
        """The covariates, their lag and the errors, where they were given."""
        found = self.settings(lag=given.lag)
        if given.covariate:
            self.protect(self.input.covariate_paths(given.covariate))
            found["covariates"] = self.input.covariates(given.covariate, given.covariate_season)
            self.also_read = readings(found["covariates"])
        elif given.covariate_season:
            raise InputError("--covariate-season needs --covariate; add one.")
        return found | ({} if given.errors is None else {"errors": self.input.errors(given.errors)})

    def finish(self, result: xr.Dataset, y: xr.DataArray | None, footer: str = "") -> None:
        """Save first: a closed pipe must not cost the result."""
        writing = self.writing
        if self.input.was_read:
            result = result.assign_attrs(self.input.series.attrs | result.attrs | self.also_read)
        if writing.output:
            results.save(result, writing.output, inputs=self.inputs)
        if writing.plot:
            from trendscan.report.figures import plot, save_figure

            save_figure(plot(result, y), writing.plot, self.inputs)
        if writing.report:
            from trendscan.report.page import write_report

            command = shlex.join(["trendscan", *sys.argv[1:]])
            write_report(result, writing.report, y, command=command, inputs=self.inputs)
        if writing.json:
            print(results.to_json(result), flush=True)
        else:
            terminal.print_summary(result, summarise(result))
        written = ", ".join(filter(None, (writing.output, writing.plot, writing.report)))
        notes = [reading(result) * writing.json, footer, f"Wrote {written}." * bool(written)]
        out = terminal.console(stderr=writing.json)
        for number, note in enumerate(filter(None, notes)):
            if not number and not writing.json:
                out.print()
            out.print(terminal.plain(note))
