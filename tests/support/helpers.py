"""Small models, datasets and pictures for tests."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from handcore.camera import Camera
from handcore.cards import POSE
from handcore.detector import Detector
from handcore.hand import Hand
from handcore.lineage import DatasetUse, Groups, Lineage, TrainingRun
from handdata.rendering.scene import Scene
from handnets.loop.checkpoint import LATEST, Checkpoints
from handnets.packaging.folder import Part
from handspan.env.settings import Settings
from handspan.media.video import VideoWriter
from handspan.readers import reader_for
from handspan.registry.client import client_for
from handspan.store.datasets import Store
from handspan.store.ingest import ingest
from handspan.store.reading import read_rows

ROOT = Path(__file__).parents[2]
# The smallest network that timm has with all five strides.
TINY_MODEL = {"backbone": "test_resnet", "pretrained": False, "crop_size": 96, "attention_width": 32}
TINY_ACE = {"crop_size": 64, "coarse_size": 16, "fine_channels": 8, "coarse_channels": 8, "features": 16}
TINY_VIT = {"backbone": "test_vit", "pretrained": False, "crop_size": 64, "width": 32, "blocks": 1}
TINY_GENERAL = [*(f"model.{key}={value}" for key, value in TINY_VIT.items()), "render.rows=16", "train.device=cpu"]
TINY = [*(f"model.{key}={value}" for key, value in TINY_MODEL.items()), "train.batch_size=8", "train.device=cpu"]


def store():
    return Store(Settings.from_environment().storage)


def ingest_here(items, origin, name="data", split=None):
    """The real ingest, mapped in this process."""
    return ingest(items, origin, store(), name, map, split)


def ingested(kind, source, name="data", split=None):
    reader = reader_for(kind)
    return ingest_here(reader.read(Path(source)), reader.ORIGIN, name, split)


def open_photos(folder):
    """Stand-ins for the datasets that `general-vit` names."""
    from handspan.readers import empty, synthetic

    labelled = replace(synthetic.ORIGIN, licence="MIT", labelled_by="a model", labeller_licence="Apache-2.0")
    for seed, name in enumerate(("ti1k", "letters", "digits")):
        ingest_here(synthetic.read(2, seed, clip_share=0), labelled, name, "train")
    for name, licence in (("panoramas", "CC0-1.0"), ("faces", "CC-BY-4.0")):
        photos = picture(folder / name / "a.jpg", (256, 256)).parent
        ingest_here(empty.read(photos), replace(empty.ORIGIN, licence=licence), name, "train")


def rows_of(dataset):
    return sorted(read_rows(dataset.row_groups), key=lambda row: row.id)


def samples_of(dataset):
    return [row.sample for row in rows_of(dataset)]


def right_hand(seed=0):
    """A right hand half a metre ahead, in the camera's frame."""
    scene = Scene(seed)
    joints = scene.joints_mm() * ((-1, 1, 1) if scene.side == "left" else 1)
    return joints - joints.mean(axis=0) + (0, 0, 500)


def hand_of(joints_mm, side, **more):
    """A `Hand` with these camera-frame joints, as a camera with a focal length of 500 sees it."""
    joints_px = Camera(500, 500, 320, 240).project(joints_mm)
    return Hand(joints_px, joints_mm - joints_mm[0], joints_mm[0], side, **more)


def filmed_scenes(path, frames):
    """RGB frames as a video at 30 a second."""
    with closing(VideoWriter(path, Fraction(30))) as video:
        for at, rgb in enumerate(frames):
            video.write(rgb, at / 30)
    return path


def tiny_model(**changes):
    import torch

    from handnets.scat.settings import ScatSettings

    torch.manual_seed(0)
    model = ScatSettings(**TINY_MODEL | changes).build(fresh=False)
    model.template_mm.copy_(torch.from_numpy(right_hand() - right_hand()[0]))
    return model


def picture(path, size=(640, 480), value=None):
    """Writes a smooth, varied picture, or a flat one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    Image.fromarray(noise if value is None else np.full_like(noise, value)).resize(size).save(path)
    return path


def phone_jpeg(upright):
    """Stored on its side with EXIF orientation 6, as a phone held upright saves it."""
    exif, out = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(out, "JPEG", quality=98, exif=exif)
    return out.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content, default=lambda array: array.tolist())
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def command(*arguments):
    return [sys.executable, "-m", "handspan", *map(str, arguments)]


def run(arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
    return done


def run_json(*arguments):
    return json.loads(run(command(*arguments, "--json")).stdout)


def wait_until(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        assert process is None or process.poll() is None, "the process ended first"
        time.sleep(0.1)
    return value


def descendants(process):
    """The command line of every process below `process`, by pid."""
    listing = subprocess.run(["ps", "-ww", "-eo", "pid=,ppid=,args="], capture_output=True, text=True).stdout
    table = [line.split(None, 2) for line in listing.splitlines()]
    found = {process.pid: ""}
    while new := {int(pid): args for pid, parent, args in table if int(parent) in found and int(pid) not in found}:
        found |= new
    return found


def kill_tree(process):
    """As a power cut would: nothing gets to clean up."""
    for pid in descendants(process):
        try:
            os.kill(pid, 9)
        except ProcessLookupError:
            continue
    process.wait()


def trained_on(licence="", groups=()):
    """The lineage of one run, on one dataset."""
    return Lineage((TrainingRun(datasets=(DatasetUse("data", "train", "train", licence=licence),)),), Groups.of(groups))


def registered(model, lineage=None, name="hand", graphs=False):
    """Registers `model` as the next version of `name`. Training also makes its `graphs`, which takes seconds."""
    from handnets.packaging.folder import save_model, with_graphs
    from handspan.registry.models import register
    from handspan.registry.runs import RunLog

    settings = Settings.from_environment()
    log = RunLog.start(client_for(settings), settings, name, {})
    with tempfile.TemporaryDirectory() as folder:
        parts = {POSE: Part(model, lineage or Lineage())}
        save_model(with_graphs(parts) if graphs else parts, Path(folder))
        return register(log.client, log.run_id, Path(folder), name)


def encoded(image, kind, **options):
    out = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(out, kind, **options)
    return out.getvalue()


def mlflow():
    return client_for(Settings.from_environment())


def step_of(run_name, stage="train"):
    latest = Checkpoints(store().storage / f"runs/{run_name}/stages/{stage}").progress(LATEST)
    return latest.step if latest else 0


def with_pose(predictor, **changes):
    return replace(predictor, pose=replace(predictor.pose, **changes))


def detector_of(cells):
    """A detector round a function from pictures to cells."""
    return Detector(lambda pictures, state: {"cells": cells(pictures)})
