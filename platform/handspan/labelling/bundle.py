"""A rig's poses and starts from a waving hand.

Each camera's own 3D hands place it roughly, by a rigid fit at the lag that fits best. Bundle adjustment of the 2D
joints then refines the poses, the rays' gaps refine the lags, and the hand's length gives the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from handcore.calibration import Calibration
from handcore.errors import InputError
from handcore.skeleton import JOINTS, TIPS, WRIST, hand_length_of, unit
from handcore.triangulation import across, nearest_points
from handspan.inference.sightings import overlap, seen
from handspan.inference.syncing import in_step, lags_to_try

_OUTLINE = [WRIST, *TIPS]
_MOST_HANDS = 160  # in the adjustment
_STRAY_MM = 160.0  # a camera's own hand that lies this far from the others' is another, or a mistake
_NOISE_MM = 4.0
_OUTLIER_TIMES = 3.0  # the median miss
_DEPTH_WEIGHT = 0.08  # of a camera's own depths within the hand, beside its rays
_MOST_MISS_MM = 10.0


@dataclass(frozen=True)
class Calibrated:
    cameras: list[Calibration]  # in millimetres, in the first camera's frame
    misses_mm: list[float]  # the median distance from each one's rays to the joints
    hands: list[int]  # that each shared with another
    hand_length_mm: float
    synced: bool  # whether the hand's motion showed every start


def calibrated(
    cameras: Sequence[Calibration], sightings: np.ndarray, rate: float, hand_length_mm: float | None, sync: bool
) -> Calibrated:
    """With no `hand_length_mm`, the scale is that of the hand as the model sees it."""
    cameras, lags = _rough(cameras, sightings, sync)
    cameras, synced = _Bundle(cameras, _shared(cameras, sightings, lags)).adjusted(), True
    for _ in range(2 if sync else 0):
        before, (lags, synced) = lags, in_step(cameras, sightings, lags, keeps_stated=False)
        if np.abs(lags - before).max() > 0.05:
            cameras = _Bundle(cameras, _shared(cameras, sightings, lags)).adjusted()
    own = _shared(cameras, sightings, lags)
    joints, misses = _Bundle(cameras, own).triangulated()
    misses_mm = np.nanmedian(misses, axis=1)
    if not (misses_mm < _MOST_MISS_MM).all():
        worst = int(np.nan_to_num(misses_mm, nan=np.inf).argmax())
        raise InputError(
            f"no pose fits camera {cameras[worst].name}: its rays miss the joints by {misses_mm[worst]:.0f} mm. Check "
            "its intrinsics, that it stood still and is not mirrored, and that the footage is of one take"
        )
    length_mm = hand_length_mm or float(np.nanmedian(hand_length_of(own)))
    scale = length_mm / np.median(hand_length_of(joints[np.isfinite(misses).any(axis=0)]))
    cameras = [replace(one.scaled(scale), time_offset_s=lag / rate) for one, lag in zip(cameras, lags, strict=True)]
    return Calibrated(cameras, misses_mm.tolist(), seen(own).sum(axis=1).tolist(), length_mm, synced)


def _rough(cameras: Sequence[Calibration], sightings: np.ndarray, sync: bool) -> tuple[list[Calibration], np.ndarray]:
    """From the first camera outwards, the one that fits a placed camera best is placed next."""
    poses, lags, newest = {0: np.eye(4)}, np.zeros(len(cameras)), 0
    fits: list[tuple[float, int, int, int, np.ndarray]] = []
    outlines = sightings[..., _OUTLINE, :]
    while waiting := [at for at in range(len(cameras)) if at not in poses]:
        for at in waiting:
            for lag in lags_to_try(outlines[newest], outlines[at]):
                if (sync or lag == 0) and (fit := _rigid_fit(*overlap(outlines[newest], outlines[at], lag))):
                    fits.append((fit[0], at, newest, lag, fit[1]))
        if not (fits := [fit for fit in fits if fit[1] in waiting]):
            counts = ", ".join(
                f"{one.name} in {seen(own).any(axis=1).sum()}" for one, own in zip(cameras, sightings, strict=True)
            )
            raise InputError(
                f"too few frames show the same hand to camera {cameras[waiting[0]].name} and to another. A hand was "
                f"seen by {counts}. Wave one hand for ten seconds where all the cameras see it"
            )
        _, newest, beside, lag, pose = min(fits, key=lambda fit: fit[0])
        poses[newest], lags[newest] = pose @ poses[beside], lags[beside] + lag
    return [replace(one, world_to_camera=poses[at][:3]) for at, one in enumerate(cameras)], lags - lags.min()


def _rigid_fit(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray] | None:
    """The motion from one camera's hands to the other's, and its miss as a share of how much the hands moved."""
    both = seen(first) & seen(second)
    if both.sum() < 5:
        return None
    moved = np.concatenate(
        [own[has] - own[has].mean(axis=0) for own, has in zip(first.swapaxes(0, 1), both.T, strict=True) if has.any()]
    )
    ours, theirs = first[both].reshape(-1, 3), second[both].reshape(-1, 3)
    weights = np.ones(len(ours))
    for _ in range(3):
        here, there = (np.average(points, axis=0, weights=weights) for points in (ours, theirs))
        turn = Rotation.align_vectors(theirs - there, ours - here, weights)[0].as_matrix()
        misses = np.linalg.norm((ours - here) @ turn.T - (theirs - there), axis=1)
        weights = 1 / (1 + (misses / (np.median(misses) + 1e-6)) ** 2)
    pose = np.vstack([np.column_stack([turn, there - turn @ here]), (0, 0, 0, 1)])
    return float(np.median(misses) / (np.median(np.linalg.norm(moved, axis=-1)) + 1e-6)), pose


def _shared(cameras: Sequence[Calibration], sightings: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """[cameras, hands, 21, 3]: hands that two cameras or more saw at one instant, each in its camera's frame."""
    length = sightings.shape[1]
    padded = np.concatenate([sightings, np.full_like(sightings[:, :1], np.nan)], axis=1)
    own = []
    for rows, lag in zip(padded, lags, strict=True):
        times = np.arange(length + round(lags.max())) - lag
        before, after = (
            np.where((at >= 0) & (at < length), at, length).astype(int) for at in (np.floor(times), np.ceil(times))
        )
        own.append(rows[before] + (rows[after] - rows[before]) * (times % 1)[:, None, None, None])
    hands = np.reshape(own, (len(cameras), -1, JOINTS, 3))
    hands = hands[:, seen(hands).sum(axis=0) > 1]
    centres = np.array([one.to_world(points.mean(axis=1)) for one, points in zip(cameras, hands, strict=True)])
    hands[np.linalg.norm(centres - np.nanmedian(centres, axis=0), axis=-1) > _STRAY_MM] = np.nan
    return hands[:, seen(hands).sum(axis=0) > 1]


class _Bundle:
    """Only the poses are unknowns: for any poses, the joints are the points nearest to their rays."""

    def __init__(self, cameras: Sequence[Calibration], own: np.ndarray) -> None:
        if lonely := [one.name for one, count in zip(cameras, seen(own).sum(axis=1), strict=True) if count < 3]:
            raise InputError(f"camera {lonely[0]} never agrees with another on where a hand is. Check its intrinsics")
        evenly = [np.flatnonzero(has)[:: has.sum() * len(own) // (2 * _MOST_HANDS) + 1] for has in seen(own)]
        own = own[:, np.unique(np.concatenate(evenly))]
        own = own[:, :: own.shape[1] // (2 * _MOST_HANDS) + 1]
        self._cameras, self._weights = cameras, seen(own).astype(float)
        own = np.nan_to_num(own, nan=1.0)
        self._rays, self._distances = unit(own), np.linalg.norm(own, axis=-1)
        self._poses = np.array([(*cv2.Rodrigues(one.pose[:, :3])[0].ravel(), *one.centre) for one in cameras])

    def adjusted(self) -> list[Calibration]:
        """Twice, the second time without the hands that missed by far."""
        for _ in range(2):
            start = self._poses[1:].ravel()
            found = least_squares(
                self._residuals, start, loss="soft_l1", f_scale=_NOISE_MM, x_scale="jac", ftol=1e-4, max_nfev=25
            )
            self._poses[1:] = found.x.reshape(-1, 6)
            misses = self.triangulated()[1]
            self._weights *= misses < _OUTLIER_TIMES * np.nanmedian(misses)
            self._weights *= self._weights.sum(axis=0) > 1
        turns = Rotation.from_rotvec(self._poses[:, :3]).as_matrix()
        poses = np.concatenate([turns, -turns @ self._poses[:, 3:, None]], axis=2)
        return [replace(one, world_to_camera=pose) for one, pose in zip(self._cameras, poses, strict=True)]

    def triangulated(self) -> tuple[np.ndarray, np.ndarray]:
        """[hands, 21, 3] joints; and [cameras, hands] median misses in millimetres, NaN where unseen."""
        joints, misses, _ = self._solved(self._poses)
        return joints, np.where(self._weights > 0, np.median(np.linalg.norm(misses, axis=-1), axis=-1), np.nan)

    def _solved(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The joints; and, at the scale that each camera sees by itself, its rays' misses and the joints' distances."""
        rays, centres = self._rays @ Rotation.from_rotvec(poses[:, :3]).as_matrix()[:, None], poses[:, 3:]
        flat = nearest_points(centres, rays.reshape(len(rays), -1, 3), self._weights.repeat(JOINTS, axis=1))
        joints = flat.reshape(-1, JOINTS, 3)
        offsets = joints - centres[:, None, None]
        distances = np.linalg.norm(offsets, axis=-1)
        scales = (self._distances.mean(axis=-1) / (distances.mean(axis=-1) + 1e-9))[..., None]
        return joints, across(rays, offsets) * scales[..., None], distances * scales

    def _residuals(self, unknowns: np.ndarray) -> np.ndarray:
        poses = np.vstack([self._poses[0], unknowns.reshape(-1, 6)])
        _, misses, distances = self._solved(poses)
        used = self._weights > 0
        # The rays alone leave the scale free, so the rig keeps its size.
        growth = np.linalg.norm(poses[:, 3:]) - np.linalg.norm(self._poses[:, 3:])
        return np.r_[misses[used].ravel(), _DEPTH_WEIGHT * (distances - self._distances)[used].ravel(), growth]
