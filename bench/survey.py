"""Time every public call, cold and warm, on one short series and on a batch with and without gaps.

Run `python bench/survey.py [WORD ...]` to find the slowest parts; words select calls by name.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import trendscan as ts

LENGTH, BATCH = 137, 1500
P, L, M, S, D = ts.priors, ts.likelihoods, ts.transitions, ts.simulate, ts.detectors
PRIORS = P.Normal(np.linspace(0.4, 0.6, 10), np.geomspace(0.02, 0.2, 10))
MEAN, SD, WIDTHS = np.linspace(-3, 4, 48), np.linspace(0.5, 2, 12), [0.03, 0.1, 0.2, 0.4]
WALK = M.RandomWalk("mean", WIDTHS)


def tracked(transition=WALK, likelihood=None, **options):
    likelihood = likelihood or L.Gaussian(MEAN, SD)
    return lambda y: ts.track(y[:128] if y.ndim > 1 else y, likelihood, transition, **options)


ON_SERIES = {
    "upticks": partial(ts.upticks, prior=PRIORS),
    **{
        f"upticks {e}": partial(ts.upticks, prior=PRIORS, extras=e)
        for e in ("posterior", "interval", "first_detection")
    },
    "upticks history": partial(ts.upticks, extras="history"),
    "upticks Beta": partial(ts.upticks, prior=P.Beta(np.arange(1, 30), np.arange(1, 30))),
    "compare": ts.compare,
    "compare scales": partial(ts.compare, scale=[0.1, 0.2, 0.4, 0.8, 1.6]),
    "compare rhos": partial(ts.compare, rho=np.linspace(0, 0.9, 10)),
    **{f"compare {e}": partial(ts.compare, extras=e) for e in ("change_point", "rho")},
    "compare fit, 128": lambda y: ts.compare(y[:128] if y.ndim > 1 else y, extras="fit"),
    "compare hinge2, 128": lambda y: ts.compare(y[:128] if y.ndim > 1 else y, ["hinge2", "step2"]),
    "forecast": partial(ts.forecast, until=LENGTH + 7),
    "slope": partial(ts.slope, prior=P.Normal(0, np.geomspace(0.001, 0.1, 100))),
    "slope interval": partial(ts.slope, extras="interval"),
    "check_fit": ts.check_fit,
    "analyse": ts.analyse,
    "least_squares": ts.least_squares,
    "mann_kendall sen": partial(ts.mann_kendall, extras="sen"),
    "evidence Box": partial(ts.evidence, prior=P.Box(0, np.arange(1, 11), np.arange(1, 11))),
    "evidence Box moments": partial(
        ts.evidence, prior=P.Box(0, np.arange(1, 11), np.arange(1, 11)), extras="moments"
    ),
    **{
        f"evidence {m}": partial(
            ts.evidence, model=m, prior=P.Conjugate(alpha=np.arange(1, 11)), rho=np.arange(10) / 10
        )
        for m in ("linear", "hinge")
    },
    "track walk, 128": tracked(),
    "track static, 128": tracked(M.Static()),
    "track Cauchy, 128": tracked(M.CauchyWalk("mean", WIDTHS)),
    "track drift, 128": tracked(M.Drift("mean", [-0.01, 0, 0.01, 0.02])),
    "track change, 128": tracked(M.ChangePoint()),
    "track reset, 128": tracked(M.Reset([0.01, 0.03, 0.1, 0.3])),
    "track Student, 128": tracked(likelihood=L.StudentT(MEAN, SD)),
    **{
        f"track {e}, 128": tracked(extras=e)
        for e in ("filtered", "smoothed", "predictive", "state", "best")
    },
}
ONE = np.random.default_rng(1).normal(size=LENGTH) + 0.005 * np.arange(LENGTH)
TREND = S.Trend([0.005, 0.01, 0.02], 1, [0, 0.5])
DETECTORS = {
    "BayesFactor": D.BayesFactor(),
    "BayesFactor hinge": D.BayesFactor(model="hinge"),
    **{
        name: getattr(D, name)()
        for name in ("Upticks", "MannKendall", "LeastSquares", "KnownNoise", "Surge")
    },
}
SOURCES = {
    "Trend": S.Trend(0.01, 1, 0.5),
    "heavy": S.Trend(0.01, 1, 0.5, dof=4),
    "Bernoulli": S.Bernoulli(0.6),
    **{method: S.Bootstrap(ONE, method) for method in ("block", "ar")},
}
FOLDER = Path(tempfile.mkdtemp())
OTHERS = {
    **{
        f"power {k}": partial(ts.power, TREND, d, range(20, LENGTH, 10), 5000)
        for k, d in DETECTORS.items()
    },
    "power calibrated": partial(
        ts.power, TREND, D.LeastSquares(), range(20, LENGTH), 50_000, false_alarm=0.05
    ),
    **{f"sample {k}": partial(source.sample, LENGTH, 20_000) for k, source in SOURCES.items()},
    **{
        f"sensitivity {a}": partial(ts.sensitivity, ONE, a, replicates=500)
        for a in ("upticks", "slope", "compare", "evidence")
    },
    "report": lambda: ts.write_report(ts.analyse(ONE, "fit"), FOLDER / "page.html", ONE),
    "animate": lambda: ts.animate(
        ts.upticks(ONE, extras=["posterior", "history"]), ONE, FOLDER / "a.gif"
    ),
}


def cold_and_warm(work):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return f"{times[0]:7.2f} s {1000 * min(times[1:]):9.1f} ms"


if __name__ == "__main__":
    os.environ["TRENDSCAN_CACHE"] = ""  # so that a first call is cold
    rng = np.random.default_rng(2)
    batch = rng.normal(size=(BATCH, LENGTH)) + 0.005 * np.arange(LENGTH)
    inputs = ONE, batch, np.where(rng.random(batch.shape) < 0.1, np.nan, batch)
    print(f"{'cold and warm':26}{'one series':>22}{f'{BATCH} series':>22}{'with gaps':>22}")
    rows = {name: [partial(call, y) for y in inputs] for name, call in ON_SERIES.items()}
    for name, works in (rows | {name: [call] for name, call in OTHERS.items()}).items():
        if any(word in name for word in sys.argv[1:] or [""]):
            print(f"{name:26}{''.join(map(cold_and_warm, works))}", flush=True)
