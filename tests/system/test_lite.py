"""The light install, with its real dependencies, in an empty environment."""

import json
import shutil
import subprocess
import tomllib
import venv
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest

import handspan
from handcore.images import encode_png
from handdata.rendering.scene import Scene
from handspan.media.video import VideoWriter
from helpers import ROOT, run, write

IMAGE = Scene(2).render()
PROGRAM = """
import importlib.util, json, sys
import cv2, handspan
model, rgb = handspan.load(sys.argv[1]), cv2.imread(sys.argv[2], cv2.IMREAD_COLOR_RGB)
print(json.dumps({
    "hand": model.predict(rgb)[0].to_json(),
    "track": model.tracker().update(rgb)[0].track_id,
    "found": [len(handspan.load(name).predict(sys.argv[2])) for name in ("builtin", "builtin-fast")],
    "heavy": list(filter(importlib.util.find_spec, ("torch", "ray", "mlflow", "pyarrow", "scipy", "boto3"))),
    "file": handspan.__file__,
}))
"""


def test_it_asks_for_the_same_versions_as_the_whole_platform():
    whole, lite = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "lite"))
    assert set(lite["dependencies"]) < set(whole["dependencies"])
    assert (lite["requires-python"], lite["scripts"]) == (whole["requires-python"], whole["scripts"])


def test_it_predicts_pictures_and_video_and_says_how_to_get_the_rest(export_folder, tmp_path, monkeypatch):
    repository, prefix, work = tmp_path / "repository", tmp_path / "venv", tmp_path / "work"
    for name in ("lite", "models", "platform"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run([*git, *words])
    for name in ("PYTHONPATH", "HANDSPAN_STORAGE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "file:///elsewhere")  # which the whole platform's commands refuse
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    venv.create(prefix, with_pip=True)
    pip, python, command = (prefix / "bin" / name for name in ("pip", "python", "handspan"))
    probe = [pip, "download", "--no-deps", "--retries=1", "--dest", tmp_path, "rich"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("pip reaches no package index, so the light install's dependencies cannot be fetched")
    url = f"git+file://{repository}#subdirectory=lite"
    run([pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", url])
    assert f"Version: {handspan.__version__}" in run([pip, "show", "handspan-lite"]).stdout
    assert sum(file.lstat().st_size for file in prefix.rglob("*")) < 650e6

    picture = write(work / "hand.png", encode_png(IMAGE))
    with closing(VideoWriter(work / "clip.mp4", Fraction(25))) as clip:
        for number in range(5):
            clip.write(IMAGE, number / 25)
    monkeypatch.chdir(work)
    seen = json.loads(run([python, "-c", PROGRAM, export_folder, picture]).stdout)
    assert (seen["heavy"], seen["track"], seen["found"]) == ([], 1, [1, 1])
    assert seen["file"].startswith(str(prefix))
    [hand] = handspan.load(export_folder).predict(IMAGE)
    np.testing.assert_allclose(seen["hand"]["joints_mm"], hand.joints_mm, atol=0.01)

    files = ["--out=out/hands.csv", "--overlays=out", "--bvh=out"]
    lines = run([command, "predict", export_folder, "hand.png", "clip.mp4", "--json", *files]).stdout.splitlines()
    assert json.loads(lines[0])["hands"] == [seen["hand"]]
    assert [json.loads(line)["frame"] for line in lines[1:]] == [0, 1, 2, 3, 4]
    assert {path.suffix for path in (work / "out").iterdir()} == {".csv", ".jpg", ".mp4", ".bvh"}

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    others = ["train", "data list", "doctor", "promote models:/hand/1", f"predict {export_folder} s3://hands/photos"]
    for words in others:
        done = subprocess.run([command, *words.split()], capture_output=True, text=True)
        assert done.returncode == 2, done.stderr
        assert "then `pip install .` in a clone" in done.stderr
    assert sorted(path.name for path in work.iterdir()) == ["clip.mp4", "hand.png", "out"]
