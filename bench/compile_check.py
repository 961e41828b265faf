"""Compile for an H100 that need not be there, and check each program against the limits.

    pip install -e ".[compile-check]" && python bench/compile_check.py [WORD ...]

Words select calls by name, and "quick" selects a few. The figures are compiled, not measured:
nothing runs, and each program's outputs are made up.
"""

import os
import re
import sys
import sysconfig
from functools import cache, partial
from pathlib import Path

CUDA = Path(sysconfig.get_path("purelib"), "nvidia", "cu13")
os.environ["JAX_PLATFORMS"], os.environ["TRENDSCAN_CACHE"] = "cpu", ""
os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={CUDA}"
os.environ["PATH"] += f"{os.pathsep}{CUDA / 'bin'}"

import jax  # noqa: E402
import numpy as np  # noqa: E402
from jax.experimental import topologies  # noqa: E402

import survey  # noqa: E402
import trendscan as ts  # noqa: E402
from made_up import made_up  # noqa: E402
from trendscan.runtime import options, programs, tuning  # noqa: E402
from trendscan.workflows.workloads import WORKLOADS, series  # noqa: E402

MOST_LAUNCHES = 50_000
BUDGET = int(0.75 * 80 * 2**30) // tuning.GPU_TILE_SHARE  # JAX takes three quarters of a card
LAUNCH = re.compile(r" (fusion|custom-call|copy|sort|while|call|conditional)\(")
QUICK = ("workload drift_2d", "workload mann_kendall", "long compare", "long mann_kendall", "Sen")


def launches(text):
    """In sequence. A loop whose length depends on the data counts as one turn."""
    bodies = dict(re.findall(r"^(?:ENTRY )?(%\S+) \(.*?\{\n(.*?)^\}", text, re.M | re.S))

    @cache
    def count(name):
        total = 0
        for line in bodies[name].splitlines():
            if found := LAUNCH.search(line):
                if found[1] in ("while", "call", "conditional"):
                    turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                    called = re.findall(r"(?:body|to_apply|_computations?)=([^=]*)", line)
                    inner = max(map(count, re.findall(r"%[\w.-]+", " ".join(called))))
                    total += inner * (int(turns[1]) if turns else 1)
                else:
                    total += 1
        return total

    return count(re.search(r"^ENTRY (%\S+)", text, re.M)[1])


def pretend_h100(rows):
    """Make it the default device. `rows` gets each program's figures, or None on the CPU."""
    description = Path(__file__).with_name("h100.txtpb").read_text()
    (h100,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=description, topology="1x1x1"
    ).devices
    find, describe = options._find_devices, options.describe_hardware
    options._find_devices = lambda name: find(name) if name == "cpu" else (h100,)
    options.describe_hardware = lambda name: (
        describe(name) if name == "cpu" else options.Hardware("H100", BUDGET, False)
    )

    @cache
    def outputs_of(program, structure, shapes):
        with programs.jax_settings(program.precision):
            return jax.eval_shape(program.flat(structure, False), *shapes)

    def call(program, inputs, device):
        leaves, structure = programs._flattened(inputs)
        shapes = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in leaves)
        key = program.kernel.__name__, program, shapes
        if device is not h100:
            rows[key] = None
        elif key not in rows:
            compiled = program.compiled(structure, leaves, device)
            sizes = compiled.memory_analysis()
            moved = sizes.argument_size_in_bytes, sizes.output_size_in_bytes
            rows[key] = sizes.temp_size_in_bytes, launches(compiled.as_text()), *moved
        return made_up(program, outputs_of(program, structure, shapes))

    programs.Program.__call__ = call


def calls():
    batch, long = series(2**14, survey.LENGTH), series(1, 100_000)[0]
    grid = partial(np.linspace, 0.2, 3)
    for name, build in WORKLOADS.items():
        yield f"workload {name}", lambda b=build: b(32 * b.__defaults__[0]).call()
    yield from ((name, partial(call, batch)) for name, call in survey.ON_SERIES.items())
    yield from (item for item in survey.OTHERS.items() if item[0] not in ("report", "animate"))
    yield "Sen", partial(ts.mann_kendall, batch, "sen")
    for name in ("compare", "mann_kendall", "upticks", "slope", "least_squares"):
        yield f"long {name}", partial(getattr(ts, name), long)
    yield "long track", partial(survey.tracked(), long)
    hazards = ts.transitions.Reset(np.geomspace(1e-4, 0.5, 1024))
    yield (
        "wide filtered",
        partial(ts.track, batch[:16], survey.L.Gaussian(grid(4000), 1), hazards, extras="filtered"),
    )
    square = survey.L.Gaussian(grid(64), grid(64))
    walk = ts.transitions.RandomWalk("mean", np.geomspace(0.01, 0.3, 32))
    yield "wide smoothed", partial(ts.track, batch[:64], square, walk, extras="smoothed")


def main(words):
    rows, failed = {}, []
    pretend_h100(rows)
    print(f"Compiled for an H100, not measured. The tile budget is {BUDGET / 1e6:,.0f} MB.")
    print(f"{'':48}{'temporary MB':>14}{'launches':>10}{'MB in':>8}{'MB out':>8}")
    for name, call in calls():
        if not any(word in name for word in QUICK if words == ["quick"]) and not any(
            word in name for word in words or [""]
        ):
            continue
        rows.clear()
        with np.errstate(all="ignore"):
            call()
        for (kernel, *_), figures in rows.items():
            if figures is None:
                print(f"{name:28}{kernel:20}{'stays on the CPU':>24}", flush=True)
                continue
            held, count, into, out = figures
            line = f"{held / 1e6:14,.0f}{count:10,}{into / 1e6:8,.1f}{out / 1e6:8,.1f}"
            print(f"{name:28}{kernel:20}{line}", flush=True)
            if held > 2 * BUDGET or count > MOST_LAUNCHES:
                failed.append(f"{name}: {kernel}")
    return f"Over a limit: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
