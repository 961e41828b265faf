"""Series finer than a year as annual means, where their sampling is regular enough."""

from typing import NamedTuple

import numpy as np

from trendscan.series.calendar import COVERAGE, Calendar, Sampling

STRETCH = 3  # years in a row with one value each, which are then annual values and not fragments
PAUSE = 3  # months without values, which make the others a season
PARTIAL = 0.75  # of its months, which a year needs where few years are complete


class AnnualMeans(NamedTuple):
    """Attributes:
    months: Those that were averaged, from 0 for January, in the order of their season.
    used: How many values went into the means.
    single: How many years had one value, which was taken as it is.
    partial: Whether incomplete years were used.
    """

    years: np.ndarray
    values: np.ndarray
    months: np.ndarray
    used: int
    single: int
    partial: bool


def annual_means(sampling: Sampling, values: np.ndarray) -> AnnualMeans | None:
    """Of rows [series, value] that share their sampling; None if most values would be lost."""
    counts, per_year = sampling.counts, sampling.counts.sum(1)
    full, roughly = _covered(sampling)
    often = roughly[per_year > 1].sum(0)
    months = _season(often >= often.max() / 2)
    all_year = (
        len(months) >= 4 and np.diff(np.sort(months), append=months.min() + 12).max() <= PAUSE
    )
    single = in_stretches(per_year == 1, per_year > 0) & all_year
    if not all_year and (per_year == 1).sum() > (per_year > 1).sum():
        return None

    years, cells = sampling.calendar.seasons(months)
    sizes, full, roughly = (np.append(a, a.dtype.type(0))[cells] for a in (counts, full, roughly))
    roughly &= ~np.isin(years, sampling.calendar.years[single])[:, None]
    sizes, kept, wanted = sizes * roughly, roughly.all(1), per_year[~single].sum() / 2
    if all_year:
        kept |= _sampled_alike(roughly)
    if partial := sizes[kept].sum() < wanted:
        kept |= roughly.mean(1) >= PARTIAL
    if sizes[kept].sum() < wanted:
        return None

    # Without an origin, rounding would tell years of 365 and 366 equal values apart.
    origin = values.min(1, keepdims=True)
    observed, starts = np.unique(sampling.calendar.cell[sampling.seen], return_index=True)
    totals = np.zeros((len(values), counts.size + 1))
    totals[:, observed] = np.add.reduceat(values - origin, starts, 1)
    singles = totals[:, :-1].reshape(len(values), -1, 12)[:, single].sum(2)
    sizes, totals = sizes[kept], totals[:, cells[kept]] * roughly[kept]
    means = totals.sum(2) / sizes.sum(1)
    if (uneven := ~full[kept].all(1)).any():
        means[:, uneven] = _from_anomalies(totals, sizes)[:, uneven]
    if single.any() and kept.any():
        month = counts[single].argmax(1)
        singles[
            _are_samples(singles, month == months[:, None], totals.sum(1) / sizes.sum(0).clip(1))
        ] = np.nan
    years = np.r_[years[kept], sampling.calendar.years[single]]
    count = int(np.count_nonzero(~np.isnan(singles)))
    means = origin + np.c_[means, singles][:, years.argsort()]
    return AnnualMeans(
        np.sort(years), means, months, len(values) * int(sizes.sum()) + count, count, partial
    )


def complete_monthly(calendar: Calendar, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """`annual_means` for all at once, of the monthly rows in which most years are complete.

    Returns those rows, their means in each of the calendar's years, and how many values they lose.
    """
    starts = np.searchsorted(calendar.cell, 12 * np.arange(len(calendar.years)))
    counts = np.add.reduceat(~np.isnan(values), starts, 1, dtype=np.int16)
    complete, observed = (counts == 12).sum(1), np.count_nonzero(counts, 1)
    thin = observed - (counts > 6).sum(1)
    rows = np.flatnonzero((2 * complete > observed) & (thin < STRETCH))
    means = np.where(counts == 12, np.add.reduceat(values, starts, 1) / 12, np.nan)
    return rows, means[rows], int(counts[rows].sum() - 12 * complete[rows].sum())


def _covered(sampling: Sampling) -> tuple[np.ndarray, np.ndarray]:
    """The months that are covered at their year's rate, and at the sparser of its neighbours'.

    Some months never have all their values, as where sampling starts on 15 June or skips Sundays.
    """
    shares = np.where(sampling.counts > 0, sampling.counts / sampling.expected(), np.inf)
    usual = np.sort(shares, 0)[np.isfinite(shares).sum(0) // 2, np.arange(12)].clip(max=1)
    steps = sampling.steps
    sparser = np.max([steps, np.r_[steps[:1], steps[:-1]], np.r_[steps[1:], steps[-1:]]], 0)
    full = sampling.covered(COVERAGE * usual)
    return full, full | sampling.covered(COVERAGE * usual, sparser)


def _season(sampled: np.ndarray) -> np.ndarray:
    """The sampled months in order, starting after their longest pause if it is a long one."""
    months = np.flatnonzero(sampled)
    waits = np.diff(months, prepend=months[-1] - 12)
    return np.roll(months, -waits.argmax()) if waits.max() > PAUSE else months


def in_stretches(marked: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The marked years that lie in a run of `STRETCH` or more, counting observed years only."""
    run = np.cumsum(observed & ~marked)
    return marked & (np.bincount(run, marked)[run] >= STRETCH)


def _sampled_alike(covered: np.ndarray) -> np.ndarray:
    """Years in a stretch that has every second, third, fourth or sixth month."""
    found = np.zeros(len(covered), bool)
    for step in (2, 3, 4, 6) if covered.shape[1] == 12 else ():
        even = (covered == np.roll(covered, step, 1)).all(1) & (covered.sum(1) == 12 // step)
        found |= in_stretches(even, covered.sum(1) > 0)
    return found


def _are_samples(singles: np.ndarray, dated: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which rows' single values are more like the month that dates them than like a whole year.

    `dated` [month, single] marks those months, and `usual` [series, month] holds their means.
    """
    of_year = usual.mean(1, keepdims=True)
    of_month = np.where(dated.any(0), usual @ dated, of_year)
    from_month, from_year = (np.median(np.abs(singles - a), 1) for a in (of_month, of_year))
    return from_month < from_year / 2


def _from_anomalies(totals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each year's mean departure from its months' usual values, plus the mean of those."""
    present, means = sizes > 0, totals / np.maximum(sizes, 1)
    usual = means.sum(1, keepdims=True) / np.maximum(present.sum(0), 1)
    return ((means - usual) * present).sum(2) / present.sum(1) + usual.mean(2)
