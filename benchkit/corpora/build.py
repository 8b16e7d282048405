"""Building the corpus that the options ask for."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from benchkit.corpora import bitrate, demo, ladder, layouts
from benchkit.corpora.manifest import Found
from benchkit.data.corpus import Corpus, CorpusInfo, tidy
from benchkit.data.joining import Labels
from benchkit.errors import InputError
from benchkit.options import ALIGNMENT_OPTIONS, CORPUS_SOURCES, LABEL_OPTIONS, LADDER_OPTIONS, Options, flag
from benchkit.predictors.lineup import Lineup
from benchkit.system import files
from benchkit.wording import original, printable
from benchkit.workers.pool import Pool

_IN_STEP = "--frame-offset is for ready-made pairs; a ladder that benchkit encodes is in step."


@dataclass(frozen=True)
class Draft:
    """A corpus whose ladder is planned. `rungs` has the one to encode for each row that needs it."""

    corpus: Corpus
    rungs: dict[int, ladder.Rung] = field(default_factory=dict)

    def finished(self, pool: Pool, rows: pd.Index | None = None) -> pd.DataFrame:
        """These rows, by default all, with their encodes and bitrates."""
        clips = self.corpus.clips if rows is None else self.corpus.clips.loc[rows]
        wanted = {row: self.rungs[row] for row in clips.index if row in self.rungs}
        if wanted:
            clips = clips.astype({"dis": object})
            for row, outcome in zip(wanted, ladder.encode(list(wanted.values()), pool), strict=True):
                if isinstance(outcome, Path):
                    clips.loc[row, "dis"] = printable(outcome)
                else:
                    clips.loc[row, "encoding_error"] = f"The clip could not be encoded. {outcome.message}"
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
        raise InputError(_IN_STEP)
    return found


def _aligned(row: dict[str, object], options: Options) -> dict[str, object]:
    """The row's own cells come before the options, except that the lower frame limit holds."""
    asked = {"frame_offset": options.frame_offset, "trim": options.trim, "frame_limit": options.frames}
    row = row | {name: value for name, value in asked.items() if value and pd.isna(row.get(name))}
    if options.frames and isinstance(own := row["frame_limit"], int | float):
        row["frame_limit"] = min(own, options.frames)
    return row


def draft(options: Options, lineup: Lineup, pool: Pool) -> Draft:
    """Find the clips, plan the ladder, and join the labels."""
    labels, joined = Labels.of(options), None
    found = _find(options, pool)
    steps = options.model_copy(update={"crfs": demo.CRFS}) if options.demo and not options.crfs else options
    rungs = ladder.rungs(found, steps, lineup.encoders() if found.references else [], pool)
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
    if options.corpus and options.corpus.is_file():
        digests[printable(options.corpus)] = files.sha256(options.corpus)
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
        functions=list(options.functions),
    )
    return Draft(Corpus(tidy(clips[:limit]), info, options.functions), planned)


def options_for(corpus: Corpus, given: Options) -> Options:
    """What holds for a run on a corpus that is already built."""
    made = corpus.info.options
    settled = [*CORPUS_SOURCES, *LADDER_OPTIONS]
    for name in {"limit", *ALIGNMENT_OPTIONS, "labels"} & set(made):
        now = getattr(given, name)
        can_narrow = name in ("limit", "frames") and now and now <= (made[name] or now)
        if not can_narrow and not (name == "labels" and now):
            settled.append(name)
    options = given.inheriting(made, settled=settled, by="this corpus")
    options.functions.update(corpus.functions | given.functions)
    return options


def _refuse_changed_references(corpus: Corpus, pool: Pool) -> None:
    """A ladder's encodes are of the reference as it was, and would score low against a new one."""
    for name in sorted(corpus.info.digests.keys() & set(corpus.clips.get("ref", ()))):
        path = Path(original(name))
        if path.is_file() and pool.context.cache.digest(path) != corpus.info.digests[name]:
            raise InputError(
                f"The reference {name} has changed since its ladder was encoded. "
                "Build the corpus again, with build_corpus or 01_corpus."
            )


def reshaped(corpus: Corpus, given: Options, options: Options, lineup: Lineup, pool: Pool) -> Draft:
    """A built corpus, with the options that were given anew applied to it."""
    if corpus.info.unencoded:
        return draft(options, lineup, pool)
    if "dis" not in corpus.clips:
        raise InputError("This corpus came from a table of scores, and has no videos to score.")
    _refuse_changed_references(corpus, pool)
    made, chosen = corpus.info.options, options.chosen()
    changed = {name for name in (*ALIGNMENT_OPTIONS, *LABEL_OPTIONS, "limit") if made.get(name) != chosen.get(name)}
    if not changed and not given.labels:
        return Draft(corpus)
    if "frame_offset" in changed and "encoded_by" in corpus.clips:
        raise InputError(_IN_STEP)
    if labels := Labels.of(options) if given.labels or changed & set(LABEL_OPTIONS) else None:
        corpus = corpus.labelled(labels)
    elif "votes" in changed:
        raise InputError("A corpus keeps opinion scores, not votes. Give --votes together with --labels FILE.")
    clips = corpus.clips[: options.limit or None]
    if changed & set(ALIGNMENT_OPTIONS):
        clips = pd.DataFrame([_aligned(row, options) for row in clips.to_dict("records")])
    return Draft(replace(corpus, clips=clips, info=corpus.info.model_copy(update={"options": chosen})))
