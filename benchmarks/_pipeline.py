"""What the benchmarks that need Ray share: a dataset in a temporary store, and a whole training run on it."""

import json
import os
import statistics
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from _usage import memory_gb
from handcore.cards import POSE
from handcore.images import encode_jpeg
from handdata.batches import Augmentation
from handdata.items import Item
from handdata.rendering.scene import SIZE, Scene
from handnets.contract import PoseModel
from handnets.loop.checkpoint import Checkpoints, Progress
from handnets.loop.fit import Report
from handnets.loop.schedule import Schedule
from handnets.pose.batches import Crops
from handspan import cluster
from handspan.config.recipe import Train
from handspan.env.settings import Settings
from handspan.readers import reader_for
from handspan.store.datasets import Dataset, Store
from handspan.store.ingest import ingest
from handspan.training.job import Job
from handspan.training.ray_train import run_on_ray
from handspan.training.resources import place
from handspan.training.stream import BatchStream

_RENDERED = 256


@dataclass
class Data:
    settings: Settings
    dataset: Dataset
    paths: dict[str, str]  # each row's original picture


@contextmanager
def ingested(source: tuple[str, str] | None) -> Iterator[Data]:
    """`source`, a format and a folder, or else rendered hands in 640x480 JPEGs."""
    with TemporaryDirectory() as temporary:
        if not os.environ.get("RAY_ADDRESS"):
            os.environ["HANDSPAN_STORAGE"] = str(Path(temporary, "store"))
        settings, (kind, path) = Settings.from_environment(), source or ("table", _rendered(Path(temporary)))
        settings, reader = (
            replace(settings, storage=settings.storage / f"benchmark-{uuid.uuid4().hex}"),
            reader_for(kind),
        )
        items = [item for item in reader.read(Path(path).resolve()) if isinstance(item, Item)]
        try:
            dataset = ingest(items, reader.ORIGIN, Store(settings.storage), "data", map, "train")
            yield Data(settings, dataset, {item.sample.source: str(item.picture) for item in items})
        finally:
            settings.storage.delete()


def train(data: Data, model: PoseModel, batch_size: int, steps: int) -> dict[str, float]:
    """One worker, as `handspan train` runs it. It warms up for `steps`, and is timed for twice as many."""
    folder, reports, memory, total = data.settings.storage / "run", list[Report](), list[float](), 3 * steps + 1
    folder.delete()
    Checkpoints(folder).save("start", Progress(0), model)
    make = Crops(model.crop, Augmentation())
    stream = BatchStream.of([data.dataset.row_groups], [1], make, steps=10**4, batch_size=batch_size, seed=0)
    schedule = Schedule(total, log_every=steps, validate_every=total, checkpoint_every=total)
    job = Job(POSE, model.settings, (Checkpoints(folder), "start"), Checkpoints(folder / "stage"), schedule, stream, [])

    def report(report: Report) -> None:
        reports.append(report)
        if report.step in (1, 3 * steps):  # looking slows the worker, so not while it is timed
            memory.append(memory_gb(own=False))

    with cluster.connected(data.settings):
        placement = place(Train(), cluster.capacity())
        run_on_ray(job, ("benchmark", "train"), placement, 0, folder / "ray", report, threading.Event())
    timed = [one.metrics for one in reports if one.step in (2 * steps, 3 * steps)]
    return {
        "pipeline_images_per_second": statistics.harmonic_mean(one["speed/images_per_second"] for one in timed),
        "data_wait_share": statistics.mean(one["speed/data_wait_share"] for one in timed),
        "peak_memory_gb": max(memory),
    }


def _rendered(folder: Path) -> Path:
    lines = []
    for number in range(_RENDERED):
        scene = Scene(number)
        picture = cv2.copyMakeBorder(scene.render(), 0, 480 - SIZE, 0, 640 - SIZE, cv2.BORDER_REFLECT)
        (folder / f"{number}.jpg").write_bytes(encode_jpeg(picture, 90))
        labels = {"joints_mm": scene.joints_mm().tolist(), "intrinsics": scene.camera.intrinsics}
        lines.append(json.dumps({"image": f"{number}.jpg", **labels}) + "\n")
    (folder / "labels.jsonl").write_text("".join(lines))
    return folder / "labels.jsonl"
