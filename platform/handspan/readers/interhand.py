"""InterHand2.6M version 1.0, single hands. Its JSON files are gigabytes long, so they are streamed."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import ijson
import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import Side
from handdata.items import Item, Origin, Skip
from handdata.sample import SPLITS, Sample
from handspan.readers.files import find_root, read_json, reading, shaped, visible

ORIGIN = Origin("interhand", "CC BY-NC 4.0", "Moon et al., Meta")
_ORDER = np.array([20, 3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12, 19, 18, 17, 16])
_ROWS: dict[Side, np.ndarray] = {"right": _ORDER, "left": _ORDER + 21}


class _Hand(NamedTuple):
    """Sorts into tracks, then frames."""

    capture: str
    sequence: str
    camera: str
    side: Side
    frame: int
    subject: str
    file_name: str
    valid: bytes


def read(source: Path) -> Iterator[Item | Skip]:
    root = find_root(source, "InterHand2.6M (annotations/SPLIT/*_data.json)", "annotations/*/InterHand2.6M_*_data.json")
    # The pictures come in an archive of their own, with a top folder such as InterHand2.6M_5fps_batch1.
    images = next(
        (f for f in (root / "images", *visible(root, "*/images"), *visible(source, "*/images")) if f.exists()), None
    )
    if images is None:
        raise InputError(f"{source} has InterHand2.6M's annotations/ but no images/ folder")
    for split in SPLITS:
        stem = f"{root}/annotations/{split}/InterHand2.6M_{split}"
        if Path(f"{stem}_data.json").exists():
            hands: list[_Hand] = []
            yield from _single_hands(Path(f"{stem}_data.json"), hands)
            hands.sort()
            yield from _items(hands, split, stem, f"{images}/{split}")


def _stream(path: Path, parse: Any, prefix: str) -> Iterator[Any]:
    with reading(path), path.open("rb") as file:
        try:
            yield from parse(file, prefix, use_float=True)
        except ijson.JSONError as error:
            raise InputError(f"not valid JSON: {' '.join(str(error).split())}") from error


def _single_hands(path: Path, hands: list[_Hand]) -> Iterator[Skip]:
    """Fills `hands`, joining annotations to images by id, and yields what it leaves out."""
    with reading(path):
        images: dict[int, tuple[Any, ...]] = {
            image["id"]: (
                *(sys.intern(str(image[key])) for key in ("capture", "seq_name", "camera", "subject")),
                int(image["frame_idx"]),
                image["file_name"],
            )
            for image in _stream(path, ijson.items, "images.item")
        }
        for label in _stream(path, ijson.items, "annotations.item"):
            capture, sequence, camera, subject, frame, file_name = images[label["image_id"]]
            side = next((side for side in _ROWS if side == label["hand_type"]), None)
            if side is None:
                yield Skip("interacting hands", file_name)
                continue
            valid = shaped(label["joint_valid"], "joint_valid", 42)[_ROWS[side]] > 0
            if not valid[0]:
                yield Skip("invalid wrist", file_name)
                continue
            hands.append(_Hand(capture, sequence, camera, side, frame, subject, file_name, valid.tobytes()))


def _items(hands: list[_Hand], split: str, stem: str, images: str) -> Iterator[Item | Skip]:
    cameras_path, joints_path = Path(f"{stem}_camera.json"), Path(f"{stem}_joint_3d.json")
    with reading(cameras_path):
        cameras = {
            (capture, name): (
                Camera(*rig["focal"][name], *rig["princpt"][name]),
                shaped(rig["camrot"][name], "camrot", 3, 3),
                shaped(rig["campos"][name], "campos", 3),
            )
            for capture, rig in read_json(cameras_path).items()
            for name in rig["campos"]
        }
    with reading(joints_path):
        world = {
            (capture, int(frame)): shaped(label["world_coord"], "world_coord", 42, 3)
            for capture, frames in _stream(joints_path, ijson.kvitems, "")
            for frame, label in frames.items()
        }
    steps = _frame_steps(hands)
    for hand in hands:
        name = f"images/{split}/{hand.file_name}"
        if (hand.capture, hand.camera) not in cameras or (hand.capture, hand.frame) not in world:
            yield Skip("missing labels", name)
            continue
        camera, rotation, position = cameras[hand.capture, hand.camera]
        joints_mm = (world[hand.capture, hand.frame][_ROWS[hand.side]] - position) @ rotation.T
        joints_mm[~np.frombuffer(hand.valid, bool)] = np.nan  # they hold (1, 1, 1), which looks real once moved
        sample = Sample(
            source=name,
            group=f"interhand/{split}/Capture{hand.capture}",
            subject=f"interhand/{hand.subject}",
            track=f"interhand/{split}/Capture{hand.capture}/{hand.sequence}/cam{hand.camera}/{hand.side}",
            frame=hand.frame,
            frame_step=steps.get(hand.capture, 1),
            split=split,
            side=hand.side,
            joints_mm=joints_mm,
            camera=camera,
            capture=f"interhand/{split}/Capture{hand.capture}",
            camera_name=f"cam{hand.camera}",
            world_to_camera=np.c_[rotation, -rotation @ position],
        )
        yield Item(sample, f"{images}/{hand.file_name}", apply_exif=False)


def _frame_steps(hands: list[_Hand]) -> dict[str, int]:
    """Each capture's smallest gap between frames of a track: 18, 6, 3 or 1, by its speed and the release."""
    steps: dict[str, int] = {}
    for before, after in pairwise(hands):
        if before[:4] == after[:4] and (gap := after.frame - before.frame):
            steps[after.capture] = min(gap, steps.get(after.capture, gap))
    return steps
