"""What the notebooks show, and the files that a report consists of."""
