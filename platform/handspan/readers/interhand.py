"""InterHand2.6M version 1.0: a row for each hand, whether alone or with the other."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import ijson
import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import Side
from handdata.items import Item, Origin, Skip
from handdata.sample import SPLITS, Sample
from handspan.readers.both_hands import ROWS, frame_step, streamed
from handspan.readers.files import find_root, read_json, reading, shaped, visible

ORIGIN = Origin("interhand", "CC BY-NC 4.0", "Moon et al., Meta")
SUBSETS = ("all", "single", "interacting")
_COLUMNS = {kind: {"hand_type": kind} for kind in SUBSETS[1:]}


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
    kind: str


def read(source: Path, subset: str = SUBSETS[0]) -> Iterator[Item | Skip]:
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
            yield from _listed(Path(f"{stem}_data.json"), subset, hands)
            hands.sort()
            yield from _items(hands, split, stem, f"{images}/{split}")


def _listed(path: Path, subset: str, hands: list[_Hand]) -> Iterator[Skip]:
    """Fills `hands`, joining annotations to images by id, and yields what it leaves out."""
    with reading(path):
        images: dict[int, tuple[Any, ...]] = {
            image["id"]: (
                *(sys.intern(str(image[key])) for key in ("capture", "seq_name", "camera", "subject")),
                int(image["frame_idx"]),
                image["file_name"],
            )
            for image in streamed(path, ijson.items, "images.item")
        }
        for label in streamed(path, ijson.items, "annotations.item"):
            capture, sequence, camera, subject, frame, file_name = images[label["image_id"]]
            alone = [side for side in ROWS if side == label["hand_type"]]
            kind = "single" if alone else "interacting"
            if subset not in ("all", kind):
                yield Skip(f"{kind} hands", file_name)
                continue
            flags = shaped(label["joint_valid"], "joint_valid", 42) > 0
            for side in alone or ROWS:
                if (valid := flags[ROWS[side]])[0]:
                    hands.append(
                        _Hand(capture, sequence, camera, side, frame, subject, file_name, valid.tobytes(), kind)
                    )
                else:
                    yield Skip("invalid wrist", file_name)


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
            for capture, frames in streamed(joints_path, ijson.kvitems, "")
            for frame, label in frames.items()
        }
    # 18, 6, 3 or 1, by the capture's speed and the release
    steps = {
        capture: frame_step((hand[:4], hand.frame) for hand in its)
        for capture, its in groupby(hands, lambda hand: hand.capture)
    }
    for hand in hands:
        name = f"images/{split}/{hand.file_name}"
        if (hand.capture, hand.camera) not in cameras or (hand.capture, hand.frame) not in world:
            yield Skip("missing labels", name)
            continue
        camera, rotation, position = cameras[hand.capture, hand.camera]
        joints_mm = (world[hand.capture, hand.frame][ROWS[hand.side]] - position) @ rotation.T
        joints_mm[~np.frombuffer(hand.valid, bool)] = np.nan  # they hold (1, 1, 1), which looks real once moved
        sample = Sample(
            source=name,
            group=f"interhand/{split}/Capture{hand.capture}",
            subject=f"interhand/{hand.subject}",
            track=f"interhand/{split}/Capture{hand.capture}/{hand.sequence}/cam{hand.camera}/{hand.side}",
            frame=hand.frame,
            frame_step=steps[hand.capture],
            split=split,
            side=hand.side,
            joints_mm=joints_mm,
            camera=camera,
            capture=f"interhand/{split}/Capture{hand.capture}",
            camera_name=f"cam{hand.camera}",
            world_to_camera=np.c_[rotation, -rotation @ position],
            columns=_COLUMNS[hand.kind],
        )
        yield Item(sample, f"{images}/{hand.file_name}", apply_exif=False)
