"""Model-labels three openly licensed photo sets with MediaPipe, in 2D and with their sides, as tables to ingest.

Each photo is shown four ways. Its label is the median of the answers, and is kept only where they agree.

    python scripts/label_open_photos.py OPEN LABELS --mediapipe /tmp/mediapipe/bin/python

OPEN holds `ti1k`, `digits` and `letters`; docs/train/general-vit.md says where they come from.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from _peer import run_peer

_VIEW_PX = 256
_VIEWS = ((0, 1.6, False), (20, 1.9, True), (-25, 2.2, False), (-10, 1.7, True))  # degrees, margin, mirrored
_QUORUM = 3  # views that must find the hand, and give it one side
_AGREEMENT = 0.05  # the views' median distance from a joint's label, in box sides
_MOST_UNKNOWN_JOINTS = 3
_TIP_TOLERANCE = 0.12  # from the publisher's own fingertips, in box sides
_PHOTOS_AT_ONCE = 500


@dataclass(frozen=True)
class Photo:
    """Coordinates are shares of the picture's width and height."""

    path: Path
    box: np.ndarray  # loose
    group: str
    tips: np.ndarray | None = None  # of the thumb and the index finger


def ti1k(folder: Path) -> Iterator[Photo]:
    for number, line in enumerate((folder / "label.txt").read_text().splitlines()):
        name, *values = line.split()
        shares = np.array(values, float)
        yield Photo(folder / name, shares[:4], f"block-{number // 25}", shares[4:].reshape(2, 2))


def digits(folder: Path) -> Iterator[Photo]:
    """One person's ten photos have consecutive numbers."""
    for path in sorted(folder.glob("*/*.jpg")):
        number = int(path.stem.split("_")[1].split()[0])
        yield Photo(path, np.array([0.05, 0.05, 0.95, 0.95]), f"block-{number // 40}")


def letters(folder: Path) -> Iterator[Photo]:
    for path in sorted(folder.glob("images/*.jpg")):
        values = np.array((folder / "labels" / f"{path.stem}.txt").read_text().split()[1:5], float)
        centre, size = values[:2], values[2:]
        yield Photo(path, np.concatenate([centre - size / 2, centre + size / 2]), path.stem)


def view_matrices(box_px: np.ndarray) -> list[np.ndarray]:
    """The 2x3 maps from each view's pixels to the photo's."""
    centre, side = (box_px[:2] + box_px[2:]) / 2, (box_px[2:] - box_px[:2]).max()
    matrices = []
    for degrees, margin, mirrored in _VIEWS:
        linear = cv2.getRotationMatrix2D((0, 0), degrees, side * margin / _VIEW_PX)[:, :2] * (-1 if mirrored else 1, 1)
        matrices.append(np.c_[linear, centre - linear @ np.full(2, (_VIEW_PX - 1) / 2)])
    return matrices


def agreed(views: list[list[dict]], matrices: list[np.ndarray]) -> tuple[np.ndarray, str] | None:
    """The joints, NaN where the views differ, and the side."""
    poses, sides = [], []
    for hands, matrix, (_, _, mirrored) in zip(views, matrices, _VIEWS, strict=True):
        if hands:
            hand = min(hands, key=lambda hand: np.abs(np.mean(hand["shares"], axis=0) - 0.5).max())
            poses.append(cv2.transform(np.array([hand["shares"]]) * _VIEW_PX - 0.5, matrix)[0])
            sides.append("right" if (hand["side"] == "right") != mirrored else "left")
    side = max(("left", "right"), key=sides.count)
    if sides.count(side) < _QUORUM:
        return None
    agreeing = np.array(poses)[np.array(sides) == side]
    joints_px = np.median(agreeing, axis=0)
    spread = np.median(np.linalg.norm(agreeing - joints_px, axis=-1), axis=0) / np.ptp(joints_px, axis=0).max()
    joints_px[spread > _AGREEMENT] = np.nan
    return (joints_px, side) if (spread > _AGREEMENT).sum() <= _MOST_UNKNOWN_JOINTS else None


def labelled(photos: list[Photo], python: str) -> Iterator[dict]:
    pictures, sizes, matrices = [], [], []
    for photo in photos:
        image = cv2.imread(str(photo.path), cv2.IMREAD_COLOR_RGB)
        sizes.append(np.array(image.shape[1::-1]))
        matrices.append(view_matrices(photo.box * np.tile(sizes[-1], 2)))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pictures += [
            cv2.warpAffine(image, matrix, (_VIEW_PX, _VIEW_PX), flags=flags, borderMode=cv2.BORDER_REPLICATE)
            for matrix in matrices[-1]
        ]
    found = iter(run_peer(python, "stills-1", pictures)["hands"])
    for photo, size, mine in zip(photos, sizes, matrices, strict=True):
        if not (label := agreed([next(found) for _ in _VIEWS], mine)):
            continue
        joints_px, side = label
        extent = (np.nanmax(joints_px, axis=0) - np.nanmin(joints_px, axis=0)).max()
        if photo.tips is not None:
            off = np.linalg.norm(joints_px[[4, 8]] - photo.tips * size, axis=1)
            if not (off <= _TIP_TOLERANCE * extent).all():
                continue
        joints = [None if np.isnan(joint).any() else joint.round(2).tolist() for joint in joints_px]
        yield {"image": str(photo.path), "joints_px": joints, "side": side, "group": photo.group}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open", type=Path, metavar="OPEN")
    parser.add_argument("out", type=Path, metavar="LABELS")
    parser.add_argument("--mediapipe", required=True, metavar="PYTHON", help="the interpreter that has it")
    options = parser.parse_args()
    for listing in (ti1k, letters, digits):
        name, records = listing.__name__, []
        photos = list(listing(options.open.resolve() / name))
        for start in range(0, len(photos), _PHOTOS_AT_ONCE):
            records += labelled(photos[start : start + _PHOTOS_AT_ONCE], options.mediapipe)
        (options.out / name).mkdir(parents=True, exist_ok=True)
        (options.out / name / "labels.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        print(f"{name}: {len(records)} of {len(photos)} photos", flush=True)


if __name__ == "__main__":
    main()
