"""A corpus and a run: their tables, and the folder that stores them."""
