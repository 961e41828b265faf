"""Cuts jobs into tiles, and runs them on threads, devices or a Dask cluster."""
