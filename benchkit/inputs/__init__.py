"""From tables of scores and stored runs to the one run that is analysed."""
