"""From whatever CORPUS names to one manifest: a row for each distorted clip."""
