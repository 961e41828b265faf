"""The first sentences of `analyse`'s report on one series, which are the ones that get quoted."""

import math
from typing import Any

import xarray as xr

from trendscan.analyses.check_fit import CHANGES_ALARM
from trendscan.analyses.verdicts import CONVINCING, side
from trendscan.report.wording import factor, headline_rate, per_decade, tenfold

CHANGE_NOT_LINE = (
    "The interval includes 0: the evidence is for a change, and not for a steady rise or fall."
)


def headline(result: xr.Dataset, row: dict[str, Any], level: str) -> str:
    (name, words), units = headline_rate(result), per_decade(result)
    log_factor, lower, upper = row["log_trend_factor"], row[f"{name}_lower"], row[f"{name}_upper"]
    first = (
        f"The {words} is {tenfold(row[name])} {units} ({level} interval {tenfold(lower)} to "
        f"{tenfold(upper)}): {evidence_words(log_factor)}{_doubt(row)}."
    )
    excludes_zero, more = lower > 0 or upper < 0, []
    if name == "trend" and row["verdict"] == "no trend":
        more.append(
            f"That rules out only a trend below {tenfold(lower)} or above {tenfold(upper)} {units}."
        )
    if name == "trend" and row["verdict"] != "trend" and excludes_zero:
        more.append(
            "The interval excludes 0, yet the Bayes factor does not confirm a trend: the interval "
            "takes a line for granted and measures it, while the Bayes factor asks whether "
            "drifting noise alone could have made it."
        )
    elif row["verdict"] == "inconclusive":
        more.append("This record cannot tell a trend from drifting noise.")
    if name == "trend" and row["verdict"] == "trend" and not excludes_zero:
        more.append(CHANGE_NOT_LINE)
    if has_more_changes(row):
        more.append("One change is not enough to describe this record, so treat that with care.")
    if row.get("kept_verdict", row["verdict"]) != row["verdict"]:
        more.append(f"With the outliers kept, the verdict would be '{row['kept_verdict']}'.")
    return " ".join([first, *more])


def has_more_changes(row: dict[str, Any]) -> bool:
    """Unless an outlier or a cycle explains the misfit better."""
    others = min(row["outlier_p_value"], row["cycle_p_value"])
    return row.get("changes_p_value", 1) < min(CHANGES_ALARM, others) and row["status"] == "ok"


def evidence_words(log_factor: float) -> str:
    size = abs(log_factor)
    if size <= CONVINCING:
        return f"the evidence is inconclusive, with a Bayes factor of {factor(log_factor)}"
    grade = (
        "very strong" if size > math.log(100) else "strong" if size > math.log(10) else "moderate"
    )
    of = "a trend" if log_factor > 0 else "no trend"
    return f"{grade} evidence of {of}, with a Bayes factor of {factor(size)} to 1"


def _doubt(row: dict[str, Any]) -> str:
    if row["verdict_holds"]:
        return ""
    own = row["log_trend_factor"]
    slower = row.get("slower_noise_log_trend_factor", own)
    cause = "under a prior of slower noise" if side(slower) != side(own) else "at every prior scale"
    return f", but that verdict does not hold {cause}"
