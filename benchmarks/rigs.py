"""World joints against MediaPipe triangulated, and `calibrate` against known cameras: MHP-FOLDER WORK

Both are given the same pictures and cameras, and are scored on the moments in which MediaPipe has two views.
"""

import argparse
import resource
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from _peer import run_peer
from _rigs import RATE, KnownRig, json_lines, mhp_rig, rendered_rig
from handcore.calibration import Calibration
from handcore.skeleton import hand_length_of, unit
from handcore.triangulation import nearest_points
from handspan.media.calibrations import read_calibrations
from handspan.media.footage import find_rig

_LATE = (5, 0, 12.5, 21)  # frames
_FOUND_MM = 60


def child_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def peers_rays(python: str, rig: KnownRig) -> tuple[np.ndarray, float]:
    """[cameras, moments, hands, 21, 3] in the world, and CPU seconds. The truth matches its hands across views."""
    recording, rays, began = find_rig(str(rig.folder), rig.cameras), [], child_seconds()
    for camera, footage in zip(rig.cameras, recording.footage, strict=True):
        found = run_peer(python, f"video-{rig.joints_mm.shape[1]}", [frame.rgb for frame in footage.frames()])["hands"]
        own = np.full(rig.joints_mm.shape, np.nan)
        for moment, hands in enumerate(found):
            for hand in hands:
                pixels = np.array(hand["shares"]) * camera.size - 0.5
                misses = np.linalg.norm(camera.project(rig.joints_mm[moment]) - pixels, axis=-1).mean(axis=1)
                if misses.min() < 0.5 * np.ptp(pixels, axis=0).max():
                    own[moment, misses.argmin()] = unit(camera.camera.rays(pixels)) @ camera.pose[:, :3]
        rays.append(own)
    return np.array(rays), child_seconds() - began


def peers_errors(rig: KnownRig, rays: np.ndarray, chosen: list[int]) -> np.ndarray:
    flat = rays[chosen].reshape(len(chosen), -1, 3)
    seen = np.isfinite(flat[..., 0])
    joints = nearest_points(np.array([rig.cameras[at].centre for at in chosen]), np.nan_to_num(flat), seen * 1.0)
    joints[seen.sum(axis=0) < 2] = np.nan
    return np.linalg.norm(joints.reshape(rig.joints_mm.shape) - rig.joints_mm, axis=-1).mean(axis=-1)


def our_errors(model: str, rig: KnownRig, chosen: list[int]) -> tuple[np.ndarray, float]:
    """[moments, hands], for the surest hands, as many as there are; and CPU seconds."""
    errors, began = np.full(rig.joints_mm.shape[:2], np.nan), child_seconds()
    options = ("--unit", "mm", "--no-sync", "--max-hands", errors.shape[1], "--threads", 1)
    for line in json_lines("predict", model, rig.folder, "--calibration", rig.calibration(chosen), *options):
        if joints := [hand["joints_world_mm"] for hand in line["hands"]]:
            misses = np.array(joints)[:, None] - rig.joints_mm[line["frame"]]
            errors[line["frame"]] = np.linalg.norm(misses, axis=-1).mean(axis=-1).min(axis=0)
    return errors, child_seconds() - began


def compare(title: str, rig: KnownRig, pairs: Sequence[Sequence[int]], model: str, python: str) -> None:
    rays, peers_seconds = peers_rays(python, rig)
    for chosen in map(list, (range(len(rig.cameras)), *pairs)):
        theirs, (ours, seconds) = peers_errors(rig, rays, chosen), our_errors(model, rig, chosen)
        both, moments = np.isfinite(theirs + ours), len(ours)
        peers_ms = 1000 * peers_seconds * len(chosen) / len(rig.cameras) / moments
        print(
            f"| {title} | {' '.join(str(at + 1) for at in chosen)} | {both.sum()} | {theirs[both].mean():.1f} "
            f"| {ours[both].mean():.1f} | {(theirs < _FOUND_MM).mean():.0%} | {(ours < _FOUND_MM).mean():.0%} "
            f"| {peers_ms:.0f} | {1000 * seconds / moments:.0f} |",
            flush=True,
        )


def calibrate(title: str, rig: KnownRig, late: Sequence[float], model: str) -> None:
    """The worst over all pairs of cameras. Of the true calibration, the command reads only the lenses."""
    out, length_mm = rig.folder.with_suffix(".found.toml"), np.median(hand_length_of(rig.joints_mm))
    options = ("--hand-length", round(length_mm), "--model", model, "--threads", 1)
    json_lines("calibrate", rig.folder, "--intrinsics", rig.calibration(), "--out", out, *options)
    found, degrees, shares = read_calibrations(out), [], []

    def between(cameras: Sequence[Calibration], a: int, b: int) -> tuple[np.ndarray, float]:
        first, second = cameras[a], cameras[b]
        return second.pose[:, :3] @ first.pose[:, :3].T, np.linalg.norm(first.centre - second.centre)

    for pair in combinations(range(len(found)), 2):
        (turn, distance), (true_turn, true_distance) = between(found, *pair), between(rig.cameras, *pair)
        degrees.append(np.degrees(np.linalg.norm(cv2.Rodrigues(turn @ true_turn.T)[0])))
        shares.append(abs(distance / true_distance - 1))
    frames = np.ptp([RATE * one.time_offset_s - lag for one, lag in zip(found, late, strict=True)])
    print(f"| {title} | {max(degrees):.1f} | {max(shares):.1%} | {frames:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--mediapipe", metavar="PYTHON", help="compare with it; without this, calibrate")
    parser.add_argument("--seed", type=int, default=7, help="of the rendered rig; settings were chosen on 0 to 3")
    parser.add_argument("--moments", type=int, default=90, help="of the rendered rig; 0 for none")
    given = parser.parse_args()
    mhp, studio = mhp_rig(given.source, given.work / given.source.name), given.work / "studio"
    if given.mediapipe:
        print("| Rig | Cameras | Hands | MediaPipe, mm | Ours | MediaPipe found | Ours | MediaPipe, CPU ms | Ours |")
        compare(given.source.name, mhp, list(combinations(range(4), 2)), given.model, given.mediapipe)
        if given.moments:
            compare("rendered", rendered_rig(given.seed, studio, given.moments), [(1, 2)], given.model, given.mediapipe)
    else:
        print("| Rig | Degrees | Distance | Frames |")
        calibrate(given.source.name, mhp, [0] * 4, given.model)
        if given.moments:
            calibrate("rendered", rendered_rig(given.seed, studio, given.moments, _LATE), _LATE, given.model)


if __name__ == "__main__":
    main()
