"""Accuracy and uncertainty, over arrays and frames, with no I/O. See docs/statistics.md."""
