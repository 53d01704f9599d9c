"""Multiview 3D Hand Pose, version 2: four webcams and a Leap Motion sensor."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from handcore.camera import Camera
from handcore.skeleton import MIDDLE_MCP, WRIST
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.files import find_root, read_pickle, read_text, reading, shaped, visible

ORIGIN = Origin("mhp", "BSD", "Gomez-Donoso, Orts-Escolano and Cazorla, University of Alicante")
CAMERA = Camera(614.878, 615.479, 313.219, 231.288, (0.092701, -0.175877, -0.0035687, -0.00302299, 0.0))
NAMES = (
    "PALM_POSITION",
    *(
        f"{finger}_{joint}"
        for finger in ("TH", "F4", "F3", "F2", "F1")
        for joint in ("KNU1_B", "KNU1_A", "KNU2_A", "KNU3_A")
    ),
)
# The labels have the palm's centre and no wrist. This factor lands 14 mm, on average, from the wrist that
# MediaPipe's four views triangulate.
_WRIST_REACH = 3.6


def read(source: Path) -> Iterator[Item | Skip]:
    # augmented_samples/ repeats the same labels, so only annotated_frames/ is read.
    root = find_root(source, "MHP version 2 (annotated_frames/ and calibrations/)", "annotated_frames")
    for sequence in visible(root / "annotated_frames", "data_*/"):
        poses = {path.name.split("_")[0]: _pose(path) for path in visible(sequence, "*_joints.txt")}
        views: dict[str, list[tuple[str, Path]]] = {}
        for picture in visible(sequence, "*_webcam_*"):
            if match := re.fullmatch(r"([0-9]+)_(webcam_[0-9]+)\.jpe?g", picture.name, re.IGNORECASE):
                views.setdefault(match[2], []).append((match[1], picture))
        for webcam, frames in sorted(views.items()):
            placement = _placement(root / "calibrations" / sequence.name / webcam)
            for frame, picture in frames:
                name, pose = picture.relative_to(root).as_posix(), poses.get(frame)
                if placement is None or pose is None:
                    reason = "incomplete joints file" if frame in poses else "missing joints file"
                    yield Skip("missing calibration" if placement is None else reason, name)
                    continue
                sample = Sample(
                    source=name,
                    group=f"mhp/{sequence.name}",
                    track=f"mhp/{sequence.name}/{webcam}",
                    frame=int(frame),
                    side="right",
                    joints_mm=pose @ placement[0].T + placement[1],
                    camera=CAMERA,
                    capture=f"mhp/{sequence.name}",
                    camera_name=webcam,
                    world_to_camera=np.column_stack(placement),
                    labeller="sensor",
                    wrist_from=f"middle_mcp + {_WRIST_REACH} (palm - middle_mcp)",
                )
                yield Item(sample, str(picture))


def _pose(path: Path) -> np.ndarray | None:
    """Joints in the sensor's frame; None if the file lacks some."""
    rows = {words[0].upper(): words[1:] for line in read_text(path).splitlines() if (words := line.split())}
    if any(len(rows.get(name, ())) != 3 for name in NAMES):
        return None
    with reading(path):
        joints = np.array([rows[name] for name in NAMES], dtype=float)
    joints[WRIST] = joints[MIDDLE_MCP] + _WRIST_REACH * (joints[WRIST] - joints[MIDDLE_MCP])
    return joints


def _placement(folder: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """The rotation and translation from the sensor's frame to a webcam's."""
    paths = [folder / "rvec.pkl", folder / "tvec.pkl"]
    if not all(path.exists() for path in paths):
        return None
    with reading(folder):
        rvec, tvec = (shaped(read_pickle(path), path.name, 3) for path in paths)
    return cv2.Rodrigues(rvec)[0], tvec
