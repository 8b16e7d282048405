"""What the tests of tables share."""

from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from benchkit.options import Options
from benchkit.tables import labels
from benchkit.tables import table as tables
from tests.support import table

FRAME = table(3).round(4)
SEEDS = st.integers(0, 10**6)
in_one_folder = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])


def read_table(path):
    return tables.read_table(Path(path), Options())


def read_labels(path, votes="mean", **columns):
    return labels.read_labels(Path(path), Options.of(votes=votes, columns=columns))


def reading(analysis):
    """The role of each header."""
    return dict(analysis.run.columns[["header", "role"]].to_numpy())
