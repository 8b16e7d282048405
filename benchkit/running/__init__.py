"""Scoring a corpus: one job for each clip and wrapper, and one stored result for each job."""
