"""How ingest and streaming scale. Linux only: memory is the summed PSS of every process, Ray's included.

python benchmarks/data.py scaling     ingest and one streamed pass, at 4,000 and 40,000 rows
python benchmarks/data.py rendering   labelled JPEGs of rendered hands, per second of CPU time
python benchmarks/data.py interhand   ingest of generated annotations for 1.4 million InterHand2.6M images
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from _usage import measured
from handcore.crop import CropSettings
from handcore.images import encode_jpeg
from handdata.batches import Augmentation
from handdata.rendering.scene import Scene
from handnets.pose.batches import Crops
from handspan import cluster
from handspan.env.settings import Settings
from handspan.readers import items_of, reader_for, synthetic
from handspan.store.datasets import Store
from handspan.store.ingest import ingest, on_ray
from handspan.training.ray_stream import batches_on_ray
from handspan.training.stream import BatchStream

_CAMERAS, _FRAMES = 100, 500  # of each generated InterHand capture


def ingest_rows(kind: str, source: Path, settings: Settings, subset: str | None = None) -> int:
    reader = reader_for(kind)
    items = items_of(reader, source, subset)
    return ingest(items, reader.ORIGIN, Store(settings.storage), "data", on_ray(settings), "train").rows


def stream_rows(settings: Settings) -> int:
    dataset = Store(settings.storage).open("data")
    crop, steps = CropSettings(128, 1.4), dataset.rows // 32
    stream = BatchStream.of([dataset.row_groups], [1], Crops(crop, Augmentation()), steps=steps, batch_size=32, seed=0)
    return sum(
        len(batch["crops"]) for batch in batches_on_ray(stream, 0, stream.columns(), cluster.local_cores(), "data")
    )


def scaling(rows: int, folder: Path) -> dict[str, dict[str, float]]:
    """Timed after a warm-up, so that Ray's start does not flatter the ratio."""
    lines = []
    for number in range(100):
        scene = Scene(number)
        (folder / f"{number}.jpg").write_bytes(encode_jpeg(scene.render()))
        record = {"image": f"{number}.jpg", "joints_mm": scene.joints_mm().tolist()}
        lines.append(json.dumps(record | {"intrinsics": scene.camera.intrinsics}) + "\n")
    settings, table = Settings.from_environment(), folder / "labels.jsonl"
    with cluster.connected(settings):
        for count in (2200, rows):
            table.write_text("".join(lines) * (count // 100))
            result = {"ingest": measured(lambda: ingest_rows("table", table, settings))}
            result["stream"] = measured(lambda: stream_rows(settings))
    return result


def write_interhand(folder: Path, images: int) -> None:
    """Half of the frames are single hands, as in the real training set. Every picture is one small JPEG."""
    captures, frames = range(images // (_CAMERAS * _FRAMES)), range(0, 18 * _FRAMES, 18)
    cameras = [str(400000 + number) for number in range(_CAMERAS)]
    pictures, labels = folder / "pictures", folder / "annotations/train"
    for made in (pictures, labels):
        made.mkdir(parents=True)
    jpeg = encode_jpeg(cv2.resize(Scene(0).render(), (48, 48)))
    for frame in frames:
        (pictures / f"image{frame}.jpg").write_bytes(jpeg)
    views = [(capture, camera) for capture in captures for camera in cameras]
    for capture, camera in views:
        link = folder / f"images/train/Capture{capture}/0000_sequence/cam{camera}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(pictures)

    def image(number: int, capture: int, camera: str, frame: int) -> dict:
        name = f"Capture{capture}/0000_sequence/cam{camera}/image{frame}.jpg"
        facts = {"capture": capture, "subject": capture, "seq_name": "0000_sequence", "camera": camera}
        return {"id": number, "file_name": name, "width": 48, "height": 48, **facts, "frame_idx": frame}

    def annotation(number: int, _: int, __: str, frame: int) -> dict:
        kind = "right" if frame < 9 * _FRAMES else "interacting"
        facts = {"bbox": [3.56839370727, 4.9237365722, 35.0578613281, 32.725662231], "joint_valid": [[1]] * 42}
        return {"id": number, "image_id": number, **facts, "hand_type": kind, "hand_type_valid": 1}

    with (labels / "InterHand2.6M_train_data.json").open("w") as file:
        for opening, record in (('{"images": [', image), ('], "annotations": [', annotation)):
            file.write(opening)
            for number, (view, frame) in enumerate((view, frame) for view in views for frame in frames):
                file.write("," * bool(number) + json.dumps(record(number, *view, frame)))
        file.write("]}")
    rig = {"campos": [0, 0, -1000], "camrot": np.eye(3).tolist(), "focal": [200, 200], "princpt": [24, 24]}
    joints = {"world_coord": np.random.default_rng(0).uniform(-80, 80, (42, 3)).tolist(), "joint_valid": [[1]] * 42}
    for name, each in (
        ("camera", {key: dict.fromkeys(cameras, value) for key, value in rig.items()}),
        ("joint_3d", dict.fromkeys(frames, joints)),
    ):
        (labels / f"InterHand2.6M_train_{name}.json").write_text(json.dumps(dict.fromkeys(captures, each)))


def interhand(folder: Path) -> dict[str, float]:
    return measured(lambda: ingest_rows("interhand", folder, Settings.from_environment(), "single"))


def rendering() -> dict[str, float]:
    cv2.setNumThreads(1)
    for seed in range(2):  # the first makes the textures
        start = time.process_time()
        pictures = [item.picture(item.sample) for item in synthetic.read(400, seed, clip_share=0)]
    return {"pictures_per_second_per_core": round(len(pictures) / (time.process_time() - start))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["scaling", "rendering", "interhand"])
    parser.add_argument("--rows", type=int, default=4000, help="the smaller size for `scaling`")
    parser.add_argument("--images", type=int, default=1_400_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as temporary,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        folder = Path(temporary)
        os.environ["HANDSPAN_STORAGE"] = str(folder / "store")
        if options.part == "rendering":
            print(json.dumps(rendering()))
        elif options.part == "interhand":
            write_interhand(folder, options.images)
            print(json.dumps({"images": options.images, **fresh.submit(interhand, folder).result()}))
        else:
            print(json.dumps([fresh.submit(scaling, options.rows * times, folder).result() for times in (1, 10)]))


if __name__ == "__main__":
    main()
