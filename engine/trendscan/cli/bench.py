"""The one command that reads no data."""

from typing import Annotated

from trendscan.cli.options import Running, Text, Texts, Writing, option


def bench(
    quick: Annotated[bool, option("Only the smallest size: under a minute.", "--quick")] = False,
    workload: Annotated[Texts, option("Run only this workload; repeat it for several.")] = None,
    device: Annotated[Text, option("cpu, gpu, or one device such as gpu:1.")] = None,
    threads: Annotated[int | None, option("Tiles in flight; by default two per core.")] = None,
    compare: Annotated[
        tuple[str, str] | None,
        option("Compare two saved runs in place of running.", metavar="OLD NEW"),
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
        Text, option("Draw the throughputs, or the comparison.", metavar="FILE")
    ] = None,
) -> None:
    """Time the standard workloads on this hardware, in float64 and float32."""
    from trendscan.cli.session import Session
    from trendscan.workflows import benchmark
    from trendscan.workflows.inputs import Input

    with Session(
        Input("", {}),
        Writing(json, output, plot),
        Running(device, None, threads),
        *compare or (),
        cache=False,
    ) as session:
        found = (
            benchmark.compared(*compare)
            if compare
            else benchmark.measure(workload or (), quick, **session.options)
        )
        session.finish(found, None)
