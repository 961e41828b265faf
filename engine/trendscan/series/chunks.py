"""Dask-backed values [..., time]: reading their chunks here, or working on them where they lie."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trendscan.runtime.memory import memory_limit

READ_SHARE = 1 / 8  # of the memory, for chunks that are cut from the same stored ones


def whole_in_time(lazy: Any, rows: int | None = None) -> Any:
    """With each series in one chunk, and about so many `rows` in each if that is given."""
    if rows is None and len(lazy.chunks[-1]) == 1:
        return lazy
    limit = rows and rows * lazy.shape[-1] * lazy.dtype.itemsize
    return lazy.rechunk(("auto",) * (lazy.ndim - 1) + (-1,), block_size_limit=limit)


def _positions(chunks: tuple[tuple[int, ...], ...], block: tuple[int, ...]) -> np.ndarray:
    """Of a chunk's series along the flattened batch, in the chunk's shape."""
    positions = np.array(0)
    for sizes, number in zip(chunks, block, strict=True):
        along = sum(sizes[:number]) + np.arange(sizes[number])
        positions = positions[..., None] * sum(sizes) + along
    return positions


def read_chunks(lazy: Any, client: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each chunk's positions and rows."""
    import dask

    whole = whole_in_time(lazy)
    # A chunk that is short in time feeds many whole ones, so those are read together.
    room = 0 if whole is lazy else READ_SHARE * memory_limit()
    together = max(1, int(room * whole.npartitions / whole.nbytes))
    blocks = np.ndindex(whole.numblocks[:-1])
    while some := list(itertools.islice(blocks, together)):
        read = dask.compute(*(whole.blocks[block] for block in some), scheduler=client)
        for block, chunk in zip(some, read, strict=True):
            rows = np.asarray(chunk).reshape(-1, lazy.shape[-1])
            yield _positions(whole.chunks[:-1], block).ravel(), rows


class OnWorkers:
    """`work(positions, rows)` of each chunk. It starts at once, and stays on the workers."""

    def __init__(
        self, work: Callable[[np.ndarray, np.ndarray], Any], whole: Any, client: Any
    ) -> None:
        from distributed import futures_of

        chunks, dims = whole.chunks[:-1], whole.ndim - 1

        def of_chunk(chunk: np.ndarray, block_id: tuple[int, ...]) -> Any:
            rows = np.asarray(chunk).reshape(-1, chunk.shape[-1])
            return work(_positions(chunks, block_id).ravel(), rows)

        meta = np.empty((0,) * dims, object)
        held = whole.map_blocks(of_chunk, drop_axis=dims, meta=meta, name=_new_name())
        self._held, self._client = client.persist(held), client
        self.futures = sorted(futures_of(self._held), key=lambda future: future.key)

    def each(self, pick: Callable[[Any], Any]) -> list[Any]:
        """Futures of `pick` of each chunk's outcome."""
        return self._client.map(pick, self.futures, pure=False)

    def array(self, pick: Callable[[Any], np.ndarray], tail: tuple[int, ...], dtype: Any) -> Any:
        """A Dask array [..., *tail] of the rows that `pick` takes from each chunk's outcome."""
        chunks, dims = self._held.chunks, self._held.ndim

        def of_chunk(outcome: Any, block_id: tuple[int, ...]) -> np.ndarray:
            lead = (sizes[number] for sizes, number in zip(chunks, block_id, strict=False))
            return pick(outcome).reshape(*lead, *tail)

        return self._held.map_blocks(
            of_chunk,
            new_axis=list(range(dims, dims + len(tail))),
            chunks=(*chunks, *((size,) for size in tail)),
            meta=np.empty((0,) * (dims + len(tail)), dtype),
            name=_new_name(),
        )


def _new_name() -> str:
    return f"trendscan-{uuid.uuid4().hex}"
