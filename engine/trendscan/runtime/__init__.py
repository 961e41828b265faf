"""Cuts work up, compiles it, and runs it on threads, devices or a Dask cluster.

Work comes in three units:

- A *block* is some series of a batch, which the host reads and prepares together.
- A *tile* is the part of a job that its kernel sees at once.
- A *task* is a run of tiles that is handed over as one: to a core, a cluster or a checkpoint.
"""
