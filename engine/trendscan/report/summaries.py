"""The summary for each kind of result."""

from collections.abc import Callable

import xarray as xr

from trendscan.errors import InputError
from trendscan.report.benchmarks import summarise_bench, summarise_comparison
from trendscan.report.evidence_summaries import summarise_evidence, summarise_track
from trendscan.report.power_summary import summarise_power
from trendscan.report.prior_summaries import summarise_sensitivity, summarise_upticks
from trendscan.report.verdict import summarise_analyse
from trendscan.report.wording import (
    Summary,
    figure,
    row_table,
    settings_of,
    spec_text,
    spoken,
    when,
    with_interval,
)


def summarise(result: xr.Dataset) -> Summary:
    """The verdict, findings, tables and methods of any result."""
    if not isinstance(result, xr.Dataset) or "analysis" not in result.attrs:
        raise InputError("result must be a Dataset that a trendscan analysis returned.")
    summary = SUMMARIES.get(result.attrs["analysis"], _plain)(result)
    summary.title = result.attrs.get("title") or summary.title
    return summary


def _plain(result: xr.Dataset) -> Summary:
    """Any other result: a table for each set of dimensions."""
    groups: dict[tuple, dict] = {}
    for name, array in result.data_vars.items():
        if not (str(name).endswith("_posterior") or (name == "status" and (array == "ok").all())):
            groups.setdefault(array.dims, {})[spoken(name)] = (
                array,
                lambda value: figure(value, 4),
            )
    tables = [row_table("", columns) for columns in groups.values()]
    name, settings = result.attrs["analysis"], settings_of(result)
    given = ", ".join(
        f"{key} {spec_text(value)}"
        for key, value in settings.items()
        if value not in (None, [], name)
    )
    return Summary(
        f"Results of {name}", "", [], tables, f"trendscan's {name} analysis was run with {given}."
    )


def _forecast(result: xr.Dataset) -> Summary:
    summary, last = _plain(result), result.isel(time=-1)
    summary.title = "What comes next?"
    if last.forecast.size == 1:
        units = result.attrs.get("units", "")
        summary.verdict = (
            f"In {when(last.time.item())}: {with_interval(last, 'forecast')} {units}".strip() + "."
        )
    level = f"{100 * settings_of(result)['level']:g}%"
    summary.findings = [f"Intervals are {level}, averaged over models that expect no new change."]
    return summary


SUMMARIES: dict[str, Callable[[xr.Dataset], Summary]] = {
    "analyse": summarise_analyse,
    "forecast": _forecast,
    "upticks": summarise_upticks,
    "sensitivity": summarise_sensitivity,
    "evidence": summarise_evidence,
    "track": summarise_track,
    "power": summarise_power,
    "bench": summarise_bench,
    "bench comparison": summarise_comparison,
}
