"""What each variable of a result means, and its units."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

NONE, VALUE, CHANGE, RATE, TIME = "1", "{value}", "{change}", "{change} year-1", "year"
MEANINGS: dict[str, tuple[str, str | None]] = {
    "status": ("why a series has no answer, or needs care", None),
    "verdict": ("verdict on a trend", None),
    "kept_verdict": ("verdict with outliers kept", None),
    "verdict_holds": ("whether the verdict is the same under other priors", None),
    "best_model": ("most probable model", None),
    "false_discovery_share": ("expected share of trendless series among those flagged", NONE),
    "field_p_value": ("p-value against there being no trend in any series", NONE),
    "regional_trend": ("linear trend of the region", RATE),
    "regional_series": ("number of series pooled for the region", NONE),
    "regional_anomaly": ("value that the stations share, about its mean", CHANGE),
    "station_trend": ("station's linear trend, shrunk towards the region's", RATE),
    "unpooled_trend": ("station's linear trend beside the shared years, not shrunk", RATE),
    "slope_sd": ("sd of the stations' trends", RATE),
    "shared_sd": ("sd of the year effect", CHANGE),
    "station_sd": ("sd of a station's own noise", CHANGE),
    "shared_rho": ("lag-one correlation of the year effect", NONE),
    "station_rho": ("lag-one correlation of a station's own noise", NONE),
    "stations": ("number of stations with a value", NONE),
    "weight": ("weight in the regional answer", NONE),
    "effect": ("change in a station's trend a year, for each unit of the property", None),
    "property_mean": ("mean of the property, at which the regional trend holds", None),
    "coefficient": ("change in the series for each unit of the covariate", None),
    "adjusted": ("value with the covariates at their mean", VALUE),
    "lag_probability": ("posterior probability of the lag", NONE),
    "changes": ("most probable number of changes", NONE),
    "changes_prior": ("prior of the number of changes", NONE),
    "change_probability": ("posterior probability that a segment starts", NONE),
    "segment": ("number of the segment in the likeliest cutting", NONE),
    "segment_start": ("first time of the segment", TIME),
    "segment_end": ("last time of the segment", TIME),
    "segment_level": ("level at the middle of the segment", VALUE),
    "segment_rate": ("rate of the segment as a line", RATE),
    "segment_sd": ("sd of the noise in the segment", CHANGE),
    "segment_line_probability": ("probability that the segment is a line, not a level", NONE),
    "stations_needed": ("number of stations at which the target power is reached", NONE),
    "trend": ("linear trend of the whole record", RATE),
    "current_rate": ("rate at the end of the record, averaged over the models", RATE),
    "rate": ("rate of change, averaged over the models", RATE),
    "rate_before": ("rate before a hinge", RATE),
    "rate_after": ("rate after a hinge", RATE),
    "step_size": ("size of a step", CHANGE),
    "slope": ("slope", RATE),
    "sen_slope": ("Sen's slope", RATE),
    "intercept": ("value of the line at time 0", VALUE),
    "fit": ("fitted curve", VALUE),
    "forecast": ("predicted value", VALUE),
    "change_point": ("most probable time of a change", TIME),
    "second_change_point": ("most probable time of the second change", TIME),
    "crossing_time": ("median time at which the curve crosses the threshold", TIME),
    "crossing_probability": ("probability that the curve has crossed the threshold", NONE),
    "rho": ("lag-one correlation of the noise", NONE),
    "log_trend_factor": ("natural log of the Bayes factor for a trend", NONE),
    "log_bayes_factor": ("natural log of the Bayes factor against no trend", NONE),
    "log_evidence": ("natural log of the evidence", NONE),
    "probability": ("posterior probability of the model", NONE),
    "noise_probability": ("posterior probability of the noise", NONE),
    "prob_above": ("posterior probability above no change", NONE),
    "prob_below": ("posterior probability below no change", NONE),
    "n": ("number of values or changes used", NONE),
    "ups": ("number of rises", NONE),
    "proportion": ("share of changes that are rises", NONE),
    "first_detection": ("first time at which the threshold is passed", TIME),
    "set_aside": ("number of gross outliers set aside", NONE),
    "set_aside_time": ("time of an outlier set aside", TIME),
    "set_aside_value": ("value of an outlier set aside", VALUE),
    "fits": ("whether the best model passes the check of fit", None),
    "outlier_time": ("time of the worst value", TIME),
    "cycle_period": ("period of the strongest cycle", TIME),
    "p_value": ("p-value", NONE),
    "r_squared": ("share of the variance explained", NONE),
    "k": ("Pettitt's K", NONE),
    "s": ("Kendall's S", NONE),
    "t": ("t statistic", NONE),
    "tau": ("Kendall's tau-a", NONE),
    "z": ("z statistic", NONE),
    "conflict": ("prior predictive probability of data as unusual", NONE),
    "influence": ("range of the conclusion along this choice, averaged over the others", NONE),
    "log_bayes_factor_bound": ("natural log of the greatest Bayes factor under any prior", NONE),
    "log_bayes_factor_unimodal_bound": (
        "natural log of the greatest Bayes factor under a symmetric unimodal prior",
        NONE,
    ),
    "contaminated_log_bayes_factor": ("natural log of the Bayes factor, if contaminated", NONE),
    "contaminated_prob_above": ("posterior probability of a rise, if contaminated", NONE),
    "contaminated_posterior_mean": ("posterior mean rate, if contaminated", RATE),
    "share": ("share of replicates that reach the conclusion", NONE),
    "power": ("share of replicates with a detection", NONE),
    "false_alarm_rate": ("share of trendless replicates with a detection", NONE),
    "years_needed": ("number of values at which the target power is reached", NONE),
}
# Units of names whose meaning depends on the analysis.
_RATES = {
    "slope": ("posterior_mean", "posterior_sd", "interval"),
    "least_squares": ("standard_error",),
    "gls": ("standard_error",),
    "evidence": ("slope_mean",),
}
_SUFFIXES = {
    "lower": "lower end of the interval for the {}",
    "upper": "upper end of the interval for the {}",
    "min": "least {}",
    "max": "greatest {}",
    "error": "standard error of the {}",
    "history": "{}, at each time",
}


def attrs_of(name: str, of_result: Mapping[Any, Any]) -> dict[str, str]:
    """Units that depend on the data's are left out where those are unknown."""
    (words, kind), units = _meaning(name, of_result.get("analysis", "")), of_result.get("units")
    if kind is None or ("{" in kind and units is None):
        return {"long_name": words}
    change = "days" if units == "day of year" else units
    return {"long_name": words, "units": kind.format(value=units, change=change)}


@cache
def _meaning(name: str, analysis: str) -> tuple[str, str | None]:
    if name in MEANINGS:
        return MEANINGS[name]
    spoken, (stem, _, suffix) = name.replace("_", " "), name.rpartition("_")
    if name in _RATES.get(analysis, ()):
        return spoken, RATE
    if suffix == "posterior":
        return f"posterior of {stem.replace('_', ' ')}", NONE
    if suffix in _SUFFIXES and stem and name != "standard_error":
        words, kind = _meaning(stem, analysis)
        return _SUFFIXES[suffix].format(words), kind
    for cut in re.finditer("_", name):  # such as least_squares_slope
        if name[cut.end() :] in MEANINGS:
            words, kind = MEANINGS[name[cut.end() :]]
            return f"{words} ({spoken[: cut.start()]})", kind
    return spoken, None
