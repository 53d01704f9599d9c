import signal
import sys

import pytest

from handcore.errors import InputError
from handspan.env import lease as leasing
from handspan.env.lease import lease
from helpers import TINY, store, wait_until, write
from services import running

HOLDER = """
import signal, sys, time
from handspan.env import lease
from handspan.env.location import Location

signal.signal(signal.SIGTERM, signal.default_int_handler)
lease.HEARTBEAT_S = 0.1
with lease.lease(Location(sys.argv[1])):
    print("holding", flush=True)
    time.sleep(600)
"""


@pytest.fixture(params=["folder", "s3"])
def folder(request):
    if request.param == "s3":
        request.getfixturevalue("s3")
    return store().storage / "runs/one"


@pytest.fixture
def holder(folder, tmp_path):
    """Another process, which holds the lease."""
    with running([sys.executable, "-c", HOLDER, folder], tmp_path / "log") as process:
        wait_until(lambda: "holding" in (tmp_path / "log").read_text(), process)
        yield process


def test_a_lease_is_refused_while_its_holder_lives_and_free_once_it_is_killed(folder, holder, monkeypatch):
    with pytest.raises(InputError, match="another command is using"), lease(folder):
        pass
    with lease(store().storage / "runs/other"):
        pass

    holder.kill()
    holder.wait()
    monkeypatch.setattr(leasing, "EXPIRY_S", 0.5)
    with lease(folder):
        folder.write("result", b"mine")
    assert (folder.names(), (folder / ".lease").names() if folder.remote else []) == (["result"], [])


@pytest.mark.parametrize("folder", ["s3"], indirect=True)
def test_a_holder_that_was_paused_stops_when_another_has_taken_over(folder, holder, monkeypatch, tmp_path):
    holder.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(leasing, "EXPIRY_S", 2)
    with lease(folder):
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(120) == 1
        assert "another command took over" in (tmp_path / "log").read_text()
        assert "1" in (folder / ".lease").names()


@pytest.mark.parametrize("kind", ["runs", "campaigns"])
def test_a_second_command_with_the_same_name_is_refused(cli, hands, tmp_path, kind):
    campaign = write(tmp_path / "c.yaml", "recipe: scat\nspace: {model.heads: [2, 4]}")
    command = {"runs": ["train", "scat", "--local"], "campaigns": ["tune", campaign]}[kind]
    with lease(store().storage / kind / "one"):
        code, _, err = cli(*command, *TINY, "data.train=hands", "train.steps=1", "run.name=one")
    assert code == 2 and "another command is using" in err, err
    assert kind not in store().storage.names()
