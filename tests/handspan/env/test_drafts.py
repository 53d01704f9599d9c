"""What is left when a command stops, and who removes it."""

import os
import subprocess
import sys
import threading

import pytest

from handspan.env.drafts import Results, replace_file, replacing

HOLDER = """
import sys, tempfile
from pathlib import Path
from handspan.env.drafts import Results, replacing
from handspan.env.leftovers import gather_temporary_files

gather_temporary_files()
folder = Path(sys.argv[1])
with replacing(folder / "a.png") as draft, Results() as results:
    Path(tempfile.mkdtemp(), "spool").write_text(sys.argv[2])
    draft.write_text(sys.argv[2])
    results.file(folder / "a.csv").write_text(sys.argv[2])
    print(flush=True)
    sys.stdin.read()
"""


def texts_in(folder):
    return sorted(path.read_text() for path in folder.rglob("*") if path.is_file())


def test_a_later_command_removes_what_a_killed_one_left_and_nothing_of_a_living_one(tmp_path):
    temporary, out = tmp_path / "tmp", tmp_path / "out"
    for folder in (temporary / "handspan-notes", out):
        folder.mkdir(parents=True)
        (folder / ".mine.draft").write_text("user's")

    def started(text):
        process = subprocess.Popen(
            [sys.executable, "-c", HOLDER, out, text],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": str(temporary)},
        )
        assert process.stdout.readline()
        return process

    with started("living") as living:
        with started("killed") as killed:
            killed.kill()
        assert (texts_in(temporary).count("killed"), texts_in(out).count("killed")) == (1, 2)
        with started("later"):
            pass
        assert texts_in(temporary) == ["living", "user's"]
        assert texts_in(out) == ["later", "later", "living", "living", "user's"]
    assert living.returncode == 0
    assert [path.name for path in temporary.iterdir()] == ["handspan-notes"]
    assert sorted(path.name for path in out.iterdir()) == [".mine.draft", "a.csv", "a.png"]


def test_an_interrupted_write_changes_nothing_and_a_private_file_stays_private(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    path.chmod(0o600)

    def interrupted():
        with replacing(path) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert texts_in(tmp_path) == ["old"]
    replace_file(path, b"new")
    assert (texts_in(tmp_path), path.stat().st_mode & 0o777) == (["new"], 0o600)


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, read = tmp_path / "hands.jsonl", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)
    reader.start()
    with Results() as results:
        results.file(pipe).write_text("line\n")
    reader.join(10)
    assert (read, pipe.is_fifo()) == (["line\n"], True)
