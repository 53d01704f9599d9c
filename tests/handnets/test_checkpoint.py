"""Checkpoints that are damaged or interrupted."""

import sys

import pytest

from handcore.errors import InputError
from handnets.loop.checkpoint import LATEST, Checkpoints
from handspan.env.location import Location
from helpers import store, wait_until
from services import running

WRITER = """
import itertools, sys
from handspan.env.location import Location
for turn in itertools.count():
    Location(sys.argv[1]).write("latest", bytes([turn % 256]) * 24_000_000)
"""


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / LATEST).write_bytes(b"not a checkpoint")
    with pytest.raises(InputError, match=r"latest\.safetensors is damaged"):
        Checkpoints(Location(str(tmp_path))).progress(LATEST)


@pytest.mark.parametrize("remote", [False, True])
def test_a_kill_during_a_checkpoints_write_leaves_a_whole_one(tmp_path, request, remote):
    if remote:
        request.getfixturevalue("s3")
    folder = store().storage / "run"
    with running([sys.executable, "-c", WRITER, folder], tmp_path / "log") as writer:
        wait_until(lambda: folder.read("latest", 1) not in (None, b"\0"), writer)
    data = folder.read("latest")
    assert data == data[:1] * 24_000_000
