"""The report's first screen, which is also summary.md, and the other files that hold an analysis's results."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.analysis import checks
from benchkit.analysis.analysis import Analysis
from benchkit.analysis.sample import OVERALL
from benchkit.analysis.verdict import Verdict
from benchkit.reporting import reproduce, tables
from benchkit.reporting.blocks import Block, Blocks
from benchkit.system import files
from benchkit.tables.own_csv import write_csv
from benchkit.wording import STATISTICS, confidence, listing

_MEANINGS = {
    "mos": "MOS is the mean of viewers' opinion scores.",
    "dmos": "DMOS is the mean of viewers' opinion scores, relative to the reference.",
    "srocc": "SROCC is 1 if a predictor puts the clips in the target's order, and 0 if its order is unrelated.",
    "plcc": "PLCC is 1 if a fitted curve turns a predictor's scores exactly into the target's.",
    "rmse": "RMSE is the typical error that is left once a curve is fitted to the target's scale.",
    "frame_max_error_raw": "The worst frame's error is the largest gap from the target on any one frame.",
    "rmse_raw": "A stand-in scores on the target's own scale; raw RMSE is its typical error, and bias its mean one.",
}


def _terms(analysis: Analysis) -> Iterator[str]:
    yield "A source is one piece of footage, and a clip one version of it."
    used = {analysis.verdict.statistic, *(check.statistic for check in analysis.verdict.checks)}
    for comparison in analysis.comparisons:
        used |= {comparison.sample.target, comparison.statistic, "rmse_raw" if comparison.stand_ins else ""}
    yield from (meaning for name, meaning in _MEANINGS.items() if name in used)
    yield (
        f"A {confidence(analysis.overall.alpha)} interval shows what other sources of this kind could give. A rival is "
        "behind if the whole interval of the leader's lead is above 0. Otherwise it is open, which does not mean equal."
    )


def _elsewhere(others: list[checks.Check]) -> Iterator[str]:
    """How a check fares outside its worst condition."""
    for outcome, verb in (("fail", "also fails"), ("undecided", "is undecided"), ("pass", "passes")):
        own = [check for check in others if check.outcome == outcome]
        places = ["on all the clips together" for check in own if "within" not in check]
        named = [f"where {check.within}" for check in own if "within" in check]
        places += named if len(named) < 3 else [f"in {len(named)} other conditions"]
        if places:
            yield f"It {verb} {listing(places)}."


def _checks(verdict: Verdict) -> Iterator[Block]:
    """A line for each competitor and requirement. Those that only lack sources in some condition share one."""
    groups = checks.by_requirement(verdict.checks)
    thin = [own for own in groups if own[0].too_few and all("within" in check for check in own if check.too_few)]
    for own in groups:
        worst, *others = own
        if len(thin) < 3 or own not in thin:
            yield Block("check", " ".join([worst.message, *_elsewhere(others)]), outcome=worst.outcome)
        elif own is thin[0]:
            lacking = [check for each in thin for check in each if check.too_few]
            who, where = (listing(dict.fromkeys(check[name] for check in lacking)) for name in ("competitor", "within"))
            text = f"{who}: {len(thin)} checks pass elsewhere, but too few sources have clips where {where}."
            yield Block("check", text, outcome=worst.outcome)


def answer(analysis: Analysis) -> Blocks:
    """The verdict, each check, and whatever could change the decision."""
    verdict = analysis.verdict
    lines = list(_checks(verdict))
    blocks = Blocks([Block("headline", verdict.headline, outcome=lines[0].outcome if lines else ""), *lines])
    if verdict.cautions:
        blocks.append(Block("care", "Read with care", verdict.cautions))
    blocks.append(Block("details", "In more detail", [*verdict.details, f"What would change it: {verdict.outlook}"]))
    return blocks


def by_data_set(analysis: Analysis) -> Iterator[Block]:
    if analysis.overall.is_overall:
        board = pd.DataFrame(analysis.leaderboard)
        board = board[[OVERALL, *board.columns[:-1]]].map("{:z.3f}".format, na_action="ignore")
        heading = f"{STATISTICS[analysis.verdict.statistic]} in each data set"
        headlines = [f"{verdict.dataset}: {verdict.headline}" for verdict in analysis.verdicts]
        yield Block("heading", heading, headlines, board.fillna("not measured").rename_axis("Predictor"))


def first_screen(analysis: Analysis) -> Blocks:
    """The data, the answer and what would change it, with the main table and the terms.

    Examples
    --------
    >>> notebook.first_screen(analysis)
    """
    run = analysis.run
    return Blocks(
        [
            Block("title", analysis.options.title or f"Video-quality predictors on {run.corpus.name}"),
            Block("note", f"Data: {run.origin}. This report was made on {datetime.now(UTC):%Y-%m-%d}."),
            *answer(analysis),
            Block("note", " ".join(_terms(analysis))),
            Block("text", table=tables.ranking(analysis.overall, analysis.verdict)),
            *by_data_set(analysis),
        ]
    )


def write(analysis: Analysis, folder: Path, asked: Mapping[str, Any]) -> None:
    """summary.md, the JSON files and the main tables. `asked` are the options that were given, `out` among them."""
    write_csv(analysis.estimates, folder / "estimates.csv")
    write_csv(analysis.differences, folder / "differences.csv")
    if analysis.overall.is_overall:
        write_csv(analysis.leaderboard.reset_index(), folder / "leaderboard.csv")
    files.write_json(folder / "summary.json", analysis.rows())
    write_answer(analysis, folder, asked)


def write_answer(analysis: Analysis, folder: Path, asked: Mapping[str, Any]) -> None:
    """verdict.json and summary.md: the files that a report's studies and its command change."""
    files.write_json(folder / "verdict.json", analysis.verdict_rows())
    page = Blocks([*first_screen(analysis), Block("heading", "Reproduce"), *reproduce.blocks(analysis, asked)])
    files.write_text(folder / "summary.md", page.markdown())
