"""What planners read off a power surface."""

import numpy as np
import xarray as xr

EFFECTS = {"slope": "slope", "trend": "slope", "change": "change", "size": "size"}


def _crossing(power: np.ndarray, along: np.ndarray, target: float) -> np.ndarray:
    """The least of `along` from which power stays at the target, interpolated."""
    holds = np.logical_and.accumulate((power >= target)[..., ::-1], -1)[..., ::-1]
    after = holds.argmax(-1)[..., None]
    before = np.maximum(after - 1, 0)
    low, high = (np.take_along_axis(power, index, -1) for index in (before, after))
    short = (high - target) / np.where(high > low, high - low, 1)
    return np.where(
        holds[..., -1], (along[after] - short * (along[after] - along[before]))[..., 0], np.nan
    )


def _answer(result: xr.Dataset, dim: str, target: float) -> tuple[xr.Variable, xr.Variable]:
    order = np.argsort(np.abs(result[dim].values), kind="stable")
    power, error = (
        result[name].variable.transpose(..., dim) for name in ("power", "standard_error")
    )
    along, power_, error_ = (
        np.abs(result[dim].values[order]),
        power.values[..., order],
        error.values[..., order],
    )
    middle, early, late = (_crossing(power_ + k * error_, along, target) for k in (0, 1, -1))
    spread = np.where(np.isnan(late), middle - early, (late - early) / 2)
    value = np.ceil(middle - 1e-9) if dim == "n" else middle
    return xr.Variable(power.dims[:-1], value), xr.Variable(power.dims[:-1], spread)


def with_answers(result: xr.Dataset, target: float) -> xr.Dataset:
    """Add the length, and the size of effect, at which power reaches `target`."""
    for dim, name in {
        "n": "years_needed",
        **{k: f"detectable_{v}" for k, v in EFFECTS.items()},
    }.items():
        if result.sizes.get(dim, 0) > 1:
            result[name], result[f"{name}_error"] = _answer(result, dim, target)
    return result
