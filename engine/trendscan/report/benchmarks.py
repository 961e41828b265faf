"""Benchmark runs in words."""

import numpy as np
import xarray as xr

from trendscan.report.wording import Summary, Table, figure, percent, row_table


def _short(value: float) -> str:
    return figure(value, 2)


def _rows_run(title: str, columns: dict, ran: xr.DataArray) -> Table:
    return row_table(title, columns, 1000, np.flatnonzero(ran.notnull()))


def summarise_bench(result: xr.Dataset) -> Summary:
    share = "{:.0%}".format
    timing = {
        "seconds": ("warm ms", lambda value: figure(1000 * value)),
        "spread": ("spread", share),
        "noisy": ("noisy", lambda value: figure(bool(value))),
        "throughput": ("a second", "{:.2e}".format),
        "unit": ("of", str),
        "compile_seconds": ("cold s", "{:.1f}".format),
    }
    resources = {
        "peak_memory": ("peak MB", lambda value: figure(value / 1e6)),
        "share_of_limit": ("of limit", percent),
        **{f"{part}_share": (part, share) for part in ("host", "transfer", "kernel")},
        "error": ("error", lambda value: figure(value, 1)),
    }
    tables = [
        _rows_run(
            title,
            {
                words: (result[name], show)
                for name, (words, show) in shown.items()
                if name in result
            },
            result.seconds,
        )
        for title, shown in (("Times", timing), ("Resources", resources))
    ]
    tables[0].note = "Cold is the time to compile. The spread is the median time over the best."
    tables[1].note = "The limit is the nearer of the two above. The error is against float64."
    findings = [
        f"{name}: matrix products reach {float(one.flops_limit.max()) / 1e9:,.0f} GFLOP/s, and "
        f"memory {float(one.bandwidth_limit.max()) / 1e9:,.0f} GB/s."
        for name, one in ((name, result.sel(precision=name)) for name in result.precision.values)
    ]
    if noisy := int(result.get("noisy", xr.DataArray(0)).sum()):
        findings.append(f"Noisy rows: {noisy}. Run those again when the machine is idle.")
    machine = f"{result.attrs['device']}: {result.processor}; {result.versions}."
    return Summary("Benchmark", machine, findings, tables)


def summarise_comparison(result: xr.Dataset) -> Summary:
    columns: dict = {f"{name} per second": (result[name], _short) for name in ("old", "new")}
    columns["speed-up"] = (result.speed_up, "{:.2f}x".format)
    table = _rows_run("Throughput", columns, result.speed_up)
    verdict = (
        f"The new run is {float(np.exp(np.log(result.speed_up).mean())):.2f} times as fast, by "
        "geometric mean."
    )
    return Summary(
        "Two benchmark runs",
        verdict,
        [f"{name.title()}, {result.attrs[name]}." for name in ("old", "new")],
        [table],
    )
