"""Prints the table of false alarms and power in docs/methods.md. Run it with PYTHONPATH=tests."""

import numpy as np
import pymannkendall
from scipy.special import logsumexp

import released
import trendscan as ts
from test_reliability import NOISES, noise, weak_line

LENGTHS, SLOW_SERIES = (60, 120), 400


def shares(y):
    result, narrow = ts.analyse(y), released.compare(y).log_bayes_factor[:, 1:]
    trend = (result.verdict == "trend").values
    corrected = (
        pymannkendall.hamed_rao_modification_test,
        pymannkendall.pre_whitening_modification_test,
    )
    hits = [trend, trend & result.verdict_holds.values, logsumexp(narrow, 1, 1 / 3) > np.log(3)]
    hits += [result.mann_kendall_p_value.values < 0.05]
    hits += [[test(row).h for row in y[:SLOW_SERIES]] for test in corrected]
    return [f"{100 * np.mean(one):.0f}" for one in hits]


if __name__ == "__main__":
    cases = [(name, name, 0) for name in NOISES]
    cases += [("Power: a weak line in white noise", "white", 1)]
    cases += [("Power: twice that in AR(1) 0.5", "AR(1) 0.5", 2)]
    for label, name, size in cases:
        columns = zip(*(shares(noise(name, n) + size * weak_line(n)) for n in LENGTHS), strict=True)
        print(f"| {label} | {' | '.join(map(' / '.join, columns))} |", flush=True)
