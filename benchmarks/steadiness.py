"""What a robot would get from a tracker: limits, turns, the wander of a steady wrist's depth, and the lags.

    python benchmarks/steadiness.py builtin builtin-fast --clip one-hand.mp4 --mhp mhp-val

Wander is the range of the depth in a second during which the wrist is steady: its label's depth stays within 25 mm
or, with no labels, its pixel stays within a tenth of the hand's size. It is compared with what a One Euro filter alone
makes of the same frames. Lag is how far an output trails the unsmoothed one: along the labels' motion for the depth,
and along its own for the rest. The push is the clip's first frame, shrunk and grown as if moved by 30% in 1.5 s.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

import handspan
from handcore.filters import OneEuro, Smoothing
from handcore.hand import Hand
from handcore.predictor import Predictor
from handcore.skeleton import WRIST, hand_length_of
from handspan.evaluation.tables import Table
from video import Clip, cameras_of, run_handspan

_SECOND, _STEADY_MM, _STEADY_SHARE = 30, 25, 0.1


def ranges(values: np.ndarray) -> np.ndarray:
    return np.ptp(sliding_window_view(values, _SECOND, axis=0), axis=-1)


def lag(behind: list[np.ndarray], steps: list[np.ndarray], motions: list[np.ndarray]) -> float:
    """In frames. For each clip: the raw values less the smooth ones, the raw ones' steps, and the true motion."""
    trailing, moved = (sum(map(np.vdot, values, motions)) for values in (behind, steps))
    return float(trailing / moved)


def around(values: np.ndarray, frames: int = 1) -> np.ndarray:
    """Each frame's step, from those on both sides of it, which do not share its noise."""
    padded = np.concatenate([values[:1].repeat(frames, 0), values, values[-1:].repeat(frames, 0)])
    return (padded[2 * frames :] - padded[: -2 * frames]) / (2 * frames)


def angles_of(hands: list[Hand]) -> np.ndarray:
    return np.array([list(hand.angles_deg.values()) for hand in hands])


def measures(model: Predictor, clips: list[Clip], true_depths: list[np.ndarray | None]) -> dict[str, float]:
    limits, found = np.array(list(handspan.ANGLE_LIMITS_DEG.values())).T, {}
    outside, turns, poor, wander, lags = 0, [], [], [], {"depth": [], "angles": [], "rotation": []}
    for clip, truth in zip(clips, true_depths, strict=True):
        both = [run_handspan(model, clip, 1, smooth).hands for smooth in (True, False)]
        kept = [at for at, pair in enumerate(zip(*both, strict=True)) if all(pair)]
        hands, raw = ([each[at] for at in kept] for each in both)
        outside += int(((angles_of(hands) < limits[0] - 1e-9) | (angles_of(hands) > limits[1] + 1e-9)).any(1).sum())
        pairs = (pair for pair in pairwise(both[0]) if all(pair))
        turns += [Rotation.from_matrix(a.wrist_rotation.T @ b.wrist_rotation).magnitude() for a, b in pairs]
        poor += [hand.poor_fit for hand in hands]
        plain = OneEuro(Smoothing())
        filtered = [plain(one.wrist_mm[None], 1 / _SECOND, hand_length_of(one.joints_mm))[0, 2] for one in raw]
        depths = np.array([filtered, *([hand.wrist_mm[2] for hand in each] for each in (hands, raw))]).T
        if truth is None:
            size_px = np.median([np.ptp(hand.joints_px, axis=0).max() for hand in hands])
            steady = ranges(np.array([hand.joints_px[WRIST] for hand in hands])).max(axis=1) < _STEADY_SHARE * size_px
        else:
            steady = ranges(truth[kept]) < _STEADY_MM
            lags["depth"].append((depths[:, 2] - depths[:, 1], around(depths[:, 2]), around(truth[kept])))
        wander += ranges(depths[:, :2])[steady].tolist()
        for name, of in (("angles", angles_of), ("rotation", lambda each: np.array([h.wrist_rotation for h in each]))):
            lags[name].append((of(raw) - of(hands), around(of(raw)), around(of(raw), 3)))
    found |= {"frames": len(poor), "outside the limits": outside, "poor fits": sum(poor)}
    found["largest turn (degrees)"] = float(np.degrees(max(turns)))
    if wander:
        found["steady seconds"] = len(wander)
        found |= dict(zip(("wander, One Euro (mm)", "wander (mm)"), np.median(wander, axis=0).tolist(), strict=True))
    return found | {f"lag of {name}": lag(*map(list, zip(*each, strict=True))) for name, each in lags.items() if each}


def pushed(frame: np.ndarray) -> tuple[Clip, np.ndarray]:
    distances, centre = 1.15 - 0.15 * np.cos(np.arange(180) / 45 * np.pi), np.array(frame.shape[1::-1]) / 2
    moves = (np.c_[np.eye(2) / one, centre * (1 - 1 / one)] for one in distances)
    frames = [cv2.warpAffine(frame, move, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE) for move in moves]
    return Clip(frames, [None] * len(frames)), 1000 * distances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--clip", type=Path, required=True, help="a short video of one hand, at 30 frames a second")
    parser.add_argument("--mhp", type=Path, required=True, help="a folder in MHP's layout")
    options = parser.parse_args()
    clip, cameras = Clip.read(options.clip), cameras_of(options.mhp)
    labels = [np.array([sample.joints_mm[WRIST, 2] for sample in one.samples]) for one in cameras]
    push, distances = pushed(clip.frames[0])
    columns = {}
    for name in options.models:
        model = handspan.load(name, threads=1)
        columns[f"{name}, clip"] = measures(model, [clip], [None])
        columns[f"{name}, MHP"] = measures(model, cameras, labels)
        columns[f"{name}, push"] = {"lag of depth": measures(model, [push], [distances])["lag of depth"]}
    rows = dict.fromkeys(key for column in columns.values() for key in column)
    print(Table(["", *columns], [[key, *(one.get(key, "") for one in columns.values())] for key in rows]).markdown())


if __name__ == "__main__":
    main()
