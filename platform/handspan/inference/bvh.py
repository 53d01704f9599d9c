"""A hand's track as a BVH file: centimetres, with x right, y up and z towards the camera, which is at the origin."""

from collections.abc import Iterator
from typing import TextIO

import numpy as np

from handcore.skeleton import FINGERS, JOINT_NAMES
from handspan.inference.takes import Y_UP, Take

_CM = 0.1
_TURNS = "Zrotation Xrotation Yrotation"
_CHUNK = 1024  # frames


def write_bvh(file: TextIO, take: Take, frame_s: float) -> None:
    """Resampled to a frame every `frame_s`. At rest the hand is flat."""
    armature, times_s = take.shape.armature, take.records["time_s"]
    offsets_mm = np.diff(armature.joints_mm[1:].reshape(5, 4, 3), axis=1, prepend=0) * take.flip
    offsets_mm[1:, 1:] = armature.lengths_mm[1:, :, None] * (0, 1, 0)
    frames = round((times_s[-1] - times_s[0]) / frame_s) + 1
    print(*_hierarchy(offsets_mm * _CM), "MOTION", f"Frames: {frames}", sep="\n", file=file)
    print(f"Frame Time: {frame_s:.8f}", file=file)
    places = np.interp(times_s[0] + np.arange(frames) * frame_s, times_s, np.arange(len(times_s)))
    last = np.empty((0, 3 * len(JOINT_NAMES)))
    for start in range(0, frames, _CHUNK):
        records = _between(take.records, places[start : start + _CHUNK])
        angles = _euler_zxy_deg(_rotations(take, records)).reshape(len(records), -1)
        angles = np.unwrap(np.concatenate([last, angles]), period=360, axis=0)[len(last) :]
        np.savetxt(file, np.c_[records["wrist_mm"] * Y_UP * _CM, angles], "%.4f")
        last = angles[-1:]


def _between(records: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The records at fractional places. A blend of two rotations becomes the rotation that is nearest to it."""
    before, share = places.astype(int), places % 1
    blended, after = np.array(records[before]), records[np.minimum(before + 1, len(records) - 1)]
    for name in ("wrist_mm", "rotation", "pose_deg"):
        blended[name] += ((after[name] - blended[name]).T * share).T
    left, _, right = np.linalg.svd(blended["rotation"])
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    blended["rotation"] = left @ right
    return blended


def _hierarchy(offsets: np.ndarray) -> Iterator[str]:
    """Each digit has a joint of its own at the wrist, where a metacarpal would turn."""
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


def _rotations(take: Take, records: np.ndarray) -> np.ndarray:
    """[N, 21, 3, 3]: the wrist's, and then each joint's from its parent's frame."""
    armature = take.shape.armature
    turns = armature.walk(records["pose_deg"]).turns
    turns[:, 1:] = turns[:, 1:] @ armature.frames[1:]  # from straight fingers, and not the rig's curved ones
    rotations = np.tile(np.eye(3), (len(records), 5, 4, 1, 1))
    rotations[:, :, 1:] = take.from_parents(turns)
    return np.concatenate([(Y_UP[:, None] * records["rotation"])[:, None], rotations.reshape(-1, 20, 3, 3)], axis=1)


def _euler_zxy_deg(rotations: np.ndarray) -> np.ndarray:
    """The [..., 3] angles with which [..., 3, 3] rotations are Rz Rx Ry. The light install has no SciPy to ask."""
    z = np.arctan2(-rotations[..., 0, 1], rotations[..., 1, 1])
    x = np.arctan2(rotations[..., 2, 1], np.hypot(rotations[..., 0, 1], rotations[..., 1, 1]))
    # With Rz undone, the first row is (cos y, 0, sin y). That holds in gimbal lock too, where z is arbitrary.
    first_row = np.cos(z)[..., None] * rotations[..., 0, :] + np.sin(z)[..., None] * rotations[..., 1, :]
    y = np.arctan2(first_row[..., 2], first_row[..., 0])
    return np.degrees(np.stack([z, x, y], axis=-1))
