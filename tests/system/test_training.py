"""Whole runs on real Ray, MLflow and S3."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import handspan
import trees
from handcore.cards import POSE
from handdata.rendering.scene import Scene
from handnets.loop.checkpoint import BEST
from handspan.config.documents import parse_overrides
from handspan.config.loading import load_recipe
from handspan.env.settings import Settings
from handspan.readers import synthetic
from handspan.registry.models import open_model
from handspan.training.inputs import recipe_inputs
from handspan.training.record import RunRecord
from handspan.training.stages import stage_jobs
from helpers import (
    ROOT,
    TINY,
    command,
    descendants,
    ingest_here,
    ingested,
    kill_tree,
    mlflow,
    right_hand,
    run,
    run_json,
    step_of,
    store,
    tiny_model,
    wait_until,
)
from services import ray_head, running

pytestmark = pytest.mark.cluster


def checkout_copy(folder):
    for name in ("platform", "models", "pipelines"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_submitted_jobs_run_their_own_code_and_their_results_outlive_them(s3, tmp_path, cli):
    code = checkout_copy(tmp_path / "checkout")
    step = code / "models/handnets/loop/step.py"
    step.write_text(step.read_text().replace('f"train/{name}"', 'f"submitted/{name}"'))
    model = code / "models/handnets/scat/model.py"
    bug = "        print('from a worker')\n        assert self.settings.heads > 2 or not torch.distributed.get_rank()\n"
    model.write_text(model.read_text().replace("        return scat_losses(", f"{bug}        return scat_losses("))
    keys = [*TINY, "data.train=hands:train", "data.val=hands:val", "train.steps=4", "train.workers=2", "run.name=job"]
    keys.append("model.loss.pose_length=2")  # its second backward pass is the hardest for two workers

    with ray_head(code, cpus=3) as client:
        options = {"env": os.environ | client, "cwd": code}
        bare = ["ray", "job", "submit", "pipelines/ingest.py"]
        run([*bare, "--", "synthetic", "--name", "hands", "--rows", "260", "--clip-share", "0"], **options)
        run(
            ["ray", "job", "submit", "--working-dir", ".", "--", "python", "pipelines/train.py", "scat-small", *keys],
            **options,
        )
        buggy = [sys.executable, "pipelines/train.py", *keys[:-2], "model.heads=2"]
        failed = subprocess.run(buggy, capture_output=True, text=True, **options)
        assert (failed.returncode, failed.stderr.count("workers placed")) == (1, 1), failed.stderr
        assert re.search(r"error: the worker of rank 1 failed:.*model.py.*AssertionError", failed.stderr, re.DOTALL)
        assert "from a worker" in failed.stderr
        assert "lost" not in failed.stderr
        crowded = subprocess.run(command("train", "train.workers=4"), capture_output=True, text=True, **options)
        assert crowded.returncode == 2, crowded.stderr
        assert "too few CPUs" in crowded.stderr
        scoring = ["evaluate", "models:/scat-small/1", "--data", "hands", "--json"]
        distributed = json.loads(run(command(*scoring), **options).stdout)

    shutil.rmtree(code)
    result = RunRecord.read(store().storage / "runs/job").result
    logged = mlflow().get_run(result["run_id"])
    assert (result["model"], logged.info.status) == ("models:/scat-small/1", "FINISHED")
    assert logged.info.artifact_uri.startswith(os.environ["HANDSPAN_STORAGE"])
    assert logged.data.params["train.workers"] == "2"
    curves = {"submitted/pose_length", "loss/joints_3d", "loss/joints_2d", "loss/pose_length", "val/coarse_mpjpe_mm"}
    assert curves | {"speed/images_per_second", "speed/data_wait_share"} <= logged.data.metrics.keys()
    assert {"predictions", "attention", "lineage.json"} <= {
        file.path for file in mlflow().list_artifacts(logged.info.run_id)
    }
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in str(logged.data)
    for other in (distributed, json.loads(cli(*scoring)[1])):
        assert other["mpjpe_mm"] == pytest.approx(result["metrics"]["mpjpe_mm"], abs=1e-3)
    assert logged.data.metrics["val/mpjpe_mm"] == pytest.approx(result["metrics"]["mpjpe_mm"], abs=1e-2)

    mlflow().set_registered_model_alias("scat-small", "champion", "1")
    predictor, image = handspan.load("models:/scat-small@champion"), Scene(0).render()
    assert predictor.name == "models:/scat-small/1"
    assert predictor.lineage.runs[0].datasets[0].content_hash == store().open("hands").manifest.content_hash
    load = "import mlflow, numpy, sys; m = mlflow.pyfunc.load_model(sys.argv[1]); "
    load += "print(m.predict({'image': numpy.load(sys.argv[2])})[0][0]['joints_mm'])"
    np.save(tmp_path / "image.npy", image)
    tracking = {"MLFLOW_TRACKING_URI": Settings.from_environment().tracking_uri}
    wrapped = run([sys.executable, "-c", load, predictor.name, tmp_path / "image.npy"], env=os.environ | tracking)
    np.testing.assert_allclose(json.loads(wrapped.stdout), predictor.predict(image)[0].joints_mm, atol=0.01)


@pytest.fixture
def paper_datasets(s3, tmp_path):
    """The paper's seven datasets in their own layouts, on S3. MHP has a hundred times the rows of HO-3D."""
    metas = {f"MC{number}/0000": trees.ho3d_meta(right_hand(number)) for number in range(2)}
    trees.interhand(tmp_path / "interhand", "train", [0, 18])
    trees.mhp(tmp_path / "mhp", 100, "data_2")
    for name, root in {
        "rhd": trees.rhd(tmp_path / "rhd", [{2: 5}, {18: 5}, {18: 5}]),
        "freihand": trees.freihand(tmp_path / "freihand", range(6), 6),
        "ho3d": trees.ho3d(tmp_path / "ho3d", metas),
        "stb": trees.stb(tmp_path / "stb", "B2Random", "BB", [trees.left_hand()] * 3, ["BB_left"]),
        "mhp": trees.mhp(tmp_path / "mhp", 100),
        "interhand": trees.interhand(tmp_path / "interhand", "val", [0]),
        "dexter": trees.dexter(tmp_path / "dexter", [right_hand()[4::4]] * 2),
    }.items():
        ingested(name, root, name)
    assert store().open("mhp:train").rows == 100 * store().open("ho3d:train").rows


def test_scat_paper_survives_a_lost_worker_and_a_killed_driver_as_one_run(paper_datasets, tmp_path, cli, refused):
    keys = [*TINY, "run.name=paper", "train.steps=3", "stages.mixed.train.steps=90", "train.checkpoint_every=5"]
    keys += ["train.log_every=5", "stages.mixed.data.train={freihand: 4, ho3d: 3, stb: 1, mhp: 1, interhand: 1}"]
    log = tmp_path / "first.log"
    with running(command("train", "scat-paper", *keys), log) as driver:
        wait_until(lambda: step_of("paper", "mixed"), driver)
        processes = descendants(driver)
        [worker] = [pid for pid, name in processes.items() if name.startswith("ray::RayTrainWorker")]
        os.kill(worker, signal.SIGKILL)
        lost_at = step_of("paper", "mixed")
        assert _listening_addresses(processes) == {"127.0.0.1"}
        wait_until(lambda: step_of("paper", "mixed") > lost_at + 5, driver)
        kill_tree(driver)
    killed_at, run_id = step_of("paper", "mixed"), RunRecord.read(store().storage / "runs/paper").run_id
    assert killed_at < 90
    assert f"restarted from step {lost_at}" in log.read_text()

    assert "train.learning_rate was 0.0005, now 0.1" in refused("train", "scat-paper", *keys, "train.learning_rate=0.1")
    ingest_here(synthetic.read(4), synthetic.ORIGIN, "freihand")  # a newer version, which the run must not see
    second = run(command("train", "scat-paper", *keys, "--json"))
    result = json.loads(second.stdout)
    assert f"resuming mixed from step {killed_at}" in second.stderr
    assert "rendered:" not in second.stderr
    assert (result["run_id"], result["data"]) == (run_id, "freihand@1:val")
    [logged] = mlflow().search_runs([mlflow().get_run(run_id).info.experiment_id])
    assert logged.info.status == "FINISHED"
    stages = sorted((point.step, point.value) for point in mlflow().get_metric_history(run_id, "train/stage"))
    assert (stages[0], stages[-1], len(dict(stages))) == ((1, 0), (96, 2), len(stages))
    assert [point.step for point in mlflow().get_metric_history(run_id, "val/dexter/auc")] == [3, 93, 96]
    trained_on = {one.format for one in handspan.load(result["model"]).lineage.runs[0].datasets if one.role == "train"}
    assert trained_on == {"rhd", "freihand", "ho3d", "stb", "mhp", "interhand"}
    assert json.loads(cli("train", "scat-paper", *keys, "--json")[1]) == result

    recipe, folder = load_recipe("scat-paper", parse_overrides(keys)), store().storage / "runs/paper"
    jobs = stage_jobs(recipe, {POSE: tiny_model()}, folder, recipe_inputs(recipe, store(), RunRecord.read(folder).pins))
    assert jobs["target"].start == (jobs["mixed"].checkpoints, BEST)
    sources = np.concatenate([batch["source"] for batch in jobs["mixed"].stream.batches()])
    np.testing.assert_allclose(np.bincount(sources) / len(sources), [0.4, 0.3, 0.1, 0.1, 0.1], atol=0.02)


def _listening_addresses(pids):
    """The addresses on which these processes accept TCP connections."""
    inodes = set()
    for pid in pids:
        try:
            inodes |= {str(link.readlink())[8:-1] for link in Path(f"/proc/{pid}/fd").iterdir()}
        except OSError:  # it has just ended
            continue
    tables = [Path(f"/proc/net/{name}").read_text().splitlines()[1:] for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables for line in table]
    hosts = {row[1].split(":")[0] for row in rows if row[3] == "0A" and row[9] in inodes}
    return {"127.0.0.1" if host.endswith("0100007F") else host for host in hosts}


def test_an_installed_wheel_fine_tunes_outside_the_checkout(tmp_path, hands, model_folder):
    code, site = checkout_copy(tmp_path / "checkout"), tmp_path / "site"
    git = ["git", "-C", code, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run([*git, *words])
    run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-build-isolation",
            "--target",
            site,
            f"git+file://{code}",
        ]
    )
    options = {"env": os.environ | {"PYTHONPATH": str(site)}, "cwd": tmp_path}
    where = "import handspan, handdata.rendering.scene as s; s.Scene(0).render(); print(handspan.__file__, s.__file__)"
    assert run([sys.executable, "-c", where], **options).stdout.count(str(site)) == 2
    keys = [f"init_from={model_folder}", "data.train=hands", "train.steps=2", "train.learning_rate=1e-9"]
    result = json.loads(run([site / "bin/handspan", "train", "finetune", *keys, "--json"], **options).stdout)
    tuned, parent = handspan.load(result["model"]), handspan.load(model_folder)
    assert [run.model for run in tuned.lineage.runs] == [None, "a model folder"]
    assert tuned.lineage.training_groups.among(["synthetic/0/3"])
    np.testing.assert_allclose(
        *(open_model(one.name).parts[POSE].network.regressor.weight.detach() for one in (tuned, parent)), atol=1e-6
    )


def test_a_killed_ingest_leaves_no_dataset_and_harms_no_earlier_version(hands, storage, tmp_path):
    before = set(storage.rglob("*.parquet"))
    with running(command("ingest", "synthetic", "--name", "hands", "--rows", 20_000), tmp_path / "log") as process:
        wait_until(lambda: set(storage.rglob("*.parquet")) - before, process)
    [listed] = run_json("data", "list")
    assert (listed["version"], listed["rows"]) == (1, 64)
    assert len(run(command("data", "dump", "hands")).stdout.splitlines()) == 64
