"""What earlier releases stored opens whole, and gives the answers that it gave then. `freeze.py` wrote the archives.

Every store here is also a moved one: it is unpacked far from where it was written.
"""

import json
import re
import shutil
import sys
import tarfile
from collections import OrderedDict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import handspan
from handnets.loop.checkpoint import Checkpoints
from handspan.config.campaign import load_campaign
from handspan.env.location import Location
from handspan.tuning.identity import name_of
from helpers import mlflow, run, store

ARCHIVES = {path.name.removesuffix(".tar.xz"): path for path in sorted(Path(__file__).parent.glob("*.tar.xz"))}
# In millimetres and pixels. Runtimes and processors round differently.
TOLERANCE = 0.1

each_release = pytest.mark.parametrize("release", ARCHIVES, indirect=True)


@cache
def recorded(commit):
    with tarfile.open(ARCHIVES[commit]) as archive:
        return json.load(archive.extractfile(next(one for one in archive if one.name == "answers.json")))


def each(kind, names=None):
    """Every release with each of its models, exports or resumed commands."""
    cases = [(commit, name) for commit in ARCHIVES for name in recorded(commit)[kind] if name in (names or [name])]
    return pytest.mark.parametrize(("release", "name"), cases, indirect=["release"])


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """The release's answers. Its files are in the working folder, and its store is the one in use."""
    folder = tmp_path / "moved hère"
    with tarfile.open(ARCHIVES[request.param]) as archive:
        archive.extractall(folder, filter="data")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HANDSPAN_STORAGE", str(folder / "handspan-store"))
    # MLflow remembers where each run's files are, and every test has its own copy of the same runs.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._artifact_repos_cache", OrderedDict())
    yield recorded(request.param)
    shutil.rmtree(folder)  # about 100 MB


@pytest.fixture
def ask(cli):
    """Runs a command that must succeed. Gives its JSON and its messages."""

    def json_of(*arguments):
        code, out, err = cli(*arguments, "--json")
        assert code == 0, err
        return json.loads(out), err

    return json_of


def picture(name):
    return np.asarray(Image.open(f"pictures/{name}"))


def hints_of(request):
    return {key: value for key, value in request.items() if key != "picture"}


def subset(now, then):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict):
        return {key: subset(now[key], value) for key, value in then.items()}
    return [subset(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


def assert_same_hands(hands, expected):
    for now, then in zip(hands, expected, strict=True):
        assert now["side"] == then["side"]
        for field in ("joints_mm", "joints_px", "expected_error_mm"):
            if then.get(field):
                np.testing.assert_allclose(now[field], then[field], atol=TOLERANCE, err_msg=field)
        distance_mm = np.linalg.norm(then["wrist_mm"])
        np.testing.assert_allclose(now["wrist_mm"], then["wrist_mm"], atol=0.005 * distance_mm)


def assert_answers_as_then(predictor, requests, then):
    def hands(model, these):
        return [hand.to_json() for one in these for hand in model.predict(picture(one["picture"]), **hints_of(one))]

    assert_same_hands(hands(predictor, requests), then["hands"])
    if "stream" in then:
        assert_same_hands(hands(predictor.stream(), 3 * requests[:1]), then["stream"])
    if "finder_cells" in then:
        # A toy detector is sure of no hand, so its network's output stands in for what it finds.
        cells = predictor.detector.cells(np.ascontiguousarray(picture("0.png")[None, 64:160, 64:160]))
        np.testing.assert_allclose(cells, then["finder_cells"], rtol=1e-3, atol=1e-3)
    assert set(then["lineage"]["licences"]) <= set(predictor.lineage.licences)


@each_release
def test_datasets_hold_the_same_rows(release, cli, ask):
    listed, _ = ask("data", "list")
    assert subset(listed, release["datasets"]) == release["datasets"]
    for name, rows in release["rows"].items():
        code, out, err = cli("data", "dump", name)
        assert code == 0, err
        assert subset(list(map(json.loads, out.splitlines())), rows) == rows


@each("models")
def test_a_folder_and_its_registered_version_answer_as_they_did(release, name, ask):
    then = release["models"][name]
    for model in (f"folders/{name}", then["result"]["model"]):
        assert_answers_as_then(handspan.load(model), release["requests"], then)

    # The score depends on every stored picture. The overlap needs the training groups, an ancestor's too.
    scores, _ = ask("evaluate", then["result"]["model"], "--data=hands:train")
    for score in ("samples", "mpjpe_mm", "error_2d_px"):
        assert scores[score] == pytest.approx(then["scores"][score], abs=TOLERANCE), score
    assert scores["overlap"]["groups"] == then["scores"]["overlap"]["groups"] > 0


@each_release
def test_lineage_keeps_its_config_datasets_and_ancestors(release):
    then, now = release["models"]["child"]["lineage"], handspan.load("folders/child").lineage.to_json()
    assert [ancestor["model"] for ancestor in now["ancestors"]] == ["models:/scat/1"]
    for run_now, run_then in zip([now, *now["ancestors"]], [then, *then["ancestors"]], strict=True):
        facts = {key: run_then[key] for key in ("run_id", "config", "code", "datasets")}
        assert subset(run_now, facts) == facts


@each("exports")
def test_an_export_answers_as_it_did_in_handspan_and_alone(release, name):
    then, request = release["exports"][name], release["requests"][0]
    assert_answers_as_then(handspan.load(f"exports/{name}"), release["requests"], then)

    options = [f"--{key}={','.join(map(str, np.atleast_1d(value)))}" for key, value in hints_of(request).items()]
    alone = run([sys.executable, "-E", f"exports/{name}/predict.py", f"pictures/{request['picture']}", *options])
    assert_same_hands(json.loads(alone.stdout)["hands"], then["hands"][:1])


@pytest.mark.parametrize(("release", "name"), [("a6785df", "lifter")], indirect=["release"])
def test_an_old_version_can_be_exported(release, name, ask):
    then = release["models"][name]
    ask("export", then["result"]["model"], "--out=new")
    assert_answers_as_then(handspan.load("new"), release["requests"], then)
    assert "synthetic/" not in Path("new/export.json").read_text()  # old lineage names its groups, which may be people


@each_release
def test_an_alias_opens_in_handspan_and_then_in_mlflow(release, monkeypatch):
    import mlflow as library

    then, requests = release["models"]["child"], release["requests"]
    assert_answers_as_then(handspan.load("models:/scat@champion"), requests, then)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/handspan-store/mlflow/mlflow.db")
    records = [{"image": Path("pictures", one["picture"]).read_bytes(), **hints_of(one)} for one in requests]
    answers = library.pyfunc.load_model("models:/scat@champion").predict(records)
    assert_same_hands([hand for [hand] in answers], then["hands"])


@pytest.mark.parametrize("release", sorted(set(ARCHIVES) - {"fed6465"}), indirect=True)  # which had no `promote`
def test_a_promotion_can_be_rolled_back(release, ask):
    assert ask("rollback", "scat")[0]["model"] == "models:/scat/1"


@each_release
def test_a_finished_run_gives_its_result_again(release, ask):
    then = release["models"]["scat"]
    result, _ = ask(*then["command"])
    assert subset(result, then["result"]) == then["result"] | {"picture": result["picture"]}
    assert Path(result["picture"]) == Path("handspan-store/runs/scat/predictions.png").resolve()


def _step(path):
    return Checkpoints(Location(str(path.parent.resolve()))).progress(path.name).step


@each("resumed", ["run", "finder"])
def test_a_half_finished_run_goes_on_from_its_step(release, name, ask):
    then = release["resumed"][name]
    run_id = then["result"]["run_id"]
    before = mlflow().get_metric_history(run_id, "loss/total")
    runs = Path("handspan-store/runs", then["result"]["run_name"])
    [latest] = [path for path in runs.rglob("latest.safetensors") if _step(path) == 8]
    stored = load_file(latest)
    result, said = ask(*then["command"], "--local")

    assert re.search(r"resuming .* from step 8\b", said), said
    assert (result["model"], result["run_id"]) == (then["result"]["model"], run_id)
    after = sorted(mlflow().get_metric_history(run_id, "loss/total"), key=lambda point: point.step)
    assert [point.step for point in after] == list(range(1, len(before) + 5))
    # Today's batches are others, but the optimiser goes on counting, and its last steps are small.
    ended = load_file(latest)
    trained = [key.split("/")[1] for key in stored if key.startswith("optimiser/") and key.endswith("/step")]
    assert {ended[f"optimiser/{key}/step"].item() for key in trained} == {12}
    assert 0 < max(np.abs(ended[f"model/{key}"] - stored[f"model/{key}"]).max() for key in trained) < 0.003
    assert result["metrics"]["mpjpe_mm"] == pytest.approx(then["result"]["metrics"]["mpjpe_mm"], rel=0.1)
    assert handspan.load(result["model"]).predict(picture("0.png"), release["requests"][0]["box"])


@pytest.mark.parametrize(("release", "name"), [("fed6465", "child"), ("a6785df", "lifter")], indirect=["release"])
def test_a_new_run_starts_from_an_old_folder(release, name, ask):
    keys = ["data.train=hands:train", "train.steps=1", "train.batch_size=4", "train.learning_rate=1e-9"]
    result, _ = ask("train", "finetune", f"init_from=folders/{name}", *keys, "train.device=cpu", "--local")

    then, tuned = release["models"][name], handspan.load(result["model"])
    assert then["lineage"]["run_id"] in [ancestor["run_id"] for ancestor in tuned.lineage.to_json()["ancestors"]]
    # One step moves only the batch norms' statistics, by a tenth.
    assert result["metrics"]["mpjpe_mm"] == pytest.approx(then["result"]["metrics"]["mpjpe_mm"], rel=0.05)
    if "finder_cells" in then:
        assert_answers_as_then(tuned, [], {**then, "hands": []})


@each("resumed", ["search", "ablation"])
def test_the_same_command_finds_its_campaign(release, name):
    def found(**changes):
        return name_of(
            load_campaign(f"{name}.yaml", {"run.register_as": name, **changes}), store().storage / "campaigns"
        )

    assert found() == release["resumed"][name]["result"]["run_name"]
    assert found() not in (found(**{"train.warmup": 0.2}), found(**{"data.augment.shake": 0.3}))


@pytest.mark.cluster
@pytest.mark.parametrize(("release", "name"), [("fed6465", "search"), ("a6785df", "ablation")], indirect=["release"])
def test_a_campaign_goes_on_and_its_finished_trials_stand(release, name, ask):
    then = release["resumed"][name]["result"]
    result, _ = ask(*release["resumed"][name]["command"])

    assert (result["model"], result["run_id"]) == (then["model"], then["run_id"])
    assert [trial["run_id"] for trial in result["trials"]] == [trial["run_id"] for trial in then["trials"]]
    assert subset(result["trials"][0], then["trials"][0]) == then["trials"][0]
    assert [trial["status"] for trial in result["trials"] if trial["status"] not in ("finished", "pruned")] == []
