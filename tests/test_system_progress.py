"""A person gets a bar, and a log a few plain lines."""

import itertools
import sys

import pytest

from benchkit.system import progress


def work(jobs):
    with progress.bar("scoring", jobs) as bar:
        for _ in range(jobs):
            bar.update()


def test_a_log_gets_one_line_of_quick_work(capsys):
    work(95)
    assert capsys.readouterr().err == "scoring: 95 to do\n"


def test_a_log_gets_a_line_for_each_tenth_of_slow_work(capsys, monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count(step=60).__next__)
    work(95)
    lines = capsys.readouterr().err.split("\n")
    assert (len(lines), lines[1], lines[-2]) == (12, "scoring: 10 of 95 done", "scoring: 95 of 95 done")


@pytest.mark.parametrize("who", ["terminal", "a report's terminal", "JupyterLab"])
def test_a_person_gets_a_bar(capsys, monkeypatch, who):
    if who == "terminal":
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    elif who == "JupyterLab":
        monkeypatch.setattr(progress, "live_notebook", lambda: True)
    else:
        monkeypatch.setenv(progress.TO_TERMINAL, "1")
    work(3)
    out, err = capsys.readouterr()
    assert "\rscoring: 100%" in (out if who == "JupyterLab" else err)
