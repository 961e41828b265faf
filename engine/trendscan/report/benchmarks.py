"""Benchmark runs in words."""

import numpy as np
import xarray as xr

from trendscan.report.wording import Summary, figure, percent, row_table


def _short(value: float) -> str:
    return figure(value, 2)


def summarise_bench(result: xr.Dataset) -> Summary:
    columns = {
        "cold s": (result.compile_seconds, lambda value: f"{value:.1f}"),
        "warm ms": (1000 * result.seconds, figure),
        "a second": (result.throughput, lambda value: f"{value:.2e}"),
        "of": (result.unit, str),
        "peak MB": (result.peak_memory / 1e6, figure),
        "of limit": (result.share_of_limit, percent),
        "error": (result.error, lambda value: figure(value, 1)),
    }
    table = row_table("Workloads", columns, 1000)
    table.note = (
        "Cold is the time to compile. The limit is the nearer of the two above. The error is the "
        "largest against float64."
    )
    limits = [
        (
            f"{name}: matrix products reach {flops / 1e9:,.0f} GFLOP/s, and memory "
            f"{bandwidth / 1e9:,.0f} GB/s."
        )
        for name, flops, bandwidth in zip(
            result.precision.values,
            result.flops_limit.values,
            result.bandwidth_limit.values,
            strict=True,
        )
    ]
    return Summary(
        "Benchmark",
        f"{result.attrs['device']}: {result.processor}; {result.versions}.",
        limits,
        [table],
    )


def summarise_comparison(result: xr.Dataset) -> Summary:
    columns = {f"{name} per second": (result[name], _short) for name in ("old", "new")}
    table = row_table(
        "Throughput", columns | {"speed-up": (result.speed_up, lambda value: f"{value:.2f}x")}, 1000
    )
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
