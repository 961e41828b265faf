"""Whole commands, against the time that Python takes to import JAX and xarray."""

import os
import subprocess
import sys
import tempfile

GROUP = "start-up"


def python(*arguments, cache=""):
    environment = {**os.environ, "TRENDSCAN_CACHE": cache}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, check=True).returncode


def test_import_jax_and_xarray(timed):
    assert timed(GROUP, lambda: python("-c", "import jax, xarray")) == 0


def test_help(timed):
    assert timed(GROUP, lambda: python("-m", "trendscan", "--help")) == 0


def test_analyse_with_a_warm_cache(timed):
    with tempfile.TemporaryDirectory() as cache:
        assert timed(GROUP, lambda: python("-m", "trendscan", "analyse", cache=cache)) == 0


def test_analyse_first_run(timed):
    def first_run():
        with tempfile.TemporaryDirectory() as cache:
            return python("-m", "trendscan", "analyse", cache=cache)

    assert timed(GROUP, first_run, 5) == 0
