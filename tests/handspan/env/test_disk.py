"""A disk that takes no more: real errors, from /dev/full and from a limit on this process's files."""

import errno
import os
import sqlite3
from pathlib import Path

import pyarrow as pa
import pytest

from handspan.env.location import Location, disk_problem
from limits import files_up_to


def raised(action):
    try:
        action()
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


def fill_with_arrow():
    with pa.OSFile("/dev/full", "wb") as file:
        file.write(bytes(100_000))


def fill_with_sqlite():
    database = sqlite3.connect(":memory:")
    try:
        database.executescript("pragma max_page_count=2; create table t(b); insert into t values (zeroblob(99999))")
    finally:
        database.close()


@pytest.mark.parametrize("fill", [lambda: Path("/dev/full").write_bytes(b"1"), fill_with_arrow, fill_with_sqlite])
def test_a_full_disk_is_known_through_any_wrapping(fill):
    error, chained = raised(fill), RuntimeError("it failed")
    chained.__cause__ = error
    for one in (error, chained, RuntimeError(f"a worker failed:\n{error!r}")):
        assert disk_problem(one) == "the disk is full. Free some space, or write somewhere else."


def test_other_disks_and_other_errors():
    read_only = OSError(errno.EROFS, os.strerror(errno.EROFS), "/data/a")
    assert disk_problem(read_only) == "/data/a cannot be written: the disk is read-only. Write somewhere else."
    assert "quota" in disk_problem(OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)))
    assert disk_problem(raised(Path("/no/such/file").read_bytes)) is None


@pytest.mark.parametrize("method", [Location.write, Location.create])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, method):
    where = Location(str(tmp_path))
    where.write("weights", b"old")
    with files_up_to(1000):
        error = raised(lambda: method(where, "weights", bytes(2000)))
    assert disk_problem(error).startswith(f"{tmp_path}/weights cannot be written: a file has reached")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"weights": b"old"}
