"""Adds depth to the 2D labels of `label_open_photos.py`, from a teacher, so that a small network can learn from it.

Each joint keeps its place in the photo, and takes the teacher's distance along that ray. The photos' cameras are
unknown, so each gets one that looks straight at the hand from about an arm's length.

    python scripts/lift_open_photos.py LABELS LIFTED --teacher builtin
"""

import argparse
import json
from pathlib import Path

import numpy as np

import handspan
from handcore.camera import Camera
from handcore.crop import Crop
from handcore.estimator import PoseEstimator
from handcore.images import decode
from handcore.requests import CropRequest
from handcore.skeleton import known, tight_box

_FOCAL_IN_HANDS = 4.0


def lifted(record: dict, teacher: PoseEstimator) -> dict:
    image = decode(Path(record["image"]).read_bytes())
    joints_px = np.array([joint or (np.nan, np.nan) for joint in record["joints_px"]])
    low, high = tight_box(joints_px).reshape(2, 2)
    focal = _FOCAL_IN_HANDS * float((high - low).max())
    intrinsics = [focal, focal, *((low + high) / 2).tolist()]
    camera = Camera(*intrinsics)
    crop = Crop.along(joints_px, camera, teacher.crop)
    [seen] = teacher.estimate([CropRequest.of(crop, crop.pixels(image), record["side"], {}, None)])
    joints_px = np.where(known(joints_px)[:, None], joints_px, seen.hand.joints_px)
    joints_mm = camera.rays(joints_px) * (seen.hand.wrist_mm + seen.hand.joints_mm)[:, 2:]
    labels = {"joints_px": joints_px.round(2).tolist(), "joints_mm": joints_mm.round(2).tolist()}
    return record | labels | {"intrinsics": intrinsics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, metavar="LABELS")
    parser.add_argument("out", type=Path, metavar="LIFTED")
    parser.add_argument("--teacher", default="builtin", metavar="MODEL")
    options = parser.parse_args()
    teacher = handspan.load(options.teacher, threads=1).pose
    for table in sorted(options.labels.glob("*/labels.jsonl")):
        records = [lifted(json.loads(line), teacher) for line in table.read_text().splitlines()]
        target = options.out / table.relative_to(options.labels)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text("".join(json.dumps(record) + "\n" for record in records))
        print(f"{table.parent.name}: {len(records)} photos", flush=True)


if __name__ == "__main__":
    main()
