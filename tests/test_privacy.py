"""A user's variables, folders and machines stay out of what is stored and published."""

import base64
import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest

import benchkit
from benchkit import plots
from benchkit.system import privacy
from tests import support
from tests.support import calls, compare, main, rows_of, table, wrapper

SECRETS = {
    "SCORER_APIKEY": "zq-made-up-0123456789",
    "DB_PASS": "zq7",
    "hf_token": 'zq"quoted\\made-up',
    "SCORER_URL": "https://me:zq-password@scorer.invalid/v1",
    "NEVER_DECLARED": "zq-undeclared-value",
    "BENCHKIT_MY_OWN": "zq-looks-like-ours",
}
TOML = """needs = ["SCORER_APIKEY", "DB_PASS"]
reads = ["hf_token", "SCORER_URL"]
[env]
FROM_TOML = "zq-from-the-toml"
"""
SAYS = """import json, os, sys
said = " ".join(value for value in os.environ.values() if "zq" in value) + " zq-password"
if sys.argv[1] == "--probe":
    print(json.dumps({"versions": {"tool": said}}))
elif sys.argv[2] == "fails":
    sys.exit(said)
else:
    metadata = {"model": said, "caveats": [said], said: {"deep": said}}
    json.dump({"summary": {"competitor": "tells", "score": 1}, "metadata": metadata}, open(sys.argv[1], "w"))
"""


@pytest.fixture
def secrets(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    Path("says.py").write_text(SAYS)
    says = f'"$BENCHKIT_PYTHON" {Path.cwd()}/says.py'
    script = wrapper("tells", f'{says} "$out" scores', f"probe = true\n{TOML}") / "run.sh"
    script.write_text(f'[ "$1" = --probe ] && exec {says} --probe\n{script.read_text()}')
    wrapper("fails", f'{says} "$out" fails', TOML)


def leaks(*folders):
    """The text files that hold a secret. Pictures are skipped, since base64 holds any short word."""
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert paths
    found = re.compile(rb'zq-(made|pass|und|looks|from)|zq\\*"q|[ =]zq7\b')
    return [path for path in paths if found.search(path.read_bytes())]


def test_no_value_is_stored_or_said(manifest, secrets):
    flags = ["--wrappers-dir", "wrappers", "--competitors", "tells", "fails", "--target", "psnr", "--limit", 2]
    done = main("report", manifest, *flags, "--out", "r")
    assert (done.code, leaks("r", "cache"), "zq" in done.out + done.err) == (1, [], False)
    assert "${SCORER_APIKEY}" in Path("r/scores.csv").read_text()
    assert "# Set DB_PASS too." in Path("r/summary.md").read_text()


def test_a_changed_value_still_reruns(manifest, secrets, monkeypatch):
    for value, expected in (("zq7", 0), ("zq7", 2), ("zq8", 1)):
        monkeypatch.setenv("DB_PASS", value)
        info = compare(manifest, "tells", limit=1).run.info
        shown = info.variables
        assert (info.cached, shown["DB_PASS"], shown["BENCHKIT_CACHE_DIR"]) == (
            expected,
            "",
            str(Path("cache").absolute()),
        )


@pytest.mark.parametrize(
    "body",
    [
        'printf "%s%1490s" "$SCORER_APIKEY" . >&2; exit 1',
        'printf "\\033[31m%s\\033[0m" "$DB_PASS" >&2; exit 3',
        'answer "\\"$(printf %70s)$SCORER_APIKEY\\""',
        'echo "{\\"summary\\": {\\"competitor\\": \\"$(printf %70s)$SCORER_APIKEY\\"}}" > "$out"',
    ],
)
def test_no_part_of_a_value_outlives_a_cut(manifest, secrets, body):
    wrapper("cut", body, TOML)
    message = rows_of(compare(manifest, "cut", limit=1), "cut")["message"].item()
    assert (re.findall("zq|0123456789", message), "}" in message or "${" in message) == ([], True)


def test_the_replay_script_holds_no_value_and_still_sets_it(manifest, secrets):
    wrapper("mute", '[ "${#FROM_TOML}" = 16 ]; exit 9', TOML)
    message = rows_of(compare(manifest, "mute", limit=1), "mute")["message"].item()
    again = subprocess.run(re.search("`(bash [^`]+)`", message)[1], shell=True, capture_output=True)
    assert (again.returncode, leaks("cache")) == (9, [])


def test_what_an_earlier_release_stored_is_reused_without_its_secrets(manifest, secrets, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(privacy, "concealed", lambda said, read=None: said)
        released.setattr(privacy, "shown", dict)
        compare(manifest, "tells", "fails", limit=1, out="old")
    record = json.loads(Path("old/run.json").read_text())
    Path("old/run.json").write_text(json.dumps(record | {"format_version": 1, "notes": []}))
    Path("old/.benchkit.json").unlink()
    assert (bool(leaks("cache")), bool(leaks("old")), calls()) == (True, True, ["fails", "tells"])
    compare(manifest, "tells", limit=1, out="from-cache")
    benchkit.analyze("old", out="from-folder")
    assert (calls(), [path.name for path in leaks("from-cache")]) == (["tells"], [])
    assert not re.search("zq-made|zq7|zq-pass", "".join(path.read_text() for path in Path("from-folder").iterdir()))
    assert "zq-made" not in benchkit.analyze("old/scores.csv", target="psnr").scores.to_csv()


def test_a_function_says_no_value_and_its_files_are_still_watched(manifest, secrets, monkeypatch):
    weights = Path(SECRETS["SCORER_APIKEY"], "weights.txt").absolute()
    weights.parent.mkdir()

    def reads(ref, dis):
        return float(Path(os.environ["SCORER_APIKEY"], "weights.txt").read_text())

    def raises(ref, dis):
        raise ValueError(os.environ["DB_PASS"], os.environ["hf_token"])  # noqa: SIM112

    for value, cached in ((1, 0), (1, 2), (2, 1)):
        if not weights.exists() or weights.read_text() != str(value):
            weights.write_text(str(value))
        run = compare(manifest, reads, raises, limit=1, out="r").run
        assert (run.scores["score"][0], run.info.cached, leaks("r", "cache")) == (value, cached, [])
    assert "('${DB_PASS}', '${hf_token}')" in run.scores["message"][1]


def test_a_report_names_no_folder_and_no_machine(manifest, monkeypatch):
    footage = shutil.move(manifest.parent, Path("my private clips").absolute())
    rows = [
        f"{footage}/refs/{name}.y4m,{footage}/{name}{crf}.mp4" for name in ("bars", "fractal") for crf in (20, 32, 99)
    ]
    Path(footage, "clips.csv").write_text("\n".join(["ref,dis", *rows]))
    Path("work").mkdir()
    monkeypatch.chdir("work")
    wrapper("fails", 'echo "$(uname -n) cannot send $0 to tcp://node7.invalid:80" >&2; exit 1')
    benchkit.init("mine")
    edited = nbformat.read("mine/03_analysis.ipynb", 4)
    monkeypatch.setenv("NEVER_DECLARED", SECRETS["NEVER_DECLARED"])
    cell = "import os\nprint(os.getcwd(), os.environ['NEVER_DECLARED'])\nplt.title(os.getcwd())"
    edited.cells.append(nbformat.v4.new_code_cell(cell))
    nbformat.write(edited, "mine/03_analysis.ipynb")
    flags = ["--wrappers-dir", "wrappers", "--competitors", "ssim", "fails", "--target", "psnr", "--notebooks", "mine"]
    assert main("report", footage / "clips.csv", *flags, "--out", "r").code == 1
    for name in ("report.html", "summary.md"):
        text = re.sub('"data:[^"]*"', "", Path("r", name).read_text())
        assert not re.findall(rf"private|pytest|node7|zq-|\bcd |\b{re.escape(platform.node())}\b", text)
        assert "benchkit report clips.csv" in text
    page = Path("r/report.html").read_text()
    figures = b"".join(map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]*)', page)))
    assert ("mine ${NEVER_DECLARED}" in page, b">mine<" in figures, b"pytest" in figures) == (True, True, False)
    assert plots.style.label(footage / "bars20.mp4") == "bars20.mp4"


def test_reproduce_names_no_scheduler_and_tells_two_tables_apart(monkeypatch):
    for name in ("a", "b", "work"):
        Path(name).mkdir()
        table().to_csv(f"{name}/t.csv", index=False)
    monkeypatch.chdir("work")
    benchkit.analyze(table(), out="r")
    info = json.loads(Path("r/run.json").read_text())
    info["options"] |= {"scheduler": "head.invalid:8786", "cache_dir": "/shared/cache", "scores": "r"}
    Path("r/run.json").write_text(json.dumps(info))
    assert support.command(benchkit.analyze("r")) == "benchkit report --scores r --out r-reproduced"
    command = support.command(benchkit.analyze(["../a/t.csv", "../b/t.csv"]))
    assert command == "benchkit report --scores a/t.csv b/t.csv --out r-reproduced"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/a/x.mp4 is not /data/b/y.mp4.", "x.mp4 is not y.mp4."),
        ("path=/m/v.json, '/m/w' (file:/m/x) file:///m/y a:/m/z", "path=v.json, 'w' (x) y a:z"),
        (r"C:\Users\A B\x.mp4 and \\server\share\y.mp4", "x.mp4 and y.mp4"),
        ("On worker node-7: see https://me@git.invalid:80/a.", "On worker [host]: see https://[host]/a."),
        ("No '/none/Client Projects/a b/m.onnx' at db.corp.invalid:5432", "No 'm.onnx' at [host]:5432"),
        ("HTTPSConnectionPool(host='scorer.invalid', port=443)", "HTTPSConnectionPool(host='[host]', port=443)"),
        ("kb/s, a / b, +/-1, </b>, ./x, ../y/z, $TMPDIR/x, ${A}/x and vp9/a.mp4", None),
    ],
)
def test_the_last_filter(text, expected):
    assert privacy.publishable(text) == (expected or text)
