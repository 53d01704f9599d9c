"""AssemblyHands version 1.1: the headset's four rectified cameras."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ijson
import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import Side
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.both_hands import ROWS, frame_step, streamed
from handspan.readers.files import find_root, reading, shaped, visible

ORIGIN = Origin("assemblyhands", "CC BY-NC 4.0", "Ohkawa et al., Meta")
_LISTS = "annotations/*/assemblyhands_*_ego_data*.json"
_SPLITS = {"train": "train", "val": "val", "test": "test"}
_LEAST_JOINTS = 10  # as in the publisher's loader


class _Hand(NamedTuple):
    """Sorts into tracks, then frames."""

    camera: str
    side: Side
    frame: int
    file_name: str
    valid: bytes
    box: tuple[float, ...]


def read(source: Path) -> Iterator[Item | Skip]:
    root = find_root(source, "AssemblyHands (annotations/SPLIT/assemblyhands_*_ego_data_v1-1.json)", _LISTS)
    images = next((folder for folder in (root / "images", root) if (folder / "ego_images_rectified").is_dir()), None)
    if images is None:
        raise InputError(f"{root} has AssemblyHands' annotations/ but no images/ego_images_rectified/ folder")
    parts = {listing: listing.name.split("_")[1] for listing in visible(root, _LISTS)}
    # `demo` shows the format, so it counts only where it stands alone.
    splits = _SPLITS if _SPLITS.keys() & set(parts.values()) else {"demo": "val"}
    for listing in (listing for listing, part in parts.items() if part in splits):
        calibration, joints = (
            listing.with_name(listing.name.replace("ego_data", n)) for n in ("ego_calib", "joint_3d")
        )
        hands: dict[str, list[_Hand]] = defaultdict(list)
        yield from _listed(listing, hands)
        # A challenge's test list comes without joints.
        if joints.exists() or parts[listing] != "test":
            world = _world(joints)
            for sequence, rig in streamed(calibration, ijson.kvitems, "calibration"):
                with reading(calibration):
                    these, split = sorted(hands.pop(sequence, ())), splits[parts[listing]]
                    yield from _items(sequence, these, rig, world.get(sequence, {}), split, images)
        yield from (Skip("missing labels", hand.file_name) for left in hands.values() for hand in left)


def _listed(path: Path, hands: Mapping[str, list[_Hand]]) -> Iterator[Skip]:
    """Fills `hands` by sequence, and yields what it leaves out. A hand with no box is out of that camera's view."""
    with reading(path):
        images = {
            one["id"]: (sys.intern(one["seq_name"]), sys.intern(one["camera"]), int(one["frame_idx"]), one["file_name"])
            for one in streamed(path, ijson.items, "images.item")
        }
        for label in streamed(path, ijson.items, "annotations.item"):
            sequence, camera, frame, file_name = images[label["image_id"]]
            for side in (side for side in ROWS if label["bbox"].get(side) is not None):
                valid = shaped(label.get("joint_valid", [1] * 42), "joint_valid", 42)[ROWS[side]] > 0
                if valid.sum() < _LEAST_JOINTS:
                    yield Skip(f"under {_LEAST_JOINTS} valid joints", file_name)
                    continue
                box = tuple(shaped(label["bbox"][side], "bbox", 4).tolist())
                hands[sequence].append(_Hand(camera, side, frame, file_name, valid.tobytes(), box))


def _world(path: Path) -> dict[str, dict[int, np.ndarray]]:
    with reading(path):
        return {
            sequence: {int(frame): shaped(one["world_coord"], "world_coord", 42, 3) for frame, one in frames.items()}
            for sequence, frames in streamed(path, ijson.kvitems, "annotations")
        }


def _items(
    sequence: str, hands: list[_Hand], rig: Mapping[str, Any], world: Mapping[int, np.ndarray], split: str, images: Path
) -> Iterator[Item | Skip]:
    cameras = {name: Camera.of(matrix) for name, matrix in rig["intrinsics"].items()}
    step, user = frame_step((hand[:2], hand.frame) for hand in hands), re.search(r"([0-9]+)_user_id", sequence)
    for hand in hands:
        name = hand.camera if hand.camera in cameras else f"{hand.camera}_mono10bit"
        placement = rig["extrinsics"].get(f"{hand.frame:06d}", {}).get(name)  # the headset moves
        if placement is None or hand.frame not in world:
            yield Skip("missing labels", hand.file_name)
            continue
        placement = shaped(placement, "extrinsics", 3, 4)
        joints_mm = world[hand.frame][ROWS[hand.side]] @ placement[:, :3].T + placement[:, 3]
        joints_mm[~np.frombuffer(hand.valid, bool)] = np.nan
        sample = Sample(
            source=hand.file_name,
            group=f"assemblyhands/{sequence}",
            subject=f"assemblyhands/{user[1]}" if user else None,
            track=f"assemblyhands/{sequence}/{hand.camera}/{hand.side}",
            frame=hand.frame,
            frame_step=step,
            split=split,
            side=hand.side,
            joints_mm=joints_mm,
            camera=cameras[name],
            box_px=np.array(hand.box),
            box_from="publisher",
            capture=f"assemblyhands/{sequence}",
            camera_name=hand.camera,
            world_to_camera=placement,
        )
        yield Item(sample, str(images / hand.file_name))
