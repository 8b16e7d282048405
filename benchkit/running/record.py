"""Released programs import `Run` from here."""

from benchkit.data.run import Run

__all__ = ["Run"]
