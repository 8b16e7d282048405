"""Where tasks run: threads on this machine, or the workers of a Dask cluster."""
