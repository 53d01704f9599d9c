"""Rendered Handpose Dataset. As in its benchmark, a picture gives one hand: the one with more mask pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.images import decode
from handcore.skeleton import Side
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.files import find_root, read_mat, read_pickle, reading, shaped

ORIGIN = Origin(
    "rhd", "research only, no commercial use", "Zimmermann and Brox, University of Freiburg", synthetic=True
)
_ORDER = [0, 4, 3, 2, 1, 8, 7, 6, 5, 12, 11, 10, 9, 16, 15, 14, 13, 20, 19, 18, 17]
_PARTS = {"training": "train", "evaluation": "test"}


def read(source: Path) -> Iterator[Item | Skip]:
    markers = [f"{part}/anno_{part}.*" for part in _PARTS]
    root = find_root(source, "RHD (training/ or evaluation/, with anno_*.pickle or anno_*.mat)", *markers)
    for part, split in _PARTS.items():
        pickled, mat = (root / part / f"anno_{part}.{suffix}" for suffix in ("pickle", "mat"))
        if not (pickled.exists() or mat.exists()):
            continue
        with reading(pickled if pickled.exists() else mat):
            labels = read_pickle(pickled) if pickled.exists() else _frames(read_mat(mat))
            for number, label in sorted(labels.items()):
                yield _item(root, part, split, number, label)


def _frames(variables: dict[str, Any]) -> dict[int, Any]:
    return {int(name.removeprefix("frame")): label for name, label in variables.items() if name.startswith("frame")}


def _item(root: Path, part: str, split: str, number: int, label: dict[str, Any]) -> Item | Skip:
    name = f"{part}/color/{number:05d}.png"
    if not (root / name).exists():
        return Skip("missing picture", name)
    try:
        mask = decode((root / part / f"mask/{number:05d}.png").read_bytes())[..., 0]
    except (OSError, InputError):
        return Skip("missing or unreadable mask", name)
    left, right = (((mask >= first) & (mask <= last)).sum() for first, last in ((2, 17), (18, 33)))
    side: Side = "left" if left > right else "right"
    rows = [row + (21 if side == "right" else 0) for row in _ORDER]
    sample = Sample(
        source=name,
        group=f"rhd/{part}/{number}",
        split=split,
        side=side,
        # The flag beside each pixel says whether it is in the frame; the label holds either way.
        joints_px=shaped(label["uv_vis"], f"uv_vis of {number}", 42, 3)[rows, :2],
        joints_mm=shaped(label["xyz"], f"xyz of {number}", 42, 3)[rows] * 1000,
        camera=Camera.of(label["K"]),
    )
    return Item(sample, str(root / name))
