"""The report's first screen, which is also summary.md, and the other files that hold an analysis's results."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from benchkit import __version__
from benchkit.analysis import reproduce
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.study import Analysis
from benchkit.analysis.verdict import Verdict
from benchkit.data import folder as folders
from benchkit.data.run import now
from benchkit.options import ANALYSIS_OPTIONS
from benchkit.reporting import handoff, markup, tables
from benchkit.reporting.markup import Html, markdown, number, tag
from benchkit.system import files
from benchkit.tabular.own_csv import write_csv
from benchkit.wording import STATISTICS, confidence, counted, listing, printable

_MEANINGS = {
    "srocc": "SROCC is 1 if a predictor puts the clips in the target's order, and 0 if its order is unrelated.",
    "plcc": "PLCC is 1 if a fitted curve turns a predictor's scores exactly into the target's.",
    "rmse": "RMSE is the typical error that is left once a curve is fitted to the target's scale.",
    "rmse_raw": (
        "A stand-in scores on the target's own scale: its raw RMSE is its typical error, and its bias its mean error."
    ),
}


@dataclass(frozen=True)
class Block:
    """A part of the first screen. `text` comes first, then `items` as a list, then `closing`."""

    kind: Literal["title", "heading", "text", "note", "verdict", "care", "table"]
    text: str = ""
    items: tuple[str, ...] = ()
    closing: str = ""
    table: pd.DataFrame | None = None


def _question(analysis: Analysis) -> str:
    overall, options = analysis.overall, analysis.options
    count, target = len(overall.compared), overall.sample.target
    verb = "comes closest to" if overall.statistic == "rmse_raw" else "agrees best with"
    asked = [
        f"Which of {count} predictors {verb} {target}?"
        if count != 1
        else f"How well does {overall.compared[0]} agree with {target}?"
    ]
    if options.tolerance is not None:
        asked.append(f"Is each stand-in within a raw RMSE of {options.tolerance:g}?")
    if options.baseline:
        asked.append(f"Is any worse than {options.baseline}?")
    return " ".join(asked)


def _terms(analysis: Analysis) -> Iterator[str]:
    about, comparisons = analysis.run.info.competitors, analysis.comparisons
    for target, sign in {each.sample.target: each.sample.target_sign for each in comparisons}.items():
        end = " Lower is better." if sign < 0 else ""
        if target in about:
            yield f"The target, {target}, is itself a predictor: agreeing with it is not agreeing with viewers.{end}"
        elif target in ("mos", "dmos"):
            what = "the mean opinion score (MOS)" if target == "mos" else "the difference mean opinion score (DMOS)"
            yield f"The target, {target}, is {what} that viewers gave each clip.{end}"
        else:
            yield f"The target, {target}, is a column of the data.{end}"
    yield "A source is one piece of footage, and a clip is one version of it, such as an encode."
    used = {each.statistic for each in (*comparisons, analysis.overall)} | {
        "rmse_raw" for each in comparisons if each.stand_ins
    }
    yield from (meaning for name, meaning in _MEANINGS.items() if name in used)
    yield (
        f"A {confidence(analysis.overall.alpha)} interval shows what other sources of this kind could give. "
        "The leader is ahead of a rival if the interval of its lead is above 0. "
        "Otherwise the rival is open, which does not mean equal."
    )


def _tables(comparison: Comparison, verdict: Verdict) -> Iterator[Block]:
    found = (tables.checks(comparison, verdict), tables.stand_ins(comparison), tables.ranking(comparison, verdict))
    yield from (Block("table", table=table) for table in found if len(table))


def _blocks(analysis: Analysis) -> Iterator[Block]:
    verdict, run, several = analysis.verdict, analysis.run, len(analysis.comparisons) > 1
    yield Block("title", analysis.options.title or f"Video-quality predictors on {analysis.title}")
    yield Block("note", f"Data: {run.origin}. This report was made on {now()[:10]}.")
    if run.corpus.info.demo:
        yield Block("care", "This is a demo, on photographs set in motion. Base no decision on it.")
    yield Block("text", _question(analysis))
    yield Block("verdict", verdict.headline, tuple(verdict.details), f"What would change it: {verdict.outlook}")
    care = [str(note) for note in analysis.all_notes if note.topic == "verdict"]
    unmatched = [
        str(note)
        for note in analysis.all_notes
        if note.topic == "inputs" and re.search("unmatched|^Check that|was taken as the .d?mos", note.text)
    ]
    if run.corpus.info.skipped:
        unmatched.append(
            f"{counted(len(run.corpus.info.skipped), 'file')} had to be passed over; the last section says why."
        )
    if care or unmatched:
        yield Block("care", "Read with care", (*care, *unmatched))
    yield Block("note", " ".join(_terms(analysis)))
    for comparison, own in zip(analysis.comparisons, analysis.verdicts, strict=True):
        if several:
            yield Block("heading", f"{own.dataset}, against {comparison.sample.target}")
            yield Block("text", own.headline)
        yield from _tables(comparison, own)
    if several and analysis.overall.compared:
        board = analysis.leaderboard
        shown = board.map(lambda value: "not measured" if pd.isna(value) else number(value))
        yield Block("heading", f"Leaderboard, by {STATISTICS[analysis.overall.statistic]}")
        yield Block("table", table=pd.DataFrame(shown).rename_axis("Predictor"))
        yield Block("heading", "Overall")
        yield Block("table", table=tables.ranking(analysis.overall, verdict))


def _as_html(block: Block) -> Html:
    if block.table is not None:
        return markup.frame_table(block.table)
    if block.kind in ("verdict", "care"):
        lead = tag("p", tag("strong", block.text))
        return tag(
            "div", lead, markup.bullets(block.items), *[tag("p", block.closing)] * bool(block.closing), kind=block.kind
        )
    if block.kind == "note":
        return markup.note(block.text)
    return tag({"title": "h1", "heading": "h3"}.get(block.kind, "p"), block.text)


def _as_markdown(block: Block) -> str:
    if block.table is not None:
        return markup.markdown_table(block.table)
    form = {"title": "## {}", "heading": "### {}", "verdict": "**{}**", "care": "**{}**"}.get(block.kind, "{}")
    items = "\n".join(f"- {markdown(item)}" for item in block.items)
    return "\n\n".join(filter(None, [form.format(markdown(block.text)), items, markdown(block.closing)]))


def first_screen(analysis: Analysis) -> Html:
    """The data, the question, the answer and what would change it, with the terms and the main table."""
    return markup.join(map(_as_html, _blocks(analysis)))


def reproduction(analysis: Analysis, out: str | Path | None = None) -> str:
    """The shell commands that give the same summary.json."""
    run, asked = analysis.run, handoff.request()
    options, folder = (dict(asked.options), asked.folder) if asked else (analysis.options.chosen(), Path.cwd())
    options.setdefault("out", printable(Path(out or analysis.options.out).absolute()))
    options.pop("rescore", None)
    has_functions = any(about.is_function for about in run.info.competitors.values())
    is_named = "scores" in options or ("notebooks" in options and not (asked and asked.functions))
    if (has_functions or run.is_imported) and not is_named:
        # No command can name a function or a DataFrame, but the run folder holds their scores.
        kept = {
            name: value for name, value in options.items() if name in (*ANALYSIS_OPTIONS, "metrics", "title", "out")
        }
        options = kept | {"scores": options["out"]}
    return reproduce.script(run, options, folder)


def checksums(analysis: Analysis) -> list[str]:
    """Of the tables that were read, and one for all the videos."""
    digests = analysis.run.info.digests
    videos = set(analysis.run.corpus.clips.reindex(columns=["ref", "dis"]).stack().dropna()) & set(digests)
    lines = [f"{Path(path).name}: {digest}" for path, digest in digests.items() if path not in videos]
    lines += [f"{printable(path.name)}: {digest}" for path, digest in analysis.run.tables_read.items()]
    if videos:
        together = hashlib.sha256("\n".join(sorted(digests[path] for path in videos)).encode()).hexdigest()
        lines.append(f"the sorted hashes of the {counted(len(videos), 'video')}, which run.json lists: {together}")
    return lines


def _markdown(analysis: Analysis, out: Path) -> str:
    parts = [_as_markdown(block) for block in _blocks(analysis)]
    about = analysis.run.info.competitors
    used = [key for key in about if about[key].licence and key in analysis.overall.compared]
    if restricted := [
        f"{key} ({about[key].licence})" for key in used if re.search("non-?commercial", about[key].licence or "", re.I)
    ]:
        parts.append(markdown(f"Not licensed for commercial use: {listing(restricted)}."))
    script = reproduction(analysis, out)
    fence = "`" * (3 + max(map(len, re.findall("`+", script)), default=0))
    parts.append(
        f"report.html has the figures, the caveats and all that was left out. "
        f"Made by benchkit {__version__}; to reproduce it:"
    )
    return "\n\n".join([*parts, f"{fence}sh\n{script}\n{fence}"]) + "\n"


def write(analysis: Analysis, folder: str | Path) -> None:
    """summary.md, summary.json, verdict.json, and a CSV file of each further table that the data allow."""
    folder = Path(folder)
    found = {name: getattr(analysis, name) for name in folders.ENCODING_TABLES} | {"to_rate": analysis.to_rate()}
    if len(analysis.comparisons) > 1:
        found["leaderboard"] = pd.DataFrame(analysis.leaderboard).reset_index()
    found = {f"{name}.csv": frame for name, frame in found.items() if len(frame)}
    with folders.replacing(folder, ()) as draft:
        for name, frame in found.items():
            write_csv(frame, draft / name)
        files.write_json(draft / "summary.json", analysis.rows())
        files.write_json(draft / "verdict.json", analysis.verdict_rows())
        files.write_text(draft / "summary.md", _markdown(analysis, folder))
    handoff.answer(analysis)
