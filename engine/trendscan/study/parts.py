"""The arguments `models`, `noise` and `rho`, checked and laid out as sweeps."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from trendscan.errors import InputError
from trendscan.grid.priors import Prior
from trendscan.marginal.noise import Noise
from trendscan.marginal.trend import AUTO, TrendModel
from trendscan.models.noise.ar1 import AR1
from trendscan.models.noise.arma import ARMA
from trendscan.models.trends import MODELS
from trendscan.runtime.job import Arrays, assembled
from trendscan.series.records import Records, Rules, over_records
from trendscan.series.time_axis import ANNUAL_STEP, TimeAxis
from trendscan.spec import PERSISTENCE, Domain, choice, sweepable
from trendscan.study.noise_priors import with_priors
from trendscan.sweeps import Axis, Family, Sweep, cross

DEFAULT_MODELS = ("constant", "linear", "hinge", "step", "smooth")
DEFAULT_NOISE = ARMA()
SEGMENT = Domain(
    "a whole number of values, 2 or more", lambda x: (x >= 2) & (x < 1e7) & (x == x.round())
)
Noises = Noise | Mapping[str, Noise] | None
Models = Any  # a name or a `TrendModel`, or several


def chosen_models(given: Models, argument: str = "models") -> tuple[TrendModel, ...]:
    if isinstance(given, Mapping):
        raise InputError(
            f"{argument} is a dict of prior odds, but this answer is a Bayes factor; give a list, "
            "or give the odds to compare, forecast or sensitivity."
        )
    chosen: dict[str, TrendModel] = {}
    for one in given if np.iterable(given) and not isinstance(given, str) else [given]:
        model = one if isinstance(one, TrendModel) else MODELS[choice(argument, one, MODELS)]
        if chosen.setdefault(model.name, model) is not model:
            raise InputError(f"models has two named {model.name!r}; sweep one's arguments instead.")
    if not chosen:
        raise InputError(f"models is empty; choose from {', '.join(MODELS)}.")
    return tuple(chosen.values())


def in_fixed_order(models: tuple[TrendModel, ...]) -> tuple[TrendModel, ...]:
    """So that no answer, and no compiled program, depends on the order that they were given in."""
    rank = {name: number for number, name in enumerate(MODELS)}
    return tuple(sorted(models, key=lambda model: (rank.get(model.name, len(rank)), model.name)))


def model_arguments(models: tuple[TrendModel, ...]) -> dict[str, Any]:
    """Their hyperparameters, each named after its model."""
    return {f"{m.name}_{k}": v for m in models for k, v in m.hyperparameters().items()}


def with_arguments(models: tuple[TrendModel, ...], given: dict[str, Any]) -> tuple[TrendModel, ...]:
    return tuple(
        m.replaced(**{k: given[f"{m.name}_{k}"] for k in m.hyperparameters()}) for m in models
    )


def checked_segments(min_segment: Any) -> Any:
    """A sweepable `min_segment`."""
    automatic = min_segment is None or (isinstance(min_segment, str) and min_segment == "auto")
    return AUTO if automatic else sweepable("min_segment", min_segment, SEGMENT)


def with_stated_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    if settings.get("min_segment", 0) is None:
        settings = settings | {"min_segment": "auto"}
    unstated = settings.get("noise") is None and settings.get("rho") is None
    return settings | {"noise": DEFAULT_NOISE} if unstated else settings


class NoiseSweep:
    """One noise, whose lists are sweeps, or a dict of noises. `rho` stands for `AR1(rho)`."""

    def __init__(self, noise: Noises, rho: Any = None) -> None:
        if noise is not None and rho is not None:
            raise InputError("noise and rho are both given; rho=x means AR1(x), so leave one out.")
        if isinstance(rho, Mapping):
            raise InputError("rho is a dict; give noise a dict of noises, such as AR1(rho=prior).")
        if rho is not None:
            noise = AR1(rho if isinstance(rho, Prior) else sweepable("rho", rho, PERSISTENCE))
        self.family = Family.of("noise", DEFAULT_NOISE if noise is None else noise, Noise, "")
        self.axis, self.is_dict = self.family.axis, isinstance(noise, Mapping)

    @property
    def inferred(self) -> bool:
        return all(noise.free() or noise.priors() for noise, _ in self.family.members)

    def crossed_with(self, others: Axis) -> Iterator[tuple[Noise, Axis]]:
        """Each noise with parameters [setting or 1, 1], and its run of `cross(axis, others)`."""
        for noise, sweep in self.family.members:
            axis = cross(sweep.axis, others)
            values = sweep.along(axis) if sweep.axis.dims else sweep.values
            yield with_priors(noise.filled({name: a[:, None] for name, a in values.items()})), axis

    def each(self) -> Iterator[Noise]:
        """A noise with parameters [1, 1] for each position along the axis."""
        for noise, sweep in self.family.members:
            for place in range(sweep.axis.size):
                values = {name: a[place, None, None] for name, a in sweep.values.items()}
                yield with_priors(noise.filled(values))


def unswept_with_changes(
    call: str, models: Models, noise: Noises, min_segment: Any
) -> tuple[str, ...]:
    """For a call that gives one answer a series: `compare`'s extra for any change points."""
    chosen = chosen_models(models)
    if (
        dims := Sweep.of(
            model_arguments(chosen) | {"min_segment": checked_segments(min_segment)}
        ).axis.dims
        + NoiseSweep(noise).axis.dims
    ):
        raise InputError(
            f"{call} takes no sweep, and {dims[0]} is one; use compare or sensitivity."
        )
    return ("change_point",) if any(model.CHANGES for model in chosen) else ()


def suited(noise: Noise, times: TimeAxis, records: Records | None) -> Noise:
    """The noise for records that are sampled alike, or for complete ones."""
    step = times.step if records is None else records.record.step[0]
    return noise.within_years() if times.is_calendar and step < ANNUAL_STEP else noise


def over_suited_records(
    times: TimeAxis,
    values: np.ndarray,
    noise: Noise,
    compute: Callable[[Noise, Records], Arrays],
    rules: Rules = Rules.APART,
) -> Arrays:
    """`over_records`, in the noise that suits each row's own sampling."""
    fine = times.within_years(values)
    if not fine.any():
        return over_records(times, values, partial(compute, noise), rules)
    # Mixed rules would keep a fine record from finding its own nodes.
    kinds = ((fine, noise.within_years(), Rules.APART), (~fine, noise, rules))

    def of_kind(rows: np.ndarray, own: Noise, rules: Rules) -> tuple[np.ndarray, Arrays]:
        def placed(records: Records) -> Arrays:
            return compute(own, records._replace(rows=rows[records.rows]))

        return rows, over_records(times, values[rows], placed, rules)

    found = [of_kind(np.flatnonzero(rows), own, how) for rows, own, how in kinds if rows.any()]
    return assembled(found, len(values))
