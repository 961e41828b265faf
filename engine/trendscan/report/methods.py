"""A comparison's settings as a methods paragraph."""

from typing import Any

from trendscan.models.trends import MODELS
from trendscan.report.wording import spec_text

NOISES = {
    "ARMA": "ARMA(1, 1), that is AR(1) plus white noise, on the real time axis, with phi ~ "
    "Uniform(0, 1) and theta equally likely to be 0 or to lie below phi, with a density "
    "proportional to theta (1 - theta^2)",
    "AR1": "AR(1) on the real time axis, with its correlation integrated over Uniform(0, 1)",
    "AR2": "AR(2), with its partial autocorrelations integrated over Uniform(0, 1) and "
    "Uniform(-1, 1)",
    "LongMemory": "fractional Gaussian noise, with its Hurst exponent integrated over "
    "Uniform(0.5, 1)",
    "White": "white",
}


def _noise(recorded: dict[str, Any]) -> str:
    fixed = any(value is not None for name, value in recorded.items() if name != "kind")
    return spec_text(recorded) if fixed else NOISES.get(recorded["kind"], spec_text(recorded))


def comparison_methods(settings: dict[str, Any], models: list[str], sampling: str = "") -> str:
    """`sampling` says what was done with dates finer than a year."""
    within_years = "own date" in sampling and _noise(settings["noise"]) == NOISES["ARMA"]
    shortest = settings["min_segment"]
    segment = (
        "a tenth of the values or five, whichever is more"
        if shortest == "auto"
        else f"{shortest} values"
    )
    changes = any(MODELS[name].CHANGES for name in models if name in MODELS)
    return (
        f"The models {', '.join(models)} were compared by their marginal likelihoods, after Dose "
        "and Menzel (2004), with equal prior probabilities. "
        + f"Change points were equally likely, each segment holding at least {segment}. " * changes
        + "The smooth model is a line plus an integrated random walk. " * ("smooth" in models)
        + f"The noise was {_noise(settings['noise'])}. "
        + "Where values were under nine months apart, it was instead the sum of a fast AR(1) and a "
        "slow one, with a time scale of 1.5 to 100 years. "
        * within_years
        + "The level had a flat prior, the variance "
        "1/variance, and the other coefficients a Zellner-Siow prior of scale 0.354. "
        + "Any gross outliers, up to three, were sought as spikes about a line in AR(1) noise and "
        "set aside. "
        * (settings["outliers"] == "aside")
        + "The Bayes factor for a trend is the mean of the changing models' against the constant "
        "one; above 3 is called a trend, and below 1/3 no trend. The trend is the whole record's "
        "linear rate, under a flat prior. Curves and other rates are averaged over the models. "
        f"Intervals are {100 * settings['level']:g}% equal-tailed credible intervals. Least "
        "squares, Mann-Kendall and the up-tick test assume independence, and are given for "
        "comparison only."
    )
