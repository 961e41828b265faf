"""The default comparison from its definition, with a dense covariance for each noise and curve.

Nothing here shares code or quadrature nodes with the package.
"""

import numpy as np
from scipy import linalg, optimize, special, stats

import reference

AMPLITUDES = np.geomspace(0.1, 300, 15)


def lags(time):
    return np.abs(np.subtract.outer(time, time)) / np.median(np.diff(time))


def arma(time, phi, theta):
    lag_one = (phi - theta) * (1 - phi * theta) / (1 - 2 * phi * theta + theta**2)
    return np.where(lags(time) > 0, lag_one * phi ** (lags(time) - 1), 1)


def slow_plus_white(time, rho, white_share):
    return np.where(lags(time) > 0, (1 - white_share) * rho ** lags(time), 1)


def ar2(time, phi1, phi2):
    """By the Yule-Walker recursion."""
    steps, found = lags(time).round().astype(int), [1, phi1 / (1 - phi2)]
    for _ in range(steps.max()):
        found.append(phi1 * found[-1] + phi2 * found[-2])
    return np.take(found, steps)


def fractional(time, hurst):
    second_difference = [
        k * np.abs(lags(time) + d) ** (2 * hurst) for k, d in ((1, -1), (-2, 0), (1, 1))
    ]
    return sum(second_difference) / 2


def bends(time):
    """The covariance of an integrated walk about its own line, from a fine discrete walk."""
    x = (np.arange(1000) + 0.5) / 1000
    at = (time - time[0]) / np.ptp(time)
    ramps, ramps_at = (np.maximum(np.subtract.outer(a, x), 0) for a in (x, at))
    line = np.polynomial.polynomial.polyfit(x, ramps, 1)
    ramps, ramps_at = (
        ramps - line[0] - np.outer(x, line[1]),
        ramps_at - line[0] - np.outer(at, line[1]),
    )
    return ramps_at @ ramps_at.T / (ramps**2).sum(1).mean()


def designs(time, model, shortest):
    time = time - time.mean()
    if model == "hinge":
        knots = time[shortest - 1 : len(time) + 1 - shortest]
        return np.array([np.c_[time, (time - knot).clip(0)] for knot in knots])
    if model == "step":
        return 1.0 * (time >= time[shortest : len(time) + 1 - shortest, None])[..., None]
    return time[None, :, None]


def pivots(covariance, columns, values):
    """ln det of the covariance, and the triangles of [1, columns, values] once whitened."""
    root, shape = np.linalg.cholesky(covariance), (*columns.shape[:2], 1)
    joined = np.concatenate([np.ones(shape), columns, np.broadcast_to(values[:, None], shape)], 2)
    white = linalg.solve_triangular(root, np.eye(len(values)), lower=True) @ joined
    return 2 * np.log(np.diag(root)).sum(), np.linalg.qr(white, "r")


def log_marginal(time, values, model, covariance, shortest):
    n, columns = len(time), designs(time, model, shortest)
    log_det, r = pivots(covariance, columns, values)
    about_level = (r[:, 1:, -1] ** 2).sum(1)
    null = -log_det / 2 - np.log(abs(r[0, 0, 0])) - (n - 1) / 2 * np.log(about_level[0])
    if model == "constant":
        return null
    factors = reference.jzs_log_bayes_factor(r[:, -1, -1] ** 2 / about_level, n, columns.shape[2])
    return null + special.logsumexp(factors, b=1 / len(columns))


def smooth_log_marginal(time, values, covariance, bent):
    edges = np.r_[0, stats.gmean([AMPLITUDES[1:], AMPLITUDES[:-1]]), np.inf]
    chances = np.diff(
        0.7 * stats.halfnorm.cdf(edges, 0, 0.5) + 0.3 * stats.halfcauchy.cdf(edges, 0, 2)
    )
    variances = AMPLITUDES**2 * (1 - covariance.mean())
    terms = [log_marginal(time, values, "linear", covariance + v * bent, 0) for v in variances]
    return special.logsumexp(terms, b=chances / chances.sum())


def default_noises(time, phis=30, thetas=16):
    """Covariances and their prior weights."""
    (x, w), (u, v) = special.roots_sh_legendre(phis), special.roots_sh_legendre(thetas)
    for phi, weight in zip(1 - x**3, 3 * x**2 * w / 2, strict=True):
        yield arma(time, phi, 0), weight
        shares = v * u * (1 - (phi * u) ** 2)
        for ratio, share in zip(u, shares / shares.sum(), strict=True):
            yield arma(time, phi, ratio * phi), weight * share


def log_bayes_factors(time, values, models, noises, shortest):
    bent, terms, weights = bends(time), [], []
    for covariance, weight in noises:
        weights.append([weight])
        terms.append(
            [
                smooth_log_marginal(time, values, covariance, bent)
                if model == "smooth"
                else log_marginal(time, values, model, covariance, shortest)
                for model in ("constant", *models)
            ]
        )
    marginals = special.logsumexp(terms, 0, np.array(weights))
    return marginals[1:] - marginals[0]


def trend(time, values):
    """The 2.5%, 50% and 97.5% points of a line's rate, under a flat prior."""
    dof, rows = len(time) - 2, []
    for covariance, weight in default_noises(time):
        log_det, (r,) = pivots(covariance, designs(time, "linear", 0), values)
        log_mass = (
            np.log(weight / abs(r[0, 0] * r[1, 1])) - log_det / 2 - dof * np.log(abs(r[2, 2]))
        )
        rows.append([log_mass, r[1, 2] / r[1, 1], abs(r[2, 2] / r[1, 1]) / dof**0.5])
    log_mass, centre, width = np.transpose(rows)

    def beyond(rate, share):
        return special.softmax(log_mass) @ stats.t.cdf(rate, dof, centre, width) - share

    return [optimize.brentq(beyond, -1e3, 1e3, share) for share in (0.025, 0.5, 0.975)]
