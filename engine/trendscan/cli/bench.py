"""The one command that reads no data."""

from typing import Annotated

import typer

from trendscan.cli.options import Running, Text, Texts, Writing, option
from trendscan.errors import InputError


def bench(
    quick: Annotated[bool, option("Only the smallest size.", "--quick")] = False,
    workload: Annotated[Texts, option("Run only this workload; repeat it for several.")] = None,
    device: Annotated[Text, option("cpu, gpu, or one device such as gpu:1.")] = None,
    threads: Annotated[int | None, option("Tiles in flight; by default two per core.")] = None,
    compare: Annotated[
        tuple[str, str] | None,
        option("Compare two saved runs in place of running.", metavar="OLD NEW"),
    ] = None,
    against: Annotated[Text, option("Compare this run with a saved one.", metavar="FILE")] = None,
    fail_below: Annotated[
        float | None, option("Exit with 1 if any speed-up in a comparison is lower, such as 0.8.")
    ] = None,
    json: Annotated[bool, option("Print the result as JSON.", "--json")] = False,
    output: Annotated[
        Text,
        option(
            "Save the run, with its hardware and versions: .json or .nc.",
            "--output",
            "-o",
            metavar="FILE",
        ),
    ] = None,
    plot: Annotated[
        Text,
        option("Draw throughput against size and a roofline, or the comparison.", metavar="FILE"),
    ] = None,
) -> None:
    """Time the standard workloads on this hardware, in float64 and float32."""
    from trendscan.cli.session import Session
    from trendscan.report.summaries import summarise
    from trendscan.report.terminal import print_summary
    from trendscan.workflows import benchmark
    from trendscan.workflows.inputs import Input

    if (compare and against) or (fail_below is not None and not (compare or against)):
        raise InputError("give one of --compare and --against; --fail-below needs one.")
    with Session(
        Input("", {}),
        Writing(json, output, plot),
        Running(device, None, threads),
        *compare or (),
        *filter(None, [against]),
        one_off=False,
    ) as session:
        saved = [benchmark.saved_run(path) for path in compare or filter(None, [against])]
        if compare:
            session.finish(comparison := benchmark.compared(*saved), None)
        else:
            session.finish(run := benchmark.measure(workload or (), quick, **session.options), None)
            if not against:
                return
            comparison = benchmark.compared(saved[0], run)
            print_summary(comparison, summarise(comparison), stderr=json)
    if fail_below is not None and (slow := comparison.speed_up < fail_below).any():
        names = slow.workload[slow.any(["size", "precision"])].values
        typer.echo(f"Slower than {fail_below:g} times the old run: {', '.join(names)}.", err=True)
        raise typer.Exit(1)
