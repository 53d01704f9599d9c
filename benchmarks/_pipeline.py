"""The part of training.py that needs Ray: the stream against a DataLoader, and whole training runs."""

import json
import os
import statistics
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch

from _usage import cpu_seconds, memory_gb
from handcore.cards import POSE
from handcore.crop import CropSettings
from handcore.images import encode_jpeg
from handdata.batches import Augmentation, make_batch
from handdata.items import Item
from handdata.rendering.scene import SIZE, Scene
from handdata.sample import Row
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
from handspan.store.reading import read_rows
from handspan.training.job import Job
from handspan.training.ray_train import run_on_ray
from handspan.training.resources import place
from handspan.training.stream import BatchStream

_STREAMED_ROWS = 3072
_RENDERED = 256
_SPEEDS = ("images_per_second", "data_wait_share")


@dataclass
class Originals(torch.utils.data.Dataset):
    """What a plain project does: open the file, crop and augment as Handspan does, and hand over floats."""

    rows: list[Row]
    paths: dict[str, str]
    crop: CropSettings

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        row = self.rows[index % len(self.rows)]
        row = replace(row, region=Path(self.paths[row.sample.source]).read_bytes(), to_region=np.eye(2, 3))
        arrays = make_batch([[row]], self.crop, Augmentation(), np.random.default_rng(index))
        tensors = {name: torch.from_numpy(array[0]) for name, array in arrays.items()}
        return tensors | {"crops": tensors["crops"].permute(0, 3, 1, 2).float().contiguous()}


@dataclass
class Pipeline:
    settings: Settings
    dataset: Dataset
    paths: dict[str, str]
    model: PoseModel
    batch_size: int

    def stream(self, steps: int) -> BatchStream:
        groups, crop = [self.dataset.row_groups], self.model.crop
        return BatchStream.of(groups, [1], Crops(crop, Augmentation()), steps=steps, batch_size=self.batch_size, seed=0)

    def against_loader(self, connect: Callable) -> dict[str, float]:
        """Rows per second of CPU time, over all processes. The DataLoader is not charged for an idle Ray."""
        steps = _STREAMED_ROWS // self.batch_size
        originals = Originals(read_rows(self.dataset.row_groups, pictures=False), self.paths, self.model.crop)
        order = np.random.default_rng(0).permutation(steps * self.batch_size).tolist()
        cv2.setNumThreads(1)  # before the fork: after it, OpenCV would wait for threads that are gone
        loader = torch.utils.data.DataLoader(originals, self.batch_size, sampler=order, num_workers=1)
        plain = [_per_core(lambda: loader)]
        with connect():
            stream = self.stream(steps)
            ours = [_per_core(lambda: stream.on_ray(0).iter_batches(batch_size=self.batch_size)) for _ in range(3)]
        plain.append(_per_core(lambda: loader))
        fast, slow = statistics.mean(ours[1:]), statistics.mean(plain)  # the first starts Ray's workers
        stored = sum(len(row.region) for row in read_rows(self.dataset.row_groups)) / self.dataset.rows
        return {
            "rows_per_second_per_core": round(fast),
            "loader_rows_per_second_per_core": round(slow),
            "stream_speedup": round(fast / slow, 2),
            "stored_kb_per_row": round(stored / 1000, 1),
        }

    def train(self, steps: int) -> dict[str, float]:
        """One worker, as `handspan train` runs it. It warms up for `steps`, and is timed for twice as many."""
        folder, reports, memory = self.settings.storage / "run", list[Report](), list[float]()
        Checkpoints(folder).save("start", Progress(0), self.model)
        schedule = Schedule(3 * steps, log_every=steps, validate_every=3 * steps, checkpoint_every=3 * steps)
        start, stream = (Checkpoints(folder), "start"), self.stream(3 * steps)
        job = Job(POSE, self.model.settings, start, Checkpoints(folder / "stage"), schedule, stream, [])

        def report(report: Report) -> None:
            reports.append(report)
            if report.step in (1, 3 * steps):  # looking slows the worker, so not while it is timed
                memory.append(memory_gb(own=False))

        run_on_ray(job, place(Train(), cluster.nodes()), 0, folder / "ray", report, threading.Event())
        speeds, waits = ([one.metrics[f"speed/{name}"] for one in reports[-2:]] for name in _SPEEDS)
        return {
            "pipeline_images_per_second": round(statistics.harmonic_mean(speeds), 1),
            "data_wait_share": round(statistics.mean(waits), 3),
            "peak_memory_gb": round(max(memory), 2),
        }


@contextmanager
def pipeline(model: PoseModel, batch_size: int, source: tuple[str, str] | None) -> Iterator[Pipeline]:
    """On `source`, a format and a folder, or else on rendered hands in 640x480 JPEGs."""
    with TemporaryDirectory() as temporary:
        os.environ["HANDSPAN_STORAGE"] = str(Path(temporary, "store"))
        settings, (kind, path) = Settings.from_environment(), source or ("table", _rendered(Path(temporary)))
        reader = reader_for(kind)
        items = [item for item in reader.read(Path(path).resolve()) if isinstance(item, Item)]
        dataset = ingest(items, reader.ORIGIN, Store(settings.storage), "data", map, "train")
        yield Pipeline(settings, dataset, {item.sample.source: str(item.picture) for item in items}, model, batch_size)


def _per_core(batches: Callable[[], Iterable[dict]]) -> float:
    start = cpu_seconds()
    rows = sum(len(batch["crops"]) for batch in batches())
    return rows / (cpu_seconds() - start)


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
