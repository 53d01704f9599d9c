"""A hand's track as a BVH file: centimetres, with x right, y up and z towards the camera, which is at the origin."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np

from handcore.angles import in_own_frame, wrist_rotation
from handcore.hand import Hand
from handcore.skeleton import FINGERS, JOINT_NAMES, JOINTS, Side, bone_lengths, unit

_TO_BVH = np.array([0.1, -0.1, -0.1])
_RECORD = np.dtype([("time_s", float), ("joints", np.float32, (JOINTS, 3))])
_TURNS = "Zrotation Xrotation Yrotation"
_SAMPLED_FRAMES = 1000  # for the skeleton's shape


class BvhWriter:
    """Every track of one video, spooled to disk. A track's skeleton is known only when it has ended."""

    def __init__(self, stem: Path, frame_s: float, file_for: Callable[[Path], Path] = Path) -> None:
        """`file_for` gives the file to write in place of each."""
        self._stem = stem
        self._frame_s = frame_s
        self._file_for = file_for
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
                with self._file_for(Path(f"{self._stem}.{track}-{side}.bvh")).open("w", encoding="ascii") as file:
                    write_bvh(file, records["time_s"], records["joints"], side, self._frame_s)


def write_bvh(file: TextIO, times_s: np.ndarray, joints: np.ndarray, side: Side, frame_s: float) -> None:
    """[N, 21, 3] joints in the file's frame, resampled to one every `frame_s`. At rest the hand is flat."""
    sample = np.array(joints[:: len(joints) // _SAMPLED_FRAMES + 1], float)
    rest = _rest_directions(sample, side)
    offsets = rest * np.median(bone_lengths(sample), axis=0).reshape(5, 4, 1)
    frames = round((times_s[-1] - times_s[0]) / frame_s) + 1
    print(*_hierarchy(offsets), "MOTION", f"Frames: {frames}", f"Frame Time: {frame_s:.8f}", sep="\n", file=file)
    angles = None
    for pose in _resampled(times_s, joints, times_s[0] + np.arange(frames) * frame_s):
        now = _angles(pose, side, rest)
        angles = now if angles is None else np.unwrap([angles, now], period=360, axis=0)[1]
        print(*(f"{value:.4f}" for value in (*pose[0], *angles)), file=file)


def _rest_directions(sample: np.ndarray, side: Side) -> np.ndarray:
    """[5 digits, 4 bones, 3] in the hand's frame: the palm and thumb as measured, and the fingers along y."""
    own = np.median([in_own_frame(one, side) for one in sample], axis=0)
    directions = np.tile([0.0, 1, 0], (5, 4, 1))
    directions[:, 0] = own[1::4]
    directions[0, 1:] = own[2] - own[1]
    return unit(directions)


def _resampled(times_s: np.ndarray, joints: np.ndarray, wanted_s: np.ndarray) -> Iterator[np.ndarray]:
    """Linearly, a pose at a time, since `joints` may be a long file on disk."""
    for position in np.interp(wanted_s, times_s, np.arange(len(times_s))):
        at, share = int(position), position % 1
        yield (1 - share) * joints[at].astype(float) + share * joints[min(at + 1, len(joints) - 1)]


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


def _angles(joints: np.ndarray, side: Side, rest: np.ndarray) -> np.ndarray:
    """[21 * 3] degrees: of the wrist, and then of each joint the smallest turn that aims its bone."""
    rotations = [wrist_rotation(joints, side)]
    bones = np.diff(joints[1:].reshape(5, 4, 3), axis=1, prepend=np.tile(joints[0], (5, 1, 1)))
    for digit_rest, digit_bones in zip(rest, bones, strict=True):
        parent = rotations[0]  # from the parent joint's frame to the file's
        for direction, bone in zip(digit_rest, digit_bones, strict=True):
            rotations.append(_aiming(direction, parent.T @ bone))
            parent = parent @ rotations[-1]
    return _euler_zxy_deg(np.array(rotations)).ravel()


def _aiming(direction: np.ndarray, target: np.ndarray) -> np.ndarray:
    axis = np.cross(direction, target)
    return cv2.Rodrigues(unit(axis) * np.arctan2(np.linalg.norm(axis), direction @ target))[0]


def _euler_zxy_deg(rotations: np.ndarray) -> np.ndarray:
    """The [N, 3] angles with which [N, 3, 3] rotations are Rz Rx Ry. The light install has no SciPy to ask."""
    z = np.arctan2(-rotations[:, 0, 1], rotations[:, 1, 1])
    x = np.arctan2(rotations[:, 2, 1], np.hypot(rotations[:, 0, 1], rotations[:, 1, 1]))
    # With Rz undone, the first row is (cos y, 0, sin y). That holds in gimbal lock too, where z is arbitrary.
    first_row = np.cos(z)[:, None] * rotations[:, 0] + np.sin(z)[:, None] * rotations[:, 1]
    y = np.arctan2(first_row[:, 2], first_row[:, 0])
    return np.degrees(np.stack([z, x, y], axis=1))
