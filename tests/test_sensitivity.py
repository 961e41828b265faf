import numpy as np
import pytest
from scipy import stats

import trendscan as ts

pytestmark = pytest.mark.slow

GRID = np.arange(101) / 100
MEANS = [0.4, 0.5, 0.55, 0.6]
RATES, SPREADS = ts.priors.Normal(0, [0.1, 1]), ts.priors.Conjugate(slope_spread=[0.1, 1])
MIXED = {"box": ts.priors.Box(), "conjugate": ts.priors.Conjugate()}


@pytest.fixture(scope="module")
def y():
    return ts.load("hadcrut5", start=1920, end=2019)


@pytest.fixture(scope="module")
def resampled(y):
    return ts.simulate.Bootstrap(y, model="linear")


def masses(mean, sd):
    mass = stats.norm.cdf(GRID + 0.005, mean, sd) - stats.norm.cdf(GRID - 0.005, mean, sd)
    return mass / mass.sum()


def test_replicate_summaries_equal_the_analysis_of_the_same_draws(y, resampled):
    prior = ts.priors.Normal(MEANS, [0.03, 0.1])
    result = ts.sensitivity(y, "upticks", prior, resampled, 9000, seed=3)
    each = ts.upticks(resampled.sample(replicates=9000, seed=3), prior).prob_above
    np.testing.assert_array_equal(result.share, (each > 0.95).mean("replicate"))
    np.testing.assert_allclose(result.replicate_mean, each.mean("replicate"), atol=1e-12)
    np.testing.assert_allclose(result.replicate_sd, each.std("replicate"), atol=1e-10)
    np.testing.assert_allclose(result.conclusion, ts.upticks(y, prior).prob_above, rtol=1e-12)


def trend_factor(draws):
    return np.log(
        np.exp(ts.compare(draws, ["linear", "step"], rho=0.3).log_bayes_factor).mean("model")
    )


def against_the_best(draws):
    found = ts.evidence(draws, "constant", MIXED).log_evidence
    return found - found.max("prior")


def against_constant(draws):
    line, constant = (ts.evidence(draws, m, SPREADS).log_evidence for m in ("linear", "constant"))
    return line - constant


@pytest.mark.parametrize(
    ("analysis", "settings", "conclude"),
    [
        (
            "slope",
            {"prior": RATES, "rho": 0.3},
            lambda d: ts.slope(d, RATES, rho=0.3).log_bayes_factor,
        ),
        ("compare", {"models": ["linear", "step"], "rho": 0.3, "scale": 0.125**0.5}, trend_factor),
        ("evidence", {"prior": MIXED, "model": "constant"}, against_the_best),
        ("evidence", {"prior": SPREADS, "rho": 0}, against_constant),
    ],
)
def test_tallies_equal_the_analysis_of_draws_with_gaps_and_constant_ones(
    analysis, settings, conclude
):
    record = [1, 2, np.nan, 2, 4, 3, np.nan, 5, 4]
    source = ts.simulate.Trend(0.04, 0.25, rounding=1, gaps=record)
    result = ts.sensitivity(
        record, analysis, bootstrap=source, replicates=75, powers=(), tile=32, **settings
    )
    draws = source.sample(replicates=75)
    each = conclude(draws[draws.std("time") > 0])
    assert 10 < each.sizes["replicate"] < 75
    np.testing.assert_array_equal(result.share, (each > result.bar).sum("replicate") / 75)
    np.testing.assert_allclose(result.replicate_mean, each.mean("replicate"), atol=1e-9)
    np.testing.assert_allclose(result.replicate_sd, each.std("replicate"), atol=1e-9)


def test_conflict_scaling_and_flips_match_sums_over_the_grid(y):
    result = ts.sensitivity(y, prior=ts.priors.Normal(MEANS, 0.05), replicates=0, powers=[0.8])
    ups = int((np.diff(y) > 0).sum())
    chances = stats.binom.pmf(np.arange(100)[:, None], 99, GRID)
    above = []
    for mean in MEANS:
        prior, one = masses(mean, 0.05), result.sel(prior_mean=mean)
        predictive = chances @ prior
        np.testing.assert_allclose(one.conflict, predictive[predictive <= predictive[ups]].sum())
        joints = [prior**0.8 * chances[ups], prior * chances[ups] ** 0.8, prior * chances[ups]]
        *scaled, plain = (joint[51:].sum() / joint.sum() for joint in joints)
        np.testing.assert_allclose(one.power_scaled.values.ravel(), scaled, atol=1e-9)
        above.append(plain > 0.95)
    first = above.index(True)
    assert first > 0
    assert result.reached.values.tolist() == above
    assert np.flatnonzero(result.flips).tolist() == [first - 1, first]
    assert np.flatnonzero(result.most_sceptical).tolist() == [first]


def test_a_falling_series_is_asked_whether_it_falls(y):
    up, down = (ts.sensitivity(series, replicates=0, powers=()) for series in (y, -y))
    assert down.attrs["conclusion"] == "P(p < 0.5)"
    np.testing.assert_allclose(down.conclusion[::-1], up.conclusion, atol=1e-9)  # by symmetry


def test_slope_conflict_is_the_tail_of_prior_plus_error(y, resampled):
    prior = ts.priors.Normal([0.005, 0.01], 0.002)
    result = ts.sensitivity(y, "slope", prior, resampled, 16, rho=0)
    np.testing.assert_allclose(result.conclusion, ts.slope(y, prior, rho=0).log_bayes_factor)
    line = stats.linregress(y.time, y)
    errors = line.stderr * stats.t.ppf((np.arange(20_000) + 0.5) / 20_000, 98)
    tails = stats.norm.cdf(line.slope + errors[:, None], prior.mean, 0.002).mean(0)
    np.testing.assert_allclose(result.conflict, 2 * np.minimum(tails, 1 - tails), rtol=2e-3)


def test_compare_concludes_with_the_mean_factor_of_the_changing_models(y, resampled):
    scales = [0.01, 0.1, 1, 3]
    result = ts.sensitivity(y, "compare", None, resampled, 4, scale=scales, powers=())
    factors = np.exp(ts.compare(y, scale=scales).log_bayes_factor[:, 1:])
    np.testing.assert_allclose(result.conclusion, np.log(factors.mean("model")), atol=1e-9)
    assert result.most_sceptical.values.argmax() == result.reached.values.argmax()
    # A Cauchy's tail grows with its scale: small scales find this strong trend surprising.
    assert (np.diff(result.conflict[:3]) > 0).all()


@pytest.mark.parametrize(
    ("model", "prior"),
    [
        ("linear", ts.priors.Conjugate(0, 2, 0, 0.1, alpha=3, lam=2)),
        ("constant", ts.priors.Box(0, 1, 3, 2)),
    ],
)
def test_data_drawn_from_the_prior_seldom_conflict_with_it(model, prior):
    rng, time, tails = np.random.default_rng(0), np.arange(20) - 9.5, []
    for _ in range(200):
        sd = np.sqrt(2 / rng.gamma(3))
        curve = sd * (rng.normal(0, 2) + rng.normal(0, 0.1) * time)
        values = (curve if model == "linear" else rng.uniform(-1, 1)) + rng.normal(0, sd, 20)
        settings = {"replicates": 0, "model": model, "rho": 0, "powers": ()}
        tails.append(float(ts.sensitivity(values, "evidence", prior, **settings).conflict))
    # A tail probability is uniform under the prior: 20%, within three binomial sd.
    assert np.mean(np.array(tails) < 0.2) == pytest.approx(0.2, abs=0.085)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"analysis": "slop"}, "did you mean 'slope'"),
        ({"analysis": "compare", "prior": ts.priors.Uniform()}, "compare analysis is 'prior'"),
        ({"prior": ts.priors.Normal(0, [0.01, 0.1])}, "analysis='slope' for a prior on the rate"),
        ({"threshold": 3}, "threshold is 3"),
        ({"replicates": -1}, "replicates is -1"),
        ({"bootstrap": "block"}, "give a source"),
        ({"bootstrap": ts.simulate.Trend([0, 1])}, "swept over slope"),
    ],
)
def test_bad_settings_are_named(y, settings, words):
    with pytest.raises(ts.InputError, match=words):
        ts.sensitivity(y, **settings)


def test_a_prior_that_a_power_makes_improper_gets_nan(y):
    """A line's tempered shape is 0.8 (alpha + 2) - 2, which is positive above alpha = 0.5."""

    def scaled(alpha):
        prior = ts.priors.Conjugate(alpha=alpha)
        return ts.sensitivity(y, "evidence", prior, replicates=0, rho=0).power_scaled.values

    both = scaled([0.1, 2])
    assert np.argwhere(np.isnan(both)).tolist() == [[0, 0, 0]]
    np.testing.assert_allclose(both, np.stack([scaled(0.1), scaled(2)], -1))
