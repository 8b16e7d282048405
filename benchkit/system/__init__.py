"""Processes, files, the cache and the machine."""
