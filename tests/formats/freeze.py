"""Writes COMMIT.tar.xz: what the code of that commit stores, and the answers that it gives.

    python tests/formats/freeze.py COMMIT

An archive is written once, when a format changes, and never again. This script speaks to the code of the commits in
`COMMITS`; a later one may need other imports here. Workers run in this process, so no Ray is started.

The archive holds `handspan-store/`, `folders/`, `exports/`, `pictures/`, the recipes and campaigns that were run, and
`answers.json`.
"""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

COMMITS = ["fed6465", "e9fcbd3", "d3802c1", "a6785df"]
STEPS, CUT_AT = 12, 8
# Large tensors repeat this many values, so that megabytes of weights compress to kilobytes.
PERIOD = 127

DATA = {"train": "hands:train", "val": "hands:val"}
TRAIN = {"steps": STEPS, "batch_size": 4, "learning_rate": 3e-3, "device": "cpu", "precision": "fp32"}
TRAIN |= {"log_every": 1, "checkpoint_every": 4}
BACKBONE = {"backbone": "test_resnet", "pretrained": False}
RECIPES = {
    "scat": {
        "model": {"kind": "scat", **BACKBONE, "crop_size": 96, "attention_width": 32},
        "data": DATA,
        "train": TRAIN,
    },
    "child": {"init_from": "models:/scat/1", "data": DATA | {"train": "photos:train"}, "train": TRAIN},
    "ace": {
        "model": {"kind": "ace", "crop_size": 64, "coarse_size": 16, "fine_channels": 8, "coarse_channels": 8}
        | {"features": 16},
        "data": DATA | {"augment": {"frames": 2}},
        "train": TRAIN,
    },
    "lifter": {
        "model": {"kind": "lifter", **BACKBONE, "crop_size": 64, "width": 32, "blocks": 1},
        "data": DATA,
        "train": TRAIN,
    },
}
UPRIGHT_WITH_FINDER = RECIPES["lifter"] | {
    "model": RECIPES["lifter"]["model"] | {"upright": True},
    "finder": {"model": BACKBONE | {"width": 8}, "train": {"steps": STEPS}},
}
CAMPAIGNS = {
    "search": {"recipe": "scat.yaml", "trials": 2, "space": {"train.learning_rate": [3e-3, 1e-3]}},
    "ablation": {"recipe": "scat.yaml", "seeds": 1, "variants": {"with": {}, "without": {"model.iterations": 0}}},
}


class Interrupted(KeyboardInterrupt, Exception):
    """Ctrl-C, in a form that also leaves a trial's thread."""


def freeze(commit):
    """Unpacks the commit's code, and runs `write` on it. Stored paths name only a folder made for this."""
    root = Path("/tmp", f"frozen-{commit}")
    (root / "code").mkdir(parents=True)
    try:
        code = subprocess.run(
            ["git", "archive", commit], cwd=Path(__file__).parents[2], capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(code.stdout)) as archive:
            archive.extractall(root / "code", filter="data")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "RAY_", "HANDSPAN_"))}
        environment |= {"PYTHONPATH": f"{root}/code/platform:{root}/code/models", "PYTHONDONTWRITEBYTECODE": "1"}
        (root / "files").mkdir()
        script = [sys.executable, Path(__file__).resolve(), commit, "--write"]
        subprocess.run(script, cwd=root / "files", env=environment, check=True)
        with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz"), "w:xz", preset=9) as archive:
            for path in sorted((root / "kept").iterdir()):
                archive.add(path, path.name, filter=anonymous)
    finally:
        shutil.rmtree(root)


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def write(commit):
    import handspan
    from handspan.readers import synthetic

    def since(first):
        return COMMITS.index(commit) >= COMMITS.index(first)

    workers = LocalWorkers()
    recipes = RECIPES | ({"lifter": UPRIGHT_WITH_FINDER} if since("a6785df") else {})
    for name, document in (recipes | CAMPAIGNS).items():
        Path(f"{name}.yaml").write_text(json.dumps(document, indent=1))
    requests = write_pictures()
    synthetic.CLIP_FRAMES, short_clips = 4, ["--clip-frames=4"] if since("d3802c1") else []
    cli("ingest", "synthetic", "--name=hands", "--rows=12", "--clip-share=0.3", *short_clips)
    cli("ingest", "coco", "pictures/labels.json", "--name=photos", "--split=train", "--licence=CC-BY-4.0")
    answers = {"requests": requests, "rows": {name: cli("data", "dump", name) for name in ("hands", "photos")}}
    [answers["datasets"]] = cli("data", "list")

    trained = {"scat": ["train.steps=40"], "child": []}
    trained |= {"ace": ["train.steps=40"]} if since("d3802c1") else {}
    trained |= {"lifter": ["train.steps=500", "train.learning_rate=0.03"]} if since("d3802c1") else {}
    answers["models"] = {}
    for name, keys in trained.items():
        command = [
            "train",
            f"{name}.yaml",
            *keys,
            f"run.name={name}",
            f"run.register_as={name.replace('child', 'scat')}",
        ]
        [result] = cli(*command)
        download(result["model"], Path("folders", name))
        [scores] = cli("evaluate", result["model"], "--data=hands:train")
        known = {"command": command, "result": result, "scores": scores}
        answers["models"][name] = known | answers_of(handspan.load(result["model"]), requests)
    promote(by_command=since("e9fcbd3"))
    if since("a6785df"):
        require_turning(handspan.load("folders/lifter"), requests[0])

    answers["exports"] = {}
    for name in [name for name in trained if name != "child" and since("e9fcbd3")]:
        cli("export", answers["models"][name]["result"]["model"], f"--out=exports/{name}")
        answers["exports"][name] = answers_of(handspan.load(f"exports/{name}"), requests)

    commands = {"run": ["train", "scat.yaml", "run.name=half", "run.register_as=half"]}
    commands |= {name: ["tune", f"{name}.yaml", f"run.register_as={name}"] for name in CAMPAIGNS}
    if since("a6785df"):
        commands["finder"] = ["train", "lifter.yaml", "run.name=half-finder", "run.register_as=half-finder"]
    for name, command in commands.items():
        # The ablation finishes. The others stop in their last job: the second trial, or the finder's stage.
        workers.jobs_to_finish = {"run": 0, "search": 1, "finder": 1, "ablation": 2}[name]
        with contextlib.suppress(Interrupted):
            cli(*command)
    shutil.copytree(".", "../kept")
    shrink_charts(Path("../kept/handspan-store"))

    # How the same code goes on from there.
    workers.jobs_to_finish, workers.simplifying, answers["resumed"] = None, False, {}
    for name, command in commands.items():
        [result] = cli(*command)
        known = {"command": command, "result": result}
        answers["resumed"][name] = known | answers_of(handspan.load(result["model"]), requests)
    Path("../kept/answers.json").write_text(json.dumps(answers))


def cli(*arguments):
    """The lines of JSON that a command prints."""
    from handspan.cli import app

    print(*arguments, file=sys.stderr)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        code = app([*arguments, "--json"], standalone_mode=False)
    if code == 130:
        raise Interrupted
    if arguments[:2] == ("data", "dump"):
        return [json.loads(line) for line in out.getvalue().splitlines()]
    return [json.loads(out.getvalue())]


def write_pictures():
    """Two rendered hands with 2D labels, one joint unlabelled, and the arguments of `predict` for them."""
    from handcore.rendering.scene import Scene
    from PIL import Image

    Path("pictures").mkdir()
    requests, labels = [], {"images": [], "annotations": [], "categories": [{"id": 1, "name": "hand"}]}
    for number in range(2):
        scene, name = Scene(7, number), f"{number}.png"
        picture, joints_px = scene.render() & 0xF0, scene.camera.project(scene.joints_mm())
        Image.fromarray(picture).save(f"pictures/{name}", optimize=True)
        box = [*joints_px.min(axis=0).round().tolist(), *joints_px.max(axis=0).round().tolist()]
        hints = {"side": scene.side, "intrinsics": [float(value) for value in scene.camera.intrinsics]}
        requests += [{"picture": name, "box": box, **hints}, {"picture": name, "box": box}]
        keypoints = [value for x, y in joints_px[:-1].tolist() for value in (x, y, 2)] + [0, 0, 0]
        labels["images"].append({"id": number, "file_name": name, "width": picture.shape[1], "height": len(picture)})
        labels["annotations"].append({"id": number, "image_id": number, "category_id": 1, "keypoints": keypoints})
    Path("pictures/labels.json").write_text(json.dumps(labels))
    return requests


def answers_of(predictor, requests):
    import numpy as np
    from PIL import Image

    def asked(model, picture, **hints):
        [hand] = model.predict(np.asarray(Image.open(f"pictures/{picture}")), **hints)
        return hand.to_json()

    answers = {"lineage": predictor.lineage, "hands": [asked(predictor, **request) for request in requests]}
    if getattr(predictor, "start", None):
        stream = predictor.stream()
        answers["stream"] = [asked(stream, **requests[0]) for _ in range(3)]
    if getattr(predictor, "finder", None):
        corner = np.ascontiguousarray(np.asarray(Image.open("pictures/0.png"))[None, 64:160, 64:160])
        answers["finder_cells"] = predictor.finder.backend(corner).tolist()
    return answers


def require_turning(predictor, request):
    """A poor upright model leaves its crop as it is, and then its answers would not depend on the turning."""
    import numpy as np
    from PIL import Image

    from handcore.hints import Hints

    picture = np.asarray(Image.open(f"pictures/{request['picture']}"))
    query = predictor.query(picture, Hints.of(request["box"], request["intrinsics"], request["side"]))
    turned = query.turned(predictor.run([query])["joints_px"][0].astype(float), predictor.crop)
    assert turned.crops[0] is not query.crops[0], predictor.run([query])["joints_px"]


def shrink_charts(store):
    """Nothing reads a run's pictures back, and they would be nine tenths of the archive."""
    from PIL import Image

    for path in store.rglob("*.png"):
        Image.open(path).resize((8, 8)).save(path)


def download(uri, folder):
    from handspan.settings import Settings
    from mlflow.artifacts import download_artifacts

    from handspan.registry.models import resolve

    _, source = resolve(uri, Settings.from_environment())
    shutil.copytree(download_artifacts(f"{source}/artifacts/model"), folder)


def promote(by_command):
    """models:/scat@champion is version 2, and was version 1."""
    from handspan.settings import Settings

    from handspan.registry.client import client_for

    for version in ("1", "2"):
        if by_command:
            cli("promote", f"models:/scat/{version}", "--force")
        else:
            client_for(Settings.from_environment()).set_registered_model_alias("scat", "champion", version)


class LocalWorkers:
    """Takes the place of Ray Train and Ray Tune. Everything that writes to storage is the commit's own code."""

    def __init__(self):
        from handnets.checkpoint import Checkpoints
        from handnets.step import Stepper

        from handspan import cluster
        from handspan.training import driver
        from handspan.tuning import ray_tune

        self.jobs_to_finish, self.simplifying = None, True
        cluster.connected = lambda *_: contextlib.nullcontext()
        cluster.nodes = lambda: [{"CPU": 4}]
        cluster.autoscaling_limits = cluster.configure_data = lambda: None
        driver.run_on_ray, ray_tune.run_trials = self.run_job, self.run_trials
        save, step = Checkpoints.save, Stepper.__call__

        def simplified_save(checkpoints, name, progress, model, optimiser=None):
            self.simplify(model.parameters(), optimiser)
            save(checkpoints, name, progress, model, optimiser)

        def simplified_step(stepper, *arguments):
            values = step(stepper, *arguments)
            self.simplify(weight for group in stepper.optimiser.param_groups for weight in group["params"])
            return values

        Checkpoints.save, Stepper.__call__ = simplified_save, simplified_step

    def simplify(self, weights, optimiser=None):
        import torch

        def repeat(tensor, values):
            tensor.copy_(values.repeat(tensor.numel() // PERIOD + 1)[: tensor.numel()].view(tensor.shape))

        for weight in weights if self.simplifying else ():
            if weight.numel() > 1024:
                first = weight.data.flatten()[:PERIOD]
                unit = 2 ** torch.log2(first.abs().max() / 4 + 1e-12).round()
                repeat(weight.data, (first / unit).round() * unit)
            for moment in optimiser.state.get(weight, {}).values() if optimiser else ():
                if moment.ndim:
                    repeat(moment, moment.flatten()[:PERIOD].bfloat16().float())

    def run_job(self, job, placement, max_failures, scratch, report, stop=None):
        import torch

        def relay(message):
            report(message)
            if self.jobs_to_finish == 0 and message.step == CUT_AT:
                raise Interrupted

        job.run(relay, torch.device("cpu"))
        if self.jobs_to_finish:
            self.jobs_to_finish -= 1

    def run_trials(self, book):
        from handspan.tuning import ray_tune

        searcher, keeper = ray_tune._Searcher(book), ray_tune._Bookkeeper(book)
        while (config := searcher.suggest("")) != searcher.FINISHED:
            trial = SimpleNamespace(config=config)
            ray_tune.tune.report = lambda result, trial=trial: keeper.on_trial_result(0, [], trial, result)
            ray_tune._trial(config)
            keeper.on_trial_complete(0, [], trial)


if __name__ == "__main__":
    write(sys.argv[1]) if "--write" in sys.argv else freeze(sys.argv[1])
