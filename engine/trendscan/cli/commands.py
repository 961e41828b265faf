"""The commands. Each imports what it needs when it runs."""

import time
from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

import trendscan as ts
from trendscan.cli.bench import bench
from trendscan.cli.options import (
    Adjusting,
    ChangePrior,
    Ensemble,
    Frequency,
    Level,
    Modelling,
    Outliers,
    Reading,
    Running,
    Seed,
    Text,
    Texts,
    Writing,
    option,
    with_groups,
)
from trendscan.errors import InputError

app = typer.Typer(
    help="Bayesian trend detection for climate and phenology series.",
    epilog="Numbers may be lists (0,0.5), ranges (10:90:5), linspace(a,b,n) or geomspace(a,b,n).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"trendscan {ts.__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_version, is_eager=True)
    ] = False,
) -> None: ...


def _session(reading: Reading, writing: Writing, running: Running, **more: Any) -> Any:
    from trendscan.cli.session import Session, input_of

    return Session(input_of(reading), writing, running, **more)


@app.command()
@with_groups
def analyse(
    reading: Reading,
    writing: Writing,
    running: Running,
    modelling: Modelling,
    adjusting: Adjusting,
    ensemble: Ensemble = None,
    level: Level = 0.95,
    frequency: Frequency = "annual",
) -> None:
    """Is there a trend, when did it change, and how fast is it now?"""
    from trendscan.workflows.defaults import is_one

    with _session(reading, writing, running) as session:
        y = session.input.series
        extras = ["fit"] * (writing.draws and is_one(y, ensemble))
        settings = session.settings(**asdict(modelling)) | {"level": level, "frequency": frequency}
        settings |= session.adjustments(adjusting) | {"ensemble": ensemble}
        session.finish(ts.analyse(y, extras, **settings, **session.options), y)


@app.command()
@with_groups
def forecast(
    reading: Reading,
    writing: Writing,
    running: Running,
    modelling: Modelling,
    adjusting: Adjusting,
    until: Annotated[
        float | None, option("The last year to forecast. By default 30 years on.", metavar="YEAR")
    ] = None,
    threshold: Annotated[Text, option("A value, or a list: when does the curve cross it?")] = None,
    change_prior: ChangePrior = None,
    ensemble: Ensemble = None,
    level: Level = 0.95,
    frequency: Frequency = "annual",
) -> None:
    """What comes next, and when is a threshold crossed?"""
    from trendscan.workflows.defaults import forecast_end

    with _session(reading, writing, running) as session:
        y = session.input.series
        settings = session.settings(
            threshold=threshold, change_prior=change_prior, **asdict(modelling)
        )
        settings |= {"level": level, "frequency": frequency, "ensemble": ensemble}
        settings |= session.adjustments(adjusting)
        last = forecast_end(y, frequency) if until is None else until
        session.finish(ts.forecast(y, last, **settings, **session.options), y)


@app.command()
@with_groups
def segments(
    reading: Reading,
    writing: Writing,
    running: Running,
    expected_changes: Annotated[
        Text, option("The prior's number of changes, if there are any; or a list. By default 1.5.")
    ] = None,
    shape: Annotated[str, option("Segments are each a 'level', a 'line' or 'either'.")] = "either",
    variance: Annotated[str, option("'common', or 'segment' for one in each.")] = "common",
    rho: Annotated[float | None, option("Fixes the noise's correlation.")] = None,
    min_segment: Annotated[int | None, option("The fewest values in a segment; 5.")] = None,
    outliers: Outliers = "aside",
    level: Level = 0.95,
    frequency: Frequency = "annual",
) -> None:
    """How many changes are there, and when?"""
    with _session(reading, writing, running) as session:
        y, settings = session.input.series, session.settings(expected_changes=expected_changes)
        settings |= {"shape": shape, "variance": variance, "rho": rho, "min_segment": min_segment}
        settings |= {"outliers": outliers, "level": level, "frequency": frequency}
        session.finish(ts.segments(y, **settings, **session.options), y)


@app.command()
@with_groups
def pool(
    reading: Reading,
    writing: Writing,
    running: Running,
    properties: Annotated[
        Texts,
        option("A column, such as altitude, that stations' trends may depend on.", "--property"),
    ] = None,
    weights: Annotated[
        Text, option("A column of weights, or 'equal'. By default a grid is weighted by area.")
    ] = None,
    noise: Annotated[Text, option("That of the shared year effect. By default ARMA.")] = None,
    outliers: Outliers = "aside",
    level: Level = 0.95,
) -> None:
    """Is there a regional trend in a network or a field? By default, in swiss-cherry."""
    reading = replace(reading, file=reading.file or "swiss-cherry")
    with _session(reading, writing, running) as session:
        y = session.input.series
        settings = session.settings(noise=noise) | {"outliers": outliers, "level": level}
        session.finish(ts.pool(y, properties or None, weights, **settings, **session.options), None)


@app.command()
@with_groups
def upticks(
    reading: Reading,
    writing: Writing,
    running: Running,
    prior: Annotated[
        Texts,
        option(
            "A prior on p, such as 'Beta(2,2)'; repeat it for several. By default the three "
            "classic ones."
        ),
    ] = None,
    sweep: Annotated[Text, option("The priors to sweep. By default 32 x 32 Normal priors.")] = None,
    replicates: Annotated[int, option("Bootstrap replicates for the sweep; 0 for none.")] = 2000,
    block: Annotated[int | None, option("The bootstrap's block length.")] = None,
    seed: Seed = 0,
    threshold: Annotated[float, option("The probability that counts as a conclusion.")] = 0.95,
    direction: Annotated[
        Text, option("up, down or either. By default the way the data lean.")
    ] = None,
    ties: Annotated[
        str, option("'drop' skips an unchanged value; 'down' counts it as a fall.")
    ] = "drop",
    grid: Annotated[int | None, option("The number of cells from 0 to 1.")] = None,
    animate: Annotated[
        Text, option("Write the year-by-year update as a .gif.", panel="Writing", metavar="FILE")
    ] = None,
    frequency: Frequency = "annual",
) -> None:
    """Is a rise more likely than a fall, and which priors think so?"""
    from trendscan.report.wording import tally
    from trendscan.workflows import tour

    with _session(reading, writing, running, animate=animate) as session:
        y, given, footer = session.input.series, session.settings(prior=prior), ""
        swept = session.settings(prior=sweep).get("prior")
        alone = y.size == y.time.size
        if not alone and (animate or sweep):
            raise InputError(
                "--animate and --sweep take one series; choose it with --value or --where."
            )
        shared = {
            "grid": grid,
            "ties": ties,
            "threshold": threshold,
            "frequency": frequency,
            **session.options,
        }
        y = y.squeeze(y.dims[:-1], drop=True) if alone else y
        extras = ["posterior"] * bool(writing.draws or animate) + ["history"] * bool(animate)
        # A checkpoint holds one study, and with one series the long one is the sweep.
        first = shared | {"checkpoint": None} if alone else shared
        result = tour.named_priors(y, given.get("prior"), extras=extras, **first)
        if alone:
            started = time.perf_counter()
            found = tour.sweep_of(
                y, swept, block, replicates=replicates, seed=seed, direction=direction, **shared
            )
            seconds, count = time.perf_counter() - started, replicates if "share" in found else 1
            result = tour.joined(result, found)
            work = tally(found.reached.size, "prior", "priors")
            work += f" x {count:,} replicates" * (count > 1)
            footer = (
                f"{work} in {seconds:.2f} s on {result.attrs['device']}, with any compilation: "
                f"{found.reached.size * count / seconds:,.0f} posteriors a second."
            )
        if animate:
            ts.animate(result, y, animate, inputs=session.inputs)
            footer += f" Wrote {animate}."
        session.finish(result, y, footer)


@app.command()
@with_groups
def evidence(
    reading: Reading,
    writing: Writing,
    running: Running,
    model: Annotated[str, option("constant, linear, hinge or step.")] = "constant",
    prior: Annotated[
        Texts,
        option(
            "Such as 'Box(gamma=[1,3], alpha=geomspace(1,50,8))' or 'Conjugate(slope_spread=0.01)'."
        ),
    ] = None,
    rho: Annotated[Text, option("The noise's known correlation, or a list. By default 0.")] = None,
    moments: Annotated[
        bool, option("Add each parameter's posterior mean and variance.", "--moments")
    ] = False,
    frequency: Frequency = "annual",
) -> None:
    """The evidence for one model over a grid of priors."""
    with _session(reading, writing, running) as session:
        y, settings = session.input.series, session.settings(prior=prior, rho=rho)
        session.finish(
            ts.evidence(
                y,
                model,
                extras=["moments"] * moments,
                frequency=frequency,
                **settings,
                **session.options,
            ),
            y,
        )


@app.command()
@with_groups
def track(
    reading: Reading,
    writing: Writing,
    running: Running,
    likelihood: Annotated[
        Text,
        option("Such as Poisson or 'GaussianErrors(errors=limits(3,4))'. By default Gaussian."),
    ] = None,
    transition: Annotated[
        Text,
        option(
            "Such as ChangePoint or 'RandomWalk(mean, width=[0.01,0.1])'. By default a sweep of "
            "walks."
        ),
    ] = None,
    prior: Annotated[
        Texts, option("Such as Jeffreys or '{mean: Normal(0,1)}'. By default uniform.")
    ] = None,
    extras: Annotated[
        Text, option("Any of posterior, filtered, smoothed, predictive and best, with commas.")
    ] = None,
    upticks: Annotated[
        bool, option("Track the chance of a rise in place of the values.", "--upticks")
    ] = False,
) -> None:
    """Have a model's parameters moved, and how?"""
    from trendscan.workflows.defaults import default_walks
    from trendscan.workflows.inputs import as_upticks

    with _session(reading, writing, running) as session:
        y = as_upticks(session.input.series) if upticks else session.input.series
        likelihood = likelihood or ("Bernoulli" if upticks else "Gaussian")
        settings = session.settings(likelihood=likelihood, transition=transition, prior=prior)
        if transition is None:
            settings["transition"] = default_walks(y, settings["likelihood"])
        wanted = ["posterior", *["smoothed"] * (y.size == y.time.size)]
        wanted += [name.strip() for name in extras.split(",")] if extras else []
        session.finish(ts.track(y, extras=wanted, **settings, **session.options), y)


@app.command()
@with_groups
def sensitivity(
    reading: Reading,
    writing: Writing,
    running: Running,
    modelling: Modelling,
    adjusting: Adjusting,
    analysis: Annotated[
        str, option("compare, slope, upticks or evidence. With --prior, say which.")
    ] = "",
    prior: Annotated[
        Texts, option("The priors to sweep, such as 'Normal(0, geomspace(0.001,0.1,20))'.")
    ] = None,
    scale: Annotated[Text, option("For compare: the prior scales to sweep.")] = None,
    rho: Annotated[
        Text, option("In place of --noise: AR(1) correlations, or priors such as 'Beta([1,4],2)'.")
    ] = None,
    change_prior: ChangePrior = None,
    epsilon: Annotated[
        float | None, option("For slope: the share of each prior that may be anything; 0.1.")
    ] = None,
    model: Annotated[
        Text, option("For evidence: the model to set against the constant one.")
    ] = None,
    threshold: Annotated[
        float | None,
        option("The Bayes factor (3), or for upticks the probability (0.95), to pass."),
    ] = None,
    bootstrap: Annotated[
        Text, option("Such as 'Bootstrap(data, method=ar)'. By default a block bootstrap.")
    ] = None,
    replicates: Annotated[int, option("Bootstrap replicates; 0 for none.")] = 2000,
    seed: Seed = 0,
    frequency: Frequency = "annual",
) -> None:
    """Does the answer depend on the prior?"""
    if prior and not analysis:
        raise InputError(
            "--prior needs --analysis: slope for a prior on the rate, upticks for one on p, or "
            "evidence."
        )
    with _session(reading, writing, running) as session:
        y = session.input.series
        settings = session.settings(prior=prior, scale=scale, rho=rho, bootstrap=bootstrap)
        settings |= session.settings(change_prior=change_prior, **asdict(modelling))
        settings |= session.adjustments(adjusting) | {
            "model": model,
            "epsilon": epsilon,
            "threshold": threshold,
            "replicates": replicates,
            "seed": seed,
            "frequency": frequency,
        }
        session.finish(ts.sensitivity(y, analysis or "compare", **settings, **session.options), y)


@app.command()
@with_groups
def power(
    reading: Reading,
    writing: Writing,
    running: Running,
    slope: Annotated[
        Text, option("The trend per year, or a list. By default 0.02, or FILE's own.")
    ] = None,
    sd: Annotated[Text, option("The noise's sd, or a list. By default 0.1.")] = None,
    rho: Annotated[Text, option("The noise's correlation, or a list. By default 0.5.")] = None,
    stations: Annotated[
        Text, option("Plan a network like FILE's, with so many stations, such as 1,5,20.")
    ] = None,
    source: Annotated[
        Texts,
        option("Such as 'Step(size=1, at=20)' or 'Control(data, 0.01)'; repeat it for several."),
    ] = None,
    detector: Annotated[
        Texts,
        option(
            "Such as MannKendall or 'BayesFactor(3)'; repeat it for several. By default "
            "BayesFactor(10), for the shape that is simulated."
        ),
    ] = None,
    n: Annotated[Text, option("The record lengths. By default 10:150.", "--n")] = None,
    false_alarm: Annotated[
        float | None, option("Calibrate each threshold to this false-alarm rate.")
    ] = None,
    target: Annotated[float, option("The power for which to find the years needed.")] = 0.9,
    stopping: Annotated[
        bool, option("Also treat the lengths as looks at one growing record.", "--stopping")
    ] = False,
    replicates: Annotated[int, option("Series per setting.")] = 10_000,
    seed: Seed = 0,
) -> None:
    """How long a record would it take? Noise comes from FILE, or else from --sd and --rho."""
    from trendscan.workflows.defaults import chosen_source, power_defaults

    with _session(reading, writing, running) as session:
        numbers = session.settings(slope=slope, sd=sd, rho=rho, stations=stations)
        settings = session.settings(source=source, detector=detector, n=n)
        record = None if reading == Reading() else session.input
        settings["source"] = chosen_source(settings.get("source"), record, numbers)
        settings = power_defaults(settings["source"]) | settings
        settings |= {
            "replicates": replicates,
            "seed": seed,
            "false_alarm": false_alarm,
            "target": target,
        }
        session.finish(
            ts.power(extras=["stopping"] * stopping, **settings, **session.options), None
        )


@app.command()
@with_groups
def run(
    writing: Writing,
    running: Running,
    scenario: Annotated[
        Text, typer.Argument(help="A bundled name, a .toml file, or a saved result to run again.")
    ] = None,
    data: Annotated[
        Text, option("Read this file in place of the one that the scenario names.", metavar="FILE")
    ] = None,
) -> None:
    """Run a scenario. With no argument, list the bundled ones."""
    import json

    from trendscan.cli.session import Session
    from trendscan.workflows import scenario as scenarios

    if scenario is None:
        titles = {name: scenarios.parse(text).title for name, text in scenarios.bundled().items()}
        lines = (
            [json.dumps(titles)]
            if writing.json
            else [f"{name:22}{title}" for name, title in titles.items()]
        )
        print("\n".join(lines))
        return
    study = scenarios.Runnable(scenario, data)
    with Session(study.input, writing, running, scenario) as session:
        session.protect(study.input.covariate_paths(study.scenario.data.covariates))
        session.finish(*study.run(drawn=writing.draws, **session.options))


app.command()(bench)
