"""A hand's track as a BVH file: centimetres, with x right, y up and z towards the camera, which is at the origin."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from scipy.spatial.transform import Rotation

from handcore.angles import in_own_frame, wrist_rotation
from handcore.hand import Hand
from handcore.skeleton import FINGERS, JOINT_NAMES, JOINTS, Side, bone_lengths

_TO_BVH = np.array([0.1, -0.1, -0.1])
_RECORD = np.dtype([("time_s", float), ("joints", np.float32, (JOINTS, 3))])
_TURNS = "Zrotation Xrotation Yrotation"
_SAMPLED_FRAMES = 1000  # for the skeleton's shape


class BvhWriter:
    """Every track of one video, spooled to disk. A track's skeleton is known only when it has ended."""

    def __init__(self, stem: Path, frame_s: float) -> None:
        self._stem, self._frame_s = stem, frame_s
        self._spool = tempfile.TemporaryDirectory(prefix="handspan-bvh-")
        self._tracks: set[tuple[int | None, Side]] = set()

    def add(self, hands: Sequence[Hand], time_s: float) -> None:
        for hand in hands:
            self._tracks.add((hand.track_id, hand.side))
            with Path(self._spool.name, f"{hand.track_id}-{hand.side}").open("ab") as file:
                file.write(np.array((time_s, (hand.joints_mm + hand.wrist_mm) * _TO_BVH), _RECORD).tobytes())

    def close(self) -> None:
        """Writes STEM.TRACK-SIDE.bvh for each. A track whose side was corrected has a file for each side."""
        with self._spool:
            for track, side in self._tracks:
                records = np.memmap(Path(self._spool.name, f"{track}-{side}"), _RECORD, "r")
                with Path(f"{self._stem}.{track}-{side}.bvh").open("w", encoding="ascii") as file:
                    write_bvh(file, records["time_s"], records["joints"], side, self._frame_s)


def write_bvh(file: TextIO, times_s: np.ndarray, joints: np.ndarray, side: Side, frame_s: float) -> None:
    """[N, 21, 3] joints in the file's frame, resampled to one every `frame_s`. At rest the hand is flat."""
    sample = np.array(joints[:: len(joints) // _SAMPLED_FRAMES + 1], float)
    own = np.median([in_own_frame(one, side) for one in sample], axis=0)
    ways = np.tile([0.0, 1, 0], (5, 4, 1))
    ways[:, 0], ways[0, 1:] = own[1::4], own[2] - own[1]
    ways /= np.maximum(np.linalg.norm(ways, axis=2, keepdims=True), 1e-9)
    offsets = ways * np.median(bone_lengths(sample), axis=0).reshape(5, 4, 1)
    frames = round((times_s[-1] - times_s[0]) / frame_s) + 1
    print(*_hierarchy(offsets), "MOTION", f"Frames: {frames}", f"Frame Time: {frame_s:.8f}", sep="\n", file=file)
    at, before = 0, None
    for frame in range(frames):
        time_s = times_s[0] + frame * frame_s
        while at + 2 < len(times_s) and times_s[at + 1] < time_s:
            at += 1
        share = np.interp(time_s, times_s[at : at + 2], (0, 1)[: len(times_s)])
        pose = (1 - share) * joints[at].astype(float) + share * joints[min(at + 1, len(joints) - 1)]
        angles = _angles(pose, side, ways)
        before = angles if before is None else angles - 360 * np.round((angles - before) / 360)  # no jumps of a turn
        print(*(f"{value:.4f}" for value in (*pose[0], *before)), file=file)


def _hierarchy(offsets: np.ndarray) -> Iterator[str]:
    """Each digit has a joint of its own at the wrist, so that the palm can cup."""
    yield from (
        "HIERARCHY",
        "ROOT wrist",
        "{",
        "  OFFSET 0 0 0",
        f"  CHANNELS 6 Xposition Yposition Zposition {_TURNS}",
    )
    for digit, finger in enumerate(FINGERS):
        heads = [f"JOINT {name}" for name in (f"{finger}_base", *JOINT_NAMES[1 + 4 * digit : 4 + 4 * digit])]
        for depth, (head, offset) in enumerate(zip([*heads, "End Site"], [(0, 0, 0), *offsets[digit]], strict=True), 1):
            body = ["  OFFSET {:.4f} {:.4f} {:.4f}".format(*offset), *[f"  CHANNELS 3 {_TURNS}"] * (depth < 5)]
            yield from ("  " * depth + line for line in (head, "{", *body))
        yield from ("  " * depth + "}" for depth in range(5, 0, -1))
    yield "}"


def _angles(joints: np.ndarray, side: Side, ways: np.ndarray) -> np.ndarray:
    """Of the wrist, and then of each joint: the smallest turn that aims its bone."""
    wrist = Rotation.from_matrix(wrist_rotation(joints, side))
    bones = np.diff(joints[1:].reshape(5, 4, 3), axis=1, prepend=np.tile(joints[0], (5, 1, 1)))
    so_far, turns = Rotation.concatenate([wrist] * 5), []
    for bone in range(4):
        wanted = so_far.apply(bones[:, bone], inverse=True)
        axis = np.cross(ways[:, bone], wanted)
        sine = np.linalg.norm(axis, axis=1, keepdims=True)
        angle = np.arctan2(sine, (ways[:, bone] * wanted).sum(axis=1, keepdims=True))
        turns.append(Rotation.from_rotvec(axis * angle / np.maximum(sine, 1e-12)))
        so_far = so_far * turns[-1]
    with warnings.catch_warnings(action="ignore"):  # of gimbal lock, where the angles are still right
        digits = np.stack([turn.as_euler("ZXY", degrees=True) for turn in turns], axis=1)
        return np.concatenate([wrist.as_euler("ZXY", degrees=True), digits.ravel()])
