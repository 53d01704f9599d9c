"""HO-3D versions 2 and 3, with or without the evaluation labels that were released later."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import WRIST
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.files import find_root, read_json, read_pickle, read_text, reading, shaped

ORIGIN = Origin("ho3d", "non-commercial academic use, no redistribution", "Hampali et al., TU Graz")
_ORDER = [0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20]
_OPENGL_M_TO_OPENCV_MM = np.array([1000.0, -1000.0, -1000.0])
# In these recordings the last digit of a sequence's name is the camera.
_MULTI_CAMERA = {"ABF1", "BB1", "GPMF1", "GSF1", "MDF1", "SB1", "ShSu1", "SiBF1", "SMu4", "MPM1", "AP1"}


def from_native(joints: np.ndarray) -> np.ndarray:
    return joints[_ORDER] * _OPENGL_M_TO_OPENCV_MM


def to_native(joints_mm: np.ndarray) -> np.ndarray:
    return (joints_mm / _OPENGL_M_TO_OPENCV_MM)[np.argsort(_ORDER)]


def read(source: Path) -> Iterator[Item | Skip]:
    root = find_root(source, "HO-3D (train.txt or evaluation.txt)", "train.txt", "evaluation.txt")
    for part, split in (("train", "train"), ("evaluation", "test")):
        listing, released = root / f"{part}.txt", root / f"{part}_xyz.json"
        if not listing.exists():
            continue
        with reading(listing):
            pairs = [line.split("/") for line in read_text(listing).split()]
            frames = sorted((sequence, int(frame), position) for position, (sequence, frame) in enumerate(pairs))
        later = read_json(released) if split == "test" and released.exists() else None
        if later is not None and len(later) != len(frames):
            raise InputError(
                f"{released} has {len(later)} entries and {listing.name} has {len(frames)} lines: "
                "they are for different versions of HO-3D"
            )
        for sequence, frame, position in frames:
            stem = f"{part}/{sequence}/rgb/{frame:04d}"
            name = f"{stem}.png" if (root / f"{stem}.png").exists() else f"{stem}.jpg"
            meta = root / part / sequence / f"meta/{frame:04d}.pkl"
            if not meta.exists():
                yield Skip("missing labels" if (root / name).exists() else "missing picture", name)
                continue
            sample = Sample(
                source=name,
                group=f"ho3d/{sequence[:-1] if sequence[:-1] in _MULTI_CAMERA else sequence}",
                track=f"ho3d/{part}/{sequence}",
                frame=frame,
                position=position,
                split=split,
                side="right",
            )
            with reading(meta):
                labelled = _label(sample, read_pickle(meta), later[position] if later else None)
            yield Item(sample, str(root / name)) if labelled else Skip("the publisher's fit failed", name)


def _label(sample: Sample, meta: dict[str, Any], later: Any) -> bool:
    joints = meta["handJoints3D"] if later is None else later
    if joints is None or meta["camMat"] is None:
        return False
    sample.camera = Camera.of(meta["camMat"])
    if np.size(joints) == 3:
        sample.joints_mm[WRIST] = shaped(joints, "handJoints3D", 3) * _OPENGL_M_TO_OPENCV_MM
    else:
        sample.joints_mm = from_native(shaped(joints, "handJoints3D", 21, 3))
    if meta.get("handBoundingBox") is not None:
        sample.box_px, sample.box_from = shaped(meta["handBoundingBox"], "handBoundingBox", 4), "publisher"
    return True
