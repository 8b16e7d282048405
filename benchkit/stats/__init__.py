"""Accuracy and uncertainty, over arrays, with no I/O. See docs/statistics.md."""
