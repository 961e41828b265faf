"""Run with `pytest bench`. Each group times the public call beside its baselines."""

import os

# Where these are set they make OpenBLAS choose slow kernels, which would flatter trendscan.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
os.environ["TRENDSCAN_CACHE"] = ""

import pytest  # noqa: E402

_best = {}


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.dist = "no"  # under the tests' setting, pytest-benchmark would time nothing


@pytest.fixture
def timed(benchmark, request):
    """Time `work` warm, after one untimed call, and return its answer."""

    def run(group, work, rounds=7, scale=1):
        """`scale` says how many times larger the whole workload is than the part timed."""
        benchmark.group = group
        answer = benchmark.pedantic(work, rounds=rounds, warmup_rounds=1)
        if benchmark.stats:
            label = request.node.originalname.removeprefix("test_")
            _best.setdefault(group, {})[label] = benchmark.stats.stats.min * scale
        return answer

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("each baseline's best time over trendscan's")
    for group, times in _best.items():
        ours = next((time for name, time in times.items() if name.endswith("trendscan")), None)
        for name, time in times.items():
            ratio = f"{time / ours:9.1f}x" if ours else ""
            terminalreporter.write_line(f"{group:34}{name:34}{1000 * time:11.2f} ms{ratio}")
