"""Where the environment's settings lead."""

import pytest

from handcore.errors import InputError
from handspan.env.settings import Settings


def test_a_job_never_keeps_results_in_its_temporary_folder(tmp_path, monkeypatch):
    folder = tmp_path / "ray/session/runtime_resources/working_dir_files/_ray_pkg_1"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("HANDSPAN_STORAGE")
    assert Settings.from_environment().storage.uri == str(tmp_path / "state/handspan/handspan-store")
    monkeypatch.setenv("HANDSPAN_STORAGE", "results")
    with pytest.raises(InputError, match="temporary folder"):
        Settings.from_environment()
