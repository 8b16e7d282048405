"""The `benchkit` command. Results go to stdout; progress and messages to stderr."""

from __future__ import annotations

import argparse
import importlib.util
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

from benchkit import __version__, api
from benchkit.errors import BenchkitError, InputError, explain
from benchkit.options import ANALYSIS_OPTIONS, CHECK_OPTIONS, CORPUS_OPTIONS, RUN_OPTIONS, Options, flag
from benchkit.schema import BACKENDS
from benchkit.store import folder as folders
from benchkit.system import files, progress
from benchkit.system.cache import Cache
from benchkit.wording import fixed_width, is_non_commercial, printable

if TYPE_CHECKING:
    from benchkit.analysis.analysis import Analysis
    from benchkit.store.run import Run

Args = argparse.Namespace


def _say(*lines: object) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def _options(args: Args) -> dict[str, Any]:
    """Those that were given. An empty one asks for the default, in place of what would be inherited."""
    given = {name: value for name, value in vars(args).items() if name in Options.model_fields and value is not None}
    for name in CHECK_OPTIONS:
        if given.get(name) in ("", [""]):  # Most likely a shell variable that is not set.
            raise InputError(f"{flag(name)} is empty, so nothing would be checked.")
    return {name: "" if value == [""] else value for name, value in given.items()}


def _check_outputs(args: Args, *outputs: Path | None) -> None:
    options = Options.of(**_options(args))
    inputs = [path for path in (options.corpus, options.labels, *options.inputs, *options.add_scores) if path]
    stored = (*folders.STORED_FILES, folders.REPORT)
    inputs += [path / name for path in inputs if (path / "run.json").exists() for name in stored]
    inputs += [path / name for path in options.add_scores for name in folders.RESULT_FILES]
    written = [path.resolve() for path in outputs if path and (path.is_file() or not path.exists())]
    if len(set(written)) < len(written):
        raise InputError("Two of the --out- options name the same file.")
    for path in filter(None, outputs):
        if path.is_file() and any(given.exists() and path.samefile(given) for given in inputs):
            raise InputError(f"Cannot write {path}: it is also an input.")
        files.check_writable(path)


def _show(analysis: Analysis) -> None:
    from benchkit.reporting import terminal

    print(printable(terminal.tables(analysis)), flush=True)
    _say("", terminal.commentary(analysis))


def _write(args: Args, analysis: Analysis, rows: list[dict[str, Any]]) -> None:
    for named, content in ((args.out_json, rows), (args.out_verdict, analysis.verdict_rows())):
        if named:
            with folders.staying_ours(named) as path:
                files.write_json(path, content)


def _write_scores(args: Args, run: Run) -> None:
    if args.out_scores:
        run.write_scores(args.out_scores)
    if args.out_jsonl:
        run.write_jsonl(args.out_jsonl)


def _compare(args: Args) -> int:
    _check_outputs(args, args.out_json, args.out_verdict, args.out_scores, args.out_jsonl)
    run = api.run(**_options(args))
    _write_scores(args, run)  # Now, so that they are kept even if the analysis is refused.
    analysis = api.analyze(run)
    if args.add_scores:
        _write_scores(args, analysis.run)
    _show(analysis)
    means = ("plcc", "srocc", "rmse")  # external-bench's readers expect these names.
    _write(args, analysis, [row | {f"{name}_mean": row[name] for name in means} for row in analysis.rows()])
    return analysis.exit_code


def _analyze(args: Args) -> int:
    _check_outputs(args, args.out_json, args.out_verdict)
    analysis = api.analyze(**_options(args))
    _show(analysis)
    _write(args, analysis, analysis.rows())
    return analysis.verdict_exit_code


def _report(args: Args) -> int:
    # jsonschema loads this if it can, which takes two seconds, for a format that notebooks do not use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    analysis = api.report(**_options(args))
    _show(analysis)
    print(printable(f"\n{Path(args.out or folders.DEFAULT, folders.REPORT)}"))
    return analysis.exit_code


def _score(args: Args) -> int:
    given = {name: value for name, value in vars(args).items() if value is not None}
    result = api.score(**{name: value for name, value in given.items() if name not in ("run", "json")})
    if args.json:
        print(json.dumps(result.model_dump(mode="json"), indent=2, allow_nan=False))
    else:
        print(result.headline)
        _say(*(f"Note: {step}" for step in result.conversions))
    _say(*(f"Warning: {line}" for line in (*result.warnings, result.mismatched_model_warning) if line))
    return 0


def _wrappers(args: Args) -> int:
    if args.check:
        from benchkit.running.conformance import check

        for line in check(args.check, Options.of(**_options(args))):
            print(line, flush=True)
        return 0
    found = api.list_wrappers(args.wrappers_dir, args.cache_dir)
    print(json.dumps(found, indent=2) if args.json else _listed(found))
    return 0


def _listed(wrappers: list[dict[str, Any]]) -> str:
    """A short row for each. The remedies, which are long, follow."""
    rows = [["key", "kind", "scale", "direction", "licence", "takes part"]]
    for each in wrappers:
        licence = "non-commercial" if is_non_commercial(each["licence"]) else (each["licence"] or "-").split(" (")[0]
        when = "if named" if each["named_only"] else "always"
        rows.append([each["key"], each["kind"], each["scale"] or "-", each["direction"], licence, when])
        rows[-1][-1] += "" if each["ready"] else ", once ready"
    remedies = [f"\n{each['key']} is unavailable. {each['remedy']}" for each in wrappers if not each["ready"]]
    return "\n".join([fixed_width(rows), *remedies])


def _init(args: Args) -> int:
    print(*api.init(args.folder), sep="\n")
    return 0


def _labels(args: Args) -> int:
    from benchkit.inputs.sources import told
    from benchkit.store.corpus import tidy
    from benchkit.tables.labels import read_labels
    from benchkit.tables.own_csv import write_csv
    from benchkit.tables.roles import need_told

    options = Options.of(**_options(args))
    table = read_labels(Path(args.labels), options)
    readings = table.readings.values()
    need_told(options.columns, readings, table.frame)
    write_csv(tidy(told(table.frame, options.columns)), None)
    _say(*(f"{each.header}: {each.role} ({each.why})" for each in readings), *table.notes)
    return 0


def _cache(args: Args) -> int:
    cache = Cache.at(args.cache_dir)
    if args.action == "prune":
        if args.older_than is None and not args.all:
            raise InputError("Say what to remove: --older-than DAYS, or --all.")
        count, size = cache.prune(older_than_days=args.older_than or 0)
        print(f"Removed {count} files, {size / 1e6:.1f} MB.")
    elif args.older_than is not None or args.all:
        raise InputError("--older-than and --all go with `benchkit cache prune`.")
    sizes = cache.sizes()
    sizes["total"] = (sum(count for count, _ in sizes.values()), sum(size for _, size in sizes.values()))
    rows = [[shelf, str(count), f"{size / 1e6:.1f}"] for shelf, (count, size) in sizes.items()]
    print(cache.root, fixed_width([["entries", "files", "MB"], *rows]), sep="\n")
    return 0


def _mcp(_args: Args) -> int:
    if not importlib.util.find_spec("mcp"):
        raise InputError("The MCP server needs its SDK: install benchkit with its `mcp` extra.")
    from benchkit.mcp.server import serve

    serve()
    return 0


def _add(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Flags for these fields of `Options`, which also checks their values."""
    for name in names:
        field = Options.model_fields[name]
        how: dict[str, Any] = {"help": field.description, "default": None}
        if field.annotation is bool:
            how["action"] = "store_true"
        elif get_origin(field.annotation) in (tuple, dict) or name == "scores":
            how |= {"nargs": "+", "action": "extend"}
        parser.add_argument(flag(name), **how)


def parser() -> argparse.ArgumentParser:
    about = "Which video-quality predictor is more accurate, at what cost, and how sure can we be?"
    top = argparse.ArgumentParser(prog="benchkit", description=about, allow_abbrev=False)
    top.add_argument("--version", action="version", version=f"benchkit {__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[Args], int], does: str, *options: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=does, description=does, allow_abbrev=False)
        sub.set_defaults(run=run)
        _add(sub, options)
        return sub

    shared = (*CORPUS_OPTIONS[1:], *RUN_OPTIONS, *ANALYSIS_OPTIONS)
    compare = command("compare", _compare, "run the wrappers and print the table", *shared)
    of_report = ("out", "notebooks", "study", "title", "scores", "metrics")
    report = command("report", _report, "the same through the notebooks, to one HTML file", *of_report, *shared)
    of_analyze = ("metrics", "limit", *ANALYSIS_OPTIONS)
    analyze = command("analyze", _analyze, "the table for scores that already exist", *of_analyze)
    analyze.add_argument(
        "scores",
        nargs="+",
        metavar="TABLE",
        help="a row per clip and a column per metric, a scores.csv, a run folder or a folder of libvmaf logs; "
        "several are data sets",
    )
    for sub in (compare, report):
        sub.add_argument("corpus", nargs="?", help=Options.model_fields["corpus"].description)
    for sub in (compare, analyze):
        sub.add_argument("--out-json", type=Path, help="write the table's rows, with intervals")
        sub.add_argument("--out-verdict", type=Path, help="write the verdict and the checks as JSON")
    compare.add_argument("--out-scores", type=Path, help="write a CSV row per clip and wrapper")
    compare.add_argument("--out-jsonl", type=Path, help="write the scores as JSON Lines")

    score = command("score", _score, "VMAF of one pair", "cache_dir", "trim", "accept")
    score.add_argument("ref")
    score.add_argument("dis")
    score.add_argument("--model", help="a built-in model or a file (default vmaf_v0.6.1)")
    score.add_argument("--backend", choices=BACKENDS, help="default auto")
    for name, kind in (("width", int), ("height", int), ("pixfmt", str), ("fps", float)):
        score.add_argument(flag(name), type=kind, help="of raw video")
    for name in ("frame_offset", "frames"):
        score.add_argument(flag(name), type=int, help=Options.model_fields[name].description)
    score.add_argument("--json", action="store_true", help="print the full result")

    wrappers = command("wrappers", _wrappers, "list the wrappers, or check one", "wrappers_dir", "cache_dir", "timeout")
    wrappers.add_argument(
        "--check", metavar="WRAPPER", help="try a key or a folder against the protocol on a tiny clip"
    )
    wrappers.add_argument("--json", action="store_true", help="list them as JSON")
    command("init", _init, "copy the notebooks for editing in JupyterLab").add_argument("folder", metavar="DIR")
    does = "print opinion scores or raw votes as a MOS table"
    command("labels", _labels, does, "votes", "clip_column", "columns").add_argument("labels", metavar="FILE")
    cache = command("cache", _cache, "show the cache's size, or prune it", "cache_dir")
    cache.add_argument("action", nargs="?", choices=("size", "prune"), default="size")
    which = cache.add_mutually_exclusive_group()
    which.add_argument("--older-than", type=float, metavar="DAYS", help="prune what was written before then")
    which.add_argument("--all", action="store_true", help="prune everything")
    command("mcp", _mcp, "serve the MCP tools on stdio")
    return top


def _interrupt(number: int, _frame: object) -> None:
    # A second signal would break off the clean-up, which is quick.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt(number)


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    # Idle BLAS threads would spin on cores that the jobs need; the arrays here are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s", handlers=[progress.Warnings()])
    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        wanted.append(signal.SIGHUP)
    previous = {number: signal.signal(number, _interrupt) for number in wanted}
    try:
        return args.run(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (BenchkitError, OSError) as error:
        _say(f"benchkit: {explain(error)}")
        return getattr(error, "exit_code", InputError.exit_code)
    except MemoryError:
        _say("benchkit: out of memory. An input is too large for this machine; finished jobs are cached.")
        return InputError.exit_code
    except KeyboardInterrupt as interrupt:
        _say("benchkit: stopped. Finished jobs are cached, and the same command does the rest.")
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
