"""Stereo Hand Pose Tracking Benchmark: both Bumblebee (BB) views and the RealSense (SK) colour camera."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import RING_MCP, WRIST
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.files import find_root, read_mat, reading, visible

ORIGIN = Origin("stb", "MIT (the publisher's repository)", "Zhang et al., ICIP 2017")
_ORDER = [0, 17, 18, 19, 20, 13, 14, 15, 16, 9, 10, 11, 12, 5, 6, 7, 8, 1, 2, 3, 4]
_BB = Camera(822.79041, 822.79041, 318.47345, 250.31296)
_SK = Camera(607.92271, 607.88192, 314.78337, 236.42484)
# For each rig's views: the camera, and its rotation and position in the frame that the labels are in.
_VIEWS: dict[str, dict[str, tuple[Camera, tuple[float, ...], tuple[float, ...]]]] = {
    "BB": {"BB_left": (_BB, (0, 0, 0), (0, 0, 0)), "BB_right": (_BB, (0, 0, 0), (120.054, 0, 0))},
    "SK": {"SK_color": (_SK, (0.00531, -0.01196, 0.00301), (-24.0381, -0.4563, -1.2326))},
}


def read(source: Path) -> Iterator[Item | Skip]:
    root = find_root(source, "STB (labels/B1Counting_BB.mat and the like)", "labels/B*_BB.mat", "labels/B*_SK.mat")
    for path in visible(root / "labels", "B*_[BS][BK].mat"):
        sequence, rig = path.stem.rsplit("_", 1)
        poses = _poses(path)
        folder = f"images/{sequence}" if (root / "images" / sequence).exists() else sequence
        for view, (camera, rvec, position) in _VIEWS[rig].items():
            rotation = cv2.Rodrigues(np.array(rvec, dtype=float))[0].T
            seen = (poses - position) @ rotation.T
            for frame, joints_mm in enumerate(seen):
                name = f"{folder}/{view}_{frame}.png"
                sample = Sample(
                    source=name,
                    group=f"stb/{sequence}",
                    track=f"stb/{sequence}/{view}",
                    frame=frame,
                    split="test" if sequence.startswith("B1") else "train",
                    side="left",
                    joints_mm=joints_mm,
                    camera=camera,
                    capture=f"stb/{sequence}/{rig}",
                    camera_name=view,
                    world_to_camera=np.c_[rotation, -rotation @ position],
                    wrist_from="ring_mcp + 2 (palm - ring_mcp)",
                )
                yield Item(sample, str(root / name)) if (root / name).exists() else Skip("missing picture", name)


def _poses(path: Path) -> np.ndarray:
    with reading(path):
        native = np.atleast_3d(read_mat(path)["handPara"]).astype(float)
        if native.shape[:2] != (3, 21):
            raise InputError(f"handPara has shape {native.shape}, not (3, 21, frames)")
    poses = native.transpose(2, 1, 0)[:, _ORDER]
    poses[:, WRIST] = poses[:, RING_MCP] + 2 * (poses[:, WRIST] - poses[:, RING_MCP])  # joint 0 is the palm
    return poses
