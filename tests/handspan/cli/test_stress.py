"""Commands on a full disk, under Ctrl-C, and with names that a terminal would obey."""

import errno
import os
import subprocess
import sys

import pytest

from handspan.cli.output import print_table
from handspan.env.console import progress
from limits import files_up_to

ESCAPES = "a\x1b]0;title\x07\x1b[2J\x9b\r\u202e"


def test_a_full_disk_is_one_line_and_the_earlier_file_stays(cli, hands, tmp_path):
    out = tmp_path / "out/sheet.png"
    assert cli("data", "show", "hands", "--out", out, "--rows", 1)[0] == 0
    earlier = out.read_bytes()
    with files_up_to(10_000):
        code, _, error = cli("data", "show", "hands", "--out", out, "--rows", 4)
    assert (code, error.splitlines()[-1].startswith(f"error: {out} cannot be written: a file has")) == (1, True), error
    assert [path.read_bytes() for path in out.parent.iterdir()] == [earlier]


def test_results_sent_to_a_full_disk_fail_in_one_line():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, "-m", "handspan", "data", "list"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    last = done.stderr.splitlines()[-1]
    assert (done.returncode, last.startswith("error: the disk is full")) == (1, True), done.stderr


def test_a_read_only_disk_is_named(cli, monkeypatch, tmp_path):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.setattr(os, "mkdir", refuse)
    code, _, error = cli("ingest", "synthetic", "--rows", 2, "--name", "few")
    assert (code, error.endswith("the disk is read-only. Write somewhere else.\n")) == (1, True), error


@pytest.mark.parametrize(
    ("arguments", "work"),
    [(("train", "run.name=mine"), "handspan.training.run.train"), (("tune", "heads"), "handspan.tuning.run.tune")],
)
def test_ctrl_c_says_how_to_resume(cli, monkeypatch, arguments, work):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(work, interrupted)
    code, _, error = cli(*arguments)
    last = error.splitlines()[-1]
    assert (code, last.startswith("stopped."), "same command resumes" in last) == (130, True, True), error


def test_escape_codes_in_names_are_spelled_out(cli, capfd, tmp_path):
    texts = [cli("ingest", "table", tmp_path / ESCAPES, "--name", "a")[2], cli("data", "list", ESCAPES)[2]]
    print_table([ESCAPES], [[ESCAPES + "\nforged\udcff"]])
    with progress(ESCAPES, 1) as bar:
        bar.update(1, ESCAPES)
    table, log = capfd.readouterr()
    assert len(table.splitlines()) == 2
    for text in (*texts, table, log):
        assert (text.replace("\n", "").isprintable(), r"a\x1b]0;title\x07" in text) == (True, True), ascii(text)
