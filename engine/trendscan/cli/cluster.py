"""The Dask client behind `--scheduler` and `--workers`."""

import os
from typing import Any

from trendscan.errors import InputError
from trendscan.runtime.options import find_devices
from trendscan.spec import whole

SCHEDULER_PATIENCE = 10  # seconds
CARD_SHARE = 0.75  # of a card's memory, which JAX takes in each process unless it is told


def gpu_share(worker: int, workers: int, cards: list[str]) -> dict[str, str]:
    """The environment that gives a worker cards of its own, or its share of one."""
    sharing = len(range(worker % len(cards), workers, len(cards)))
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(cards[worker % len(cards) :: workers]),
        "XLA_PYTHON_CLIENT_MEM_FRACTION": f"{CARD_SHARE / sharing:.4f}",
    }


def connected(scheduler: str | None, workers: int | None) -> Any:
    if scheduler is not None and workers is not None:
        raise InputError("--scheduler and --workers are both given; choose one.")
    try:
        from distributed import Client, WorkerPlugin
    except ImportError:
        raise InputError(
            "--scheduler and --workers need Dask; install trendscan's 'dask' extra."
        ) from None
    if scheduler is not None:
        try:
            return Client(scheduler, timeout=SCHEDULER_PATIENCE)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {scheduler} cannot be reached: {error}.") from None
    count = whole("--workers", workers, 1, 1024)
    client = Client(n_workers=count, threads_per_worker=1, dashboard_address=None)
    if (devices := find_devices(None))[0].platform != "cpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        cards = visible.split(",") if visible else [*map(str, range(len(devices)))]

        class ShareGpus(WorkerPlugin):  # which a restarted worker gets too
            def setup(self, worker: Any) -> None:
                os.environ.update(gpu_share(int(worker.name), count, cards))

        client.register_plugin(ShareGpus())
    return client
