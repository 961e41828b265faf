"""What planners read off a power surface."""

from functools import partial

import numpy as np
import xarray as xr

from trendscan.study.variables import attrs_of

ANSWERS = {
    "n": "years_needed",
    "stations": "stations_needed",
    "slope": "detectable_slope",
    "trend": "detectable_slope",
    "change": "detectable_change",
    "size": "detectable_size",
}
COUNTS = ("n", "stations")
SURE = 1e-4  # the least chance of a miss that a simulation is taken to show


def _crossing(power: np.ndarray, along: np.ndarray, target: float) -> np.ndarray:
    """The least of `along` from which power stays at the target, interpolated."""
    holds = np.logical_and.accumulate((power >= target)[..., ::-1], -1)[..., ::-1]
    after = holds.argmax(-1)[..., None]
    before = np.maximum(after - 1, 0)
    low, high = (np.take_along_axis(power, index, -1) for index in (before, after))
    short = (high - target) / np.where(high > low, high - low, 1)
    crossing = along[after] - short * (along[after] - along[before])
    return np.where(holds[..., -1], crossing[..., 0], np.nan)


def _probit_crossing(
    power: np.ndarray, along: np.ndarray, target: float, logarithmic: bool
) -> np.ndarray:
    """For the coarse sweeps of an effect or a count, against which power's probit is straighter."""
    from scipy.special import ndtri

    edge = min(SURE, target / 2, (1 - target) / 2)
    probit = ndtri(np.clip(power, edge, 1 - edge))
    found = _crossing(probit, np.log(along) if logarithmic else along, ndtri(target))
    return np.exp(found) if logarithmic else found


def _answer(result: xr.Dataset, dim: str, sign: int, target: float) -> np.ndarray:
    """The crossing and its error, stacked, among the values of `dim` with this sign.

    The error adds half of how far a straight interpolation would differ.
    """
    along = sign * result[dim].values
    order = np.argsort(along, kind="stable")[np.count_nonzero(along < 0) :]
    power, error = (
        result[name].variable.transpose(..., dim).values[..., order]
        for name in ("power", "standard_error")
    )
    crossing = _crossing if dim == "n" else partial(_probit_crossing, logarithmic=dim in COUNTS)
    middle, early, late = (crossing(power + k * error, along[order], target) for k in (0, 1, -1))
    spread = np.where(np.isnan(late), middle - early, (late - early) / 2)
    spread = np.hypot(spread, (middle - _crossing(power, along[order], target)) / 2)
    # Power that holds from the sweep's first value on may have crossed anywhere below it.
    return np.stack([middle, np.where((power >= target).all(-1), np.nan, spread)])


def with_answers(result: xr.Dataset, target: float) -> xr.Dataset:
    """Add the length, and the size of effect, at which power reaches `target`.

    A value whose error is NaN is only an upper bound. Effects of both signs get an answer for
    each, and the larger of the two under the plain name.
    """
    for dim, name in ANSWERS.items():
        if result.sizes.get(dim, 0) < 2:
            continue
        found = {
            f"{name}_{side}": _answer(result, dim, sign, target)
            for side, sign in (("rising", 1), ("falling", -1))
            if (sign * result[dim].values > 0).any()
        }
        if len(found) == 2:
            rising, falling = found.values()
            found[name] = np.where((rising[0] >= falling[0]) | np.isnan(rising[0]), rising, falling)
        else:
            found = dict(zip([name], found.values(), strict=False))
        dims = [other for other in result["power"].dims if other != dim]
        for label, (value, error) in found.items():
            answer = np.ceil(value - 1e-9) if dim in COUNTS else value
            for key, array in ((label, answer), (f"{label}_error", error)):
                result[key] = dims, array, attrs_of(key, result.attrs)
    return result


def with_range(result: xr.Dataset, extremes: list[xr.Dataset]) -> xr.Dataset:
    """Add the answers in a kind noise and in a harsh one. NaN is beyond the sweep."""
    for name in ["power", *dict.fromkeys(ANSWERS.values())] if extremes else ():
        if name in result:
            kind, harsh = (one[name].variable for one in extremes)
            ends = {"lower": np.fmin(kind, harsh), "upper": np.maximum(kind, harsh)}
            for end, value in ends.items():
                result[f"{name}_{end}"] = kind.dims, value.data, attrs_of(f"{name}_{end}", {})
    return result
