"""From a run to a verdict: which clips count, the statistics on them, and what to doubt."""
