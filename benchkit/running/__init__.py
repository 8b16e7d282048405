"""Scoring a corpus: one job for each clip and predictor, and one stored result for each job."""
