"""From the notebooks to the report's folder, which changes at one stroke."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchkit.errors import InputError
from benchkit.options import CorpusOptions, Options
from benchkit.reporting import driver
from benchkit.reporting.driver import ANALYSIS, CORPUS, RUN
from benchkit.store import folder as folders
from benchkit.system import files, scratch, swap
from benchkit.system.cache import Cache

_OTHER_DATA = '<div class="care"><p>This is not about the data of the verdict: 02_run changed the corpus.</p></div>'


def _answers(cells: dict[str, list[Any]]) -> tuple[str, ...]:
    """What the cells tagged `answer` say."""
    tagged = [cell for own in cells.values() for cell in own if "answer" in cell.metadata.get("tags", ())]
    outputs = [output for cell in tagged for output in cell.get("outputs", ()) if output.get("name") != "stderr"]
    texts = (output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs)
    return tuple(filter(None, map(str.strip, texts)))


def _page(analysis: Any, steps: list[driver.Step], cells: dict[str, list[Any]], staging: Path, asked: Any) -> str:
    """The analysis and the studies come before the notebooks that made the data."""
    from benchkit.reporting import page, reproduce, small_print, summary

    found = {step.path.name: page.sections(cells[step.path.name], step.folder) for step in steps}
    if CORPUS in found:
        built = Options.of(**json.loads((staging / folders.CORPUS_OPTIONS).read_bytes())).chosen()
        if any(built.get(name) != analysis.run.info.options.get(name) for name in CorpusOptions.model_fields):
            for section in found[CORPUS]:
                section.parts.insert(1, _OTHER_DATA)
    middle = [section for name in sorted(found, key=(CORPUS, RUN).__contains__) for section in found[name]]
    closing = (small_print.blocks(analysis), reproduce.blocks(analysis, asked))
    return page.render(summary.first_screen(analysis), middle, *closing)


def _publish(staging: Path, out: Path, kept: set[str]) -> None:
    """Move in all that was written, and remove what is left of an earlier report."""
    ledger = folders.written(out)
    earlier = [name for name in ledger.keys() - kept if folders.is_ours(out, name, ledger)]
    with folders.replacing(out, earlier) as draft:
        for name in swap.names_in(staging) - {folders.LEDGER, *kept}:
            swap.move(staging / name, draft / name)


def make(options: Options, last_analysis: Callable[[Path], Any]) -> Any:
    """Returns the `Analysis`, which `last_analysis` gives of a folder. Heavy modules load after the kernel starts."""
    out, steps, cache = (options.out or folders.DEFAULT).absolute(), driver.plan(options), Cache.at(options.cache_dir)
    with folders.held(out), contextlib.ExitStack() as stack:
        driver.check_out(options, out, steps)
        if not options.scores or cache.root.is_dir():  # Each notebook needs what those before it left there.
            stack.enter_context(cache.in_use())
        scratch.sweep(out)
        staging, kept = stack.enter_context(scratch.folder(out)), set()
        if [path.resolve() for path in options.inputs] == [out.resolve()]:  # A run that is reported in place stays.
            from benchkit.store.run import Run

            Run.load(out).save(staging)
            steps[0].parameters["scores"], kept = str(staging), {*folders.STORED_FILES, CORPUS, RUN}
        cells = driver.execute(steps, options, staging)

        from benchkit.reporting import summary

        if not (staging / folders.ANALYSIS_OPTIONS).exists():
            raise InputError(f"{ANALYSIS} wrote no analysis to `out`. It must call benchkit.analyze(..., out=out).")
        analysis = replace(last_analysis(staging), answers=_answers(cells))
        driver.check_obeyed(options, analysis.options)
        folders.check_apart(out, analysis.options.add_scores)  # A run folder may have handed on its own.
        asked = options.given() | {"out": str(out)} | ({"notebooks": None} if options.functions else {})
        summary.write_answer(analysis, staging, asked)
        files.write_text(staging / folders.REPORT, _page(analysis, steps, cells, staging, asked))
        _publish(staging, out, kept)
    return analysis
