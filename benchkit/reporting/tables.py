"""Tidy tables as they are read: a row for each competitor, and each figure beside its interval."""

from collections.abc import Mapping

import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.analysis.doubts import blocking
from benchkit.analysis.verdict import Verdict
from benchkit.wording import STATISTICS, amount, confidence, duration


def _cell(value: str, low: str, high: str) -> str:
    """Of figures that were formatted, unknown ones as nan."""
    text = value if "nan" in low else f"{value} ({low} to {high})"
    return "–" if "nan" in value else text.replace("-", "−")


def with_intervals(estimates: pd.DataFrame, columns: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """From `competitor`, `statistic`, `value`, `low` and `high`, a table of text such as "0.91 (0.85 to 0.95)".

    `columns` gives each statistic to show its heading and its format. One that nobody has is left out.

    Examples
    --------
    >>> with_intervals(analysis.estimates, {"srocc": ("SROCC", ".3f"), "bias": ("Bias", "+.2f")})
    """
    by = ["dataset", "competitor"] if estimates["dataset"].notna().any() else ["competitor"]
    rows = estimates[estimates["statistic"].isin(list(columns))]
    cells = [
        _cell(*(format(figure, columns[row.statistic][1]) for figure in (row.value, row.low, row.high)))
        for row in rows.itertuples()
    ]
    table = rows.assign(cell=cells).set_index([*by, "statistic"])["cell"].unstack(sort=False, fill_value="–")
    headings = {name: heading for name, (heading, _) in columns.items() if name in table}
    return table[list(headings)].rename(columns=headings).rename_axis(index=[None] * len(by), columns=None)


def ranking(comparison: Comparison, verdict: Verdict) -> pd.DataFrame:
    """Each competitor's standing beside the leader."""
    name, level = STATISTICS[verdict.statistic], confidence(comparison.alpha)
    standings = dict.fromkeys(verdict.undecided, "open" if verdict.leader else "level")
    standings |= {key: "in doubt" for key in blocking(verdict.doubts) if key}
    standings |= dict.fromkeys(verdict.ahead_of, "behind")
    if verdict.leader:
        standings[verdict.leader] = "wins" if verdict.winner else "leads"
    # A check may go by another statistic than the ranking, so one that ranks first can fail.
    for outcome, standing in (("undecided", "undecided in a check"), ("fail", "fails a check")):
        standings |= {check.competitor: standing for check in verdict.checks if check.outcome == outcome}

    def cell(*figures: float) -> str:
        return _cell(*(amount(figure, comparison.decimals(verdict.statistic)) for figure in figures))

    rows = {}
    for key in comparison.in_order:
        own = comparison.estimate(key, verdict.statistic)
        row = {"Standing": standings.get(key, "level")} if verdict.ahead_of or verdict.undecided else {}
        row[f"{name[0].upper()}{name[1:]} ({level})"] = cell(own.value, own.low, own.high)
        if verdict.leader not in (None, key):
            lead = comparison.lead(verdict.leader or "", key)
            row[f"Behind the leader ({level})"] = cell(lead.difference, lead.low, lead.high)
        row["Clips"] = f"{comparison.scored(key).sum():,}"
        cost, backend = comparison.costs.loc[key, ["ms_per_clip", "backend"]]
        if pd.notna(cost):
            row["Time per clip"] = duration(cost) + ("" if pd.isna(backend) or backend == "cpu" else f" ({backend})")
        rows[key] = row
    columns = max(map(list, rows.values()), key=len, default=list[str]())
    return pd.DataFrame.from_dict(rows, "index").reindex(columns=columns).fillna("–").rename_axis("Predictor")
