"""How much memory this process may use."""

import os
import sys
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def memory_limit() -> float:
    """The least of the machine's, any container's, a SLURM job's and the process's own limit.

    Windows refuses an allocation that does not fit, so it needs none.
    """
    if sys.platform == "win32":
        return float("inf")
    import resource

    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(size for size in (machine, *own, *_of_cgroups(), _of_slurm()) if size > 0)


def _of_cgroups() -> list[int]:
    """Of the process's groups and their ancestors, in either version of the kernel's layout."""
    files = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        files += [CGROUPS / controllers / folder / name for folder in (own, *own.parents)]
    stated = (file.read_text().strip() for file in files if os.access(file, os.R_OK))
    return [int(size) for size in stated if size.isdecimal()]


def _of_slurm() -> int:
    """0 outside a job. SLURM counts in mebibytes."""
    names = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    per_node, per_cpu, cpus = (int(os.environ.get(name) or 0) for name in names)
    return 2**20 * (per_node or per_cpu * cpus)
