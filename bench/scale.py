"""Time and peak memory of the large jobs, each in a process of its own; and 2 cores against 1.

Run `python bench/scale.py [WORD ...]` on Linux.
"""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def jobs():
    import numpy as np
    import xarray as xr

    import trendscan as ts
    from trendscan.runtime.programs import compilations
    from trendscan.workflows import workloads

    rng = np.random.default_rng(0)
    priors = ts.priors.Normal(np.linspace(0.3, 0.7, 100), np.geomspace(0.01, 0.3, 100))

    def cube():
        ts.compare(
            xr.DataArray(rng.normal(size=(170, 180, 360)), dims=("time", "lat", "lon")),
            **workloads.AR1_COMPARISON,
        )

    def many_lengths():
        for length in range(20, 220):
            ts.compare(rng.normal(size=length), **workloads.AR1_COMPARISON)
        return f"{compilations()} compilations"

    def surge():
        source = ts.simulate.Trend(0, 1, 0.0865)
        found = ts.power(source, ts.detectors.Surge(), range(54, 72), 100_000)
        return f"quantiles {found.threshold.values[[0, -1]].round(3)}"

    def warm(call):
        call()
        times = []
        while len(times) < 4 or sum(times) < 2:
            started = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - started)
            del result  # not part of the next call's time
        return min(times)

    def fill_memory():
        """Only the writing of the large sweep's result: the most that a core can add to it."""
        result, cores = np.empty((5, large["sweep"], 1024)), len(os.sched_getaffinity(0))
        row = rng.normal(size=1024)
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(lambda part: np.copyto(part, row), np.array_split(result, cores, 1)))
        return result

    large = {"sweep": 32_768, "emergence": 65_536, "drift": 2048, "drift_2d": 64, "box": 2048}
    large |= {"compare": 16_384, "power": 40_000, "mann_kendall": 100_000}
    return {
        "cube of 180 x 360 x 170": cube,
        "100,000 points": lambda: ts.compare(
            rng.normal(size=100_000), **workloads.AR1_COMPARISON
        ).status.item(),
        "200 lengths": many_lengths,
        "surge": surge,
        "10,000 priors x 100,000": lambda: (
            ts.sensitivity(ts.load(), prior=priors, replicates=100_000).share.size
        ),
        "power, 40,000": lambda: warm(workloads.power(40_000).call),
        "power, 400,000": lambda: warm(workloads.power(400_000).call),
        **{
            f"cores: {name}": lambda n=name: warm(workloads.WORKLOADS[n](large[n]).call)
            for name in large
        },
        "cores: memory alone": lambda: warm(fill_memory),
    }


def in_a_process(name, cores):
    command = [sys.executable, __file__, "--one", name, str(cores)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


if sys.argv[1:2] == ["--one"]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[3])])
    job, started = jobs()[sys.argv[2]], time.perf_counter()
    answer = job()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{answer or ''} | {time.perf_counter() - started:.1f} s in all, peak {peak:.0f} MB")
elif __name__ == "__main__":
    os.environ["TRENDSCAN_CACHE"] = ""  # the times include compilation
    for name in (n for n in jobs() if any(word in n for word in sys.argv[1:] or [""])):
        if name.startswith("cores"):
            times = [float(in_a_process(name, cores).split()[0]) for cores in (1, 2, 1, 2)]
            one, two = min(times[::2]), min(times[1::2])
            print(f"{name:26}{one:.3f} s on 1, {two:.3f} s on 2: {one / two:.2f}x", flush=True)
        else:
            print(f"{name:26}{in_a_process(name, 2)}", flush=True)
