"""Tidy tables as they are read: a row for each competitor, and each figure beside its interval."""

from collections.abc import Collection, Mapping

import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.analysis.doubts import blocking
from benchkit.analysis.sentences import decimals
from benchkit.analysis.verdict import Verdict
from benchkit.reporting import markup
from benchkit.reporting.markup import number
from benchkit.wording import STATISTICS, confidence, duration


def with_intervals(estimates: pd.DataFrame, columns: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """From `competitor`, `statistic`, `value`, `low` and `high`, a table of text such as "0.91 (0.85 to 0.95)".

    `columns` gives each statistic to show its heading and its format. One that nobody has is left out.

    Examples
    --------
    >>> with_intervals(analysis.estimates, {"srocc": ("SROCC", ".3f"), "bias": ("Bias", "+.2f")})
    """
    by = ["dataset", "competitor"] if "dataset" in estimates and estimates["dataset"].notna().any() else ["competitor"]
    cells: dict[str, dict[object, str]] = {heading: {} for heading, _ in columns.values()}
    names = []
    for row in estimates[estimates["statistic"].isin(list(columns))].itertuples():
        heading, how = columns[row.statistic]
        bounds = "" if pd.isna(row.low) else f" ({number(row.low, how)} to {number(row.high, how)})"
        names.append((row.dataset, row.competitor) if len(by) > 1 else row.competitor)
        cells[heading][names[-1]] = number(row.value, how) + bounds
    names = list(dict.fromkeys(names))
    index = (
        pd.MultiIndex.from_tuples(names, names=["Data set", "Predictor"])
        if len(by) > 1 and names
        else pd.Index(names, name="Predictor")
    )
    return pd.DataFrame(
        {heading: [own.get(name, "–") for name in names] for heading, own in cells.items() if own}, index
    )


def _cost(comparison: Comparison, key: str) -> str:
    cost, backend = comparison.costs.loc[key, ["ms_per_clip", "backend"]]
    return (
        "–"
        if pd.isna(cost)
        else duration(cost) + (f" ({backend})" if isinstance(backend, str) and backend != "cpu" else "")
    )


def stand_ins(comparison: Comparison) -> pd.DataFrame:
    """The raw errors of those on the target's scale, the closest first."""
    digits, level = decimals("rmse_raw", comparison), confidence(comparison.alpha)
    columns = {
        "rmse_raw": (f"Raw RMSE ({level})", f".{digits}f"),
        "bias": (f"Bias ({level})", f"+z.{digits}f"),
        "max_error_raw": ("Worst error", f".{digits}f"),
    }
    table = with_intervals(comparison.estimates, columns).reindex(comparison.stand_ins)
    if comparison.stand_ins and comparison.sample.has_sources:
        by_source = (
            pd.DataFrame({key: comparison.raw_errors(key) for key in table.index})
            .groupby(comparison.sample.sources.to_numpy())
            .mean()
        )
        ends = (
            (number(own.min(), f"+z.{digits}f"), number(own.max(), f"+z.{digits}f")) for _, own in by_source.items()
        )
        table["Bias by source"] = [f"{low} to {high}" for low, high in ends]
    return table.rename_axis("Stand-in")


def _gap(value: float | None, low: float | None, high: float | None, digits: int, *, signed: bool = False) -> str:
    """With its interval, if it has one. A figure near 0 gets enough digits to show its side."""
    shown = [markup.figure(each, digits, signed=signed) for each in (value, low, high)]
    return shown[0] if pd.isna(low) else "{} ({} to {})".format(*shown)


def ranking(comparison: Comparison, verdict: Verdict) -> pd.DataFrame:
    """Each competitor's standing beside the leader."""
    statistic, level = comparison.statistic, confidence(comparison.alpha)
    digits = decimals(statistic, comparison)
    how = f".{digits}f"
    name = STATISTICS[statistic]
    table = with_intervals(comparison.estimates, {statistic: (f"{name[0].upper()}{name[1:]} ({level})", how)})
    table = table.reindex(comparison.in_order, fill_value="–")
    behind, standing = [], []
    for key in table.index:
        lead = comparison.lead(verdict.leader, key) if verdict.leader not in (None, key) and verdict.leader else None
        behind.append("–" if lead is None else _gap(lead.difference, lead.low, lead.high, digits))
        words: dict[str, Collection[str | None]] = {
            "wins": [verdict.winner],
            "leads": [verdict.leader],
            "behind": verdict.ahead_of,
            "in doubt": blocking(verdict.doubts),
            "open": verdict.undecided,
        }
        standing.append(next((word for word, keys in words.items() if key in keys), "–"))
    if len(table) > 1:
        table.insert(0, "Standing", standing)
        table[f"Behind the leader ({level})"] = behind
    table["Clips"] = [f"{comparison.scored(key).sum():,}" for key in table.index]
    if comparison.costs["ms_per_clip"].reindex(table.index).notna().any():
        table["Time per clip"] = [_cost(comparison, key) for key in table.index]
    return table


def checks(comparison: Comparison, verdict: Verdict) -> pd.DataFrame:
    rows = {}
    for check in verdict.checks:
        is_tolerance = check["check"] == "tolerance"
        statistic = check.statistic
        digits = decimals(statistic, comparison)
        figures = _gap(check["value"], check["low"], check["high"], digits, signed=not is_tolerance)
        what = "raw RMSE" if is_tolerance else f"{STATISTICS[statistic]} minus the baseline's"
        rows[check["competitor"], check["check"]] = (
            check["check"],
            check["outcome"],
            f"{what}: {figures}",
        )
    index = pd.Index([key for key, _ in rows], name="Predictor")
    return pd.DataFrame(list(rows.values()), index, ["Check", "Outcome", f"Figure ({confidence(comparison.alpha)})"])
