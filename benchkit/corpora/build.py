"""Building the corpus that the options ask for."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from benchkit.corpora import bitrate, demo, ladder, layouts
from benchkit.corpora.manifest import Found
from benchkit.errors import InputError
from benchkit.options import CORPUS_SOURCES, LABEL_OPTIONS, LADDER_OPTIONS, CorpusOptions, Options, flag
from benchkit.predictors.lineup import Lineup
from benchkit.predictors.recheck import Rechecks
from benchkit.store.corpus import Corpus, CorpusInfo, tidy
from benchkit.system import files
from benchkit.tables.joining import Labels
from benchkit.wording import original, printable
from benchkit.workers.context import Failure
from benchkit.workers.pool import Pool


@dataclass(frozen=True)
class Draft:
    """A corpus whose ladder is planned. `rungs` has the one to encode for each row that needs it."""

    corpus: Corpus
    rungs: dict[int, ladder.Rung] = field(default_factory=dict)
    rechecks: Rechecks = field(default_factory=Rechecks)

    def finished(self, pool: Pool, rows: pd.Index | None = None) -> pd.DataFrame:
        """These rows, by default all, with their encodes and bitrates."""
        clips = self.corpus.clips if rows is None else self.corpus.clips.loc[rows]
        wanted = {row: self.rungs[row] for row in clips.index if row in self.rungs}
        if wanted:
            clips = clips.astype({"dis": object})
            for row, outcome in zip(wanted, ladder.encode(list(wanted.values()), pool, self.rechecks), strict=True):
                if isinstance(outcome, Failure):
                    clips.loc[row, "encoding_error"] = f"The clip could not be encoded. {outcome.message}"
                else:
                    clips.loc[row, "dis"] = printable(outcome)
                    clips.loc[row, "encode_cpu_s"] = wanted[row].cpu_s(outcome, pool.context)
        return bitrate.with_kbps(clips, pool)

    def with_clips(self, clips: pd.DataFrame) -> Corpus:
        return replace(self.corpus, clips=tidy(clips), info=self.corpus.info.model_copy(update={"unencoded": False}))


def _find(options: Options, pool: Pool) -> Found:
    given = [name for name in CORPUS_SOURCES if getattr(options, name)]
    if len(given) > 1 and (options.corpus or options.demo):
        named = " and ".join(flag(name) for name in given)
        raise InputError(f"{named} each name a corpus. Give one of them.")
    found = demo.references(pool) if options.demo else layouts.discover(options)
    if not found.references and (unused := [n for n in LADDER_OPTIONS if getattr(options, n)]):
        raise InputError(f"{flag(unused[0])} is for a folder of references; this corpus has its own distorted clips.")
    if options.frame_offset and not found.rows:
        raise InputError("--frame-offset is for ready-made pairs; a ladder that benchkit encodes is in step.")
    return found


def _aligned(row: dict[str, object], options: Options) -> dict[str, object]:
    """The row's own cells come before the options, except that the lower frame limit holds."""
    asked = {"frame_offset": options.frame_offset, "trim": options.trim, "frame_limit": options.frames}
    row = row | {name: value for name, value in asked.items() if value and pd.isna(row.get(name))}
    if options.frames and isinstance(own := row["frame_limit"], int | float):
        row["frame_limit"] = min(own, options.frames)
    return row


def draft(options: Options, lineup: Lineup, pool: Pool, built: Corpus | None = None) -> Draft:
    """Find the clips, plan the ladder, and join the labels; unless a corpus that is `built` still serves."""
    if built and _still_serves(built, options, pool):
        return Draft(built)
    labels, joined = Labels.of(options), None
    found = _find(options, pool)
    rungs = ladder.rungs(found, options, lineup.encoders() if found.references else [], pool)
    limit = options.limit or None
    rows = [*itertools.islice(rungs, limit), *(_aligned(row, options) for row in found.rows)]
    if not rows:
        tried = f"{options.corpus or 'The roots'}: {layouts.nothing_usable(found)}."
        raise layouts.no_corpus([" ".join([tried, *map(str, found.notes)])])
    planned = {number: row["dis"] for number, row in enumerate(rows[:limit]) if isinstance(row["dis"], ladder.Rung)}
    rows = [{name: printable(cell) if isinstance(cell, str) else cell for name, cell in row.items()} for row in rows]
    clips = pd.DataFrame(rows).dropna(axis=1, how="all")
    clips["dis"] = [dis if isinstance(dis, str) else None for dis in clips["dis"]]
    if labels:
        clips, joined = labels.join(clips)
    digests = {printable(rung.ref.path): rung.ref_sha256 for rung in planned.values()}
    for path in (options.corpus, options.ladder):
        if path and path.is_file():
            digests[printable(path)] = files.sha256(path)
    info = CorpusInfo(
        digests=digests,
        options=options.chosen(),
        demo=options.demo,
        skipped={printable(path): printable(reason) for path, reason in found.skipped.items()},
        strays=[printable(path) for path in found.strays],
        notes=found.notes,
        readings=found.readings,
        labels=joined,
        unencoded=bool(planned),
    )
    return Draft(Corpus(tidy(clips[:limit]), info, options.functions), planned, lineup.rechecks)


def _still_serves(corpus: Corpus, options: Options, pool: Pool) -> bool:
    """Whether these options ask for the corpus as it was built."""
    if corpus.is_imported:
        raise InputError("This corpus came from a table of scores, and has no videos to score.")
    shaping = (*CorpusOptions.model_fields, *LABEL_OPTIONS)
    made, chosen = corpus.info.options, options.chosen()
    if corpus.info.unencoded or any(made.get(name) != chosen.get(name) for name in shaping):
        return False
    # A ladder's encodes are of the reference as it was, and would score low against a new one.
    read = corpus.info.digests | ({made["labels"]: corpus.info.labels.sha256} if corpus.info.labels else {})
    paths = {Path(original(name)): sha256 for name, sha256 in read.items()}
    return all(pool.context.cache.digest(path) == sha256 for path, sha256 in paths.items() if path.is_file())
