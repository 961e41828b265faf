import gc
import json
import os
import tempfile
from importlib.util import cache_from_source
from pathlib import Path

import pytest
from hypothesis import settings
from jaxtyping import _import_hook, install_import_hook

gc.set_threshold(100_000)  # as the command line does, since tracing makes many objects

os.environ["TRENDSCAN_CACHE"] = ""

# Workers and subprocesses compile many of the same programs. They inherit this folder.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    COMPILED = tempfile.TemporaryDirectory(prefix="trendscan-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = COMPILED.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"

# Shapes are checked as kernels are traced. `power.trials` is left out: a checkpoint knows its
# kernel by its code, which must match that of a subprocess without this hook.
CHECKED = ("marginal", "sampling", "grid.posterior", "grid.rises")
# jaxtyping 0.3.11's hook knows only the signatures that importlib had before Python 3.15.
to_code = _import_hook._JaxtypingLoader.source_to_code
_import_hook._JaxtypingLoader.source_to_code = lambda *given, **named: to_code(*given[:3], **named)
_import_hook.cache_from_source = lambda path, *_, **named: cache_from_source(path, **named)
install_import_hook([f"trendscan.{name}" for name in CHECKED], "beartype.beartype")

# Seeded and quick: most of a test's time is compilation, which deadlines would count.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compiling is most of the time, unless the long simulations run too.

    Set XLA_FLAGS, even to nothing, to test the fully optimised programs, as `pytest bench` does.
    """
    level = 0 if config.option.markexpr in ("not slow", "slow and not long") else 1
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level={level}")


@pytest.fixture(scope="session")
def golden():
    """Other tools' outputs, by file name."""
    return lambda name: json.loads((Path(__file__).parent / "golden" / f"{name}.json").read_text())
