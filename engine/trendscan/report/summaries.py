"""The summary for each kind of result."""

from collections.abc import Callable

import xarray as xr

from trendscan.errors import InputError
from trendscan.report.adjustments import add_adjustments, at_likeliest_lag
from trendscan.report.benchmarks import summarise_bench, summarise_comparison
from trendscan.report.evidence_summaries import summarise_evidence, summarise_track
from trendscan.report.forecast_summary import summarise_forecast
from trendscan.report.pool_summary import summarise_pool
from trendscan.report.power_summary import summarise_power
from trendscan.report.prior_summaries import summarise_sensitivity, summarise_upticks
from trendscan.report.segments_summary import summarise_segments
from trendscan.report.verdict import summarise_analyse
from trendscan.report.wording import (
    Summary,
    figure,
    row_table,
    settings_of,
    spec_text,
    spoken,
)


def summarise(result: xr.Dataset) -> Summary:
    """The verdict, findings, tables and methods of any result."""
    if not isinstance(result, xr.Dataset) or "analysis" not in result.attrs:
        raise InputError("result must be a Dataset that a trendscan analysis returned.")
    worded = SUMMARIES.get(result.attrs["analysis"])
    summary = worded(at_likeliest_lag(result)) if worded else _plain(result)
    if worded:
        add_adjustments(summary, result)
    summary.title = result.attrs.get("title") or summary.title
    return summary


def _plain(result: xr.Dataset) -> Summary:
    """Any other result: a table for each set of dimensions."""
    groups: dict[tuple, dict] = {}
    if "set_aside" in result and not result.set_aside.any():
        result = result.drop_vars(["set_aside", "set_aside_time", "set_aside_value"])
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
        if value not in (None, [], name) and (key not in ("lag", "ensemble") or value)
    )
    return Summary(
        f"Results of {name}", "", [], tables, f"trendscan's {name} analysis was run with {given}."
    )


SUMMARIES: dict[str, Callable[[xr.Dataset], Summary]] = {
    "analyse": summarise_analyse,
    "forecast": summarise_forecast,
    "segments": summarise_segments,
    "pool": summarise_pool,
    "upticks": summarise_upticks,
    "sensitivity": summarise_sensitivity,
    "evidence": summarise_evidence,
    "track": summarise_track,
    "power": summarise_power,
    "bench": summarise_bench,
    "bench comparison": summarise_comparison,
}
