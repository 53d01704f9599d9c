"""Handspan's tracker and MediaPipe on whole frames, with no boxes and no sides given.

Each follows at most two hands, which is the default of both. MediaPipe has no identities, so its side stands for one;
it gets the intrinsics as Handspan does, in that its joints are turned from the ray through the hand to the camera's
axes. Errors are over the frames in which both found the hand.

    python -m venv /tmp/mediapipe && /tmp/mediapipe/bin/pip install mediapipe==0.10.21
    python benchmarks/video.py MODEL --clip one-hand.mp4 --mhp mhp-val --mediapipe /tmp/mediapipe/bin/python
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

import handspan
from _peer import hand_from, run_peer
from handcore.camera import Camera
from handcore.crop import Crop, CropSettings
from handcore.detector import centre_distance, xys_of
from handcore.estimator import Prediction
from handcore.hand import Hand
from handcore.images import decode
from handcore.predictor import Predictor
from handcore.skeleton import tight_box
from handdata.items import Item
from handdata.protocols import PROTOCOLS, score
from handdata.sample import Sample
from handspan.evaluation.tables import Table
from handspan.export.runtimes import on_onnx
from handspan.media.video import open_video
from handspan.readers import mhp


@dataclass
class Clip:
    frames: list[np.ndarray]
    times_s: list[float | None]
    samples: list[Sample] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, frames: int | None = None) -> "Clip":
        with open_video(str(path.absolute())) as video:
            return cls(*map(list, zip(*((frame.rgb, frame.time_s) for frame in islice(video, frames)), strict=True)))

    @property
    def camera(self) -> Camera:
        return self.samples[0].camera if self.samples else Camera.assumed(*self.frames[0].shape[1::-1])

    def main_hand(self, at: int, hands: list[Hand]) -> Hand | None:
        """The one on the label, or the first."""
        if not self.samples:
            return hands[0] if hands else None
        labelled = xys_of(self.samples[at].box_px)
        return next(
            (hand for hand in hands if centre_distance(xys_of(tight_box(hand.joints_px)), labelled) < 0.5), None
        )


@dataclass
class Run:
    hands: list[Hand | None] = field(default_factory=list)
    every: list[list[Hand]] = field(default_factory=list)  # all the hands of each frame
    others: int = 0  # frames with any other hand
    seconds: list[float] = field(default_factory=list)

    def add(self, clip: Clip, hands: list[Hand], seconds: float) -> None:
        self.hands.append(clip.main_hand(len(self.hands), hands))
        self.every.append(hands)
        self.others += len(hands) > (self.hands[-1] is not None)
        self.seconds.append(seconds)


def run_handspan(predictor: Predictor, clip: Clip, most: int, smooth: bool = True) -> Run:
    run, tracker = Run(), predictor.tracker(intrinsics=clip.camera, max_hands=most, smooth=smooth)
    for frame, time_s in zip(clip.frames, clip.times_s, strict=True):
        start = time.perf_counter()
        hands = tracker.update(frame, time_s)
        run.add(clip, hands, time.perf_counter() - start)
    return run


def run_mediapipe(python: str, clip: Clip, most: int) -> Run:
    run, found, size = Run(), run_peer(python, f"video-{most}", clip.frames), clip.frames[0].shape[1::-1]
    for seen, seconds in zip(found["hands"], found["seconds"], strict=True):
        hands = []
        for hand in seen:
            joints_px = np.array(hand["shares"]) * size - 0.5
            crop = Crop.around(tight_box(joints_px), clip.camera, CropSettings(224, 1.0))
            hands.append(hand_from(hand, crop, crop.to_crop_px(joints_px)))
        run.add(clip, hands, seconds)
    return run


def following(runs: list[Run]) -> dict[str, float]:
    frames, longest, switches, flips = sum(len(run.hands) for run in runs), 0, 0, 0
    for run in runs:
        hands = [hand for hand in run.hands if hand]
        identities = [hand.track_id or hand.side for hand in hands]
        longest += max(Counter(identities).values(), default=0)
        switches += sum(a != b for a, b in pairwise(identities))
        flips += sum(a.side != b.side for a, b in pairwise(hands))
    tracked, others = sum(hand is not None for run in runs for hand in run.hands), sum(run.others for run in runs)
    counts = {"frames": frames, "tracked": tracked, "one_identity": longest, "switches": switches}
    return counts | {"side_changes": flips, "with_other_hands": others}


def errors(hands: list[Hand | None], samples: list[Sample], shared: list[int]) -> dict[str, float]:
    numbers = score(
        [Prediction(hands[at], {}) for at in shared], [samples[at] for at in shared], PROTOCOLS["default"]
    ).numbers
    right = np.mean([hands[at].side == samples[at].side for at in shared])
    return {key: numbers[key] for key in ("mpjpe_mm", "pa_mpjpe_mm", "error_2d_percent", "accel_mm")} | {"side": right}


def lag_frames(steady: list[Hand | None], raw: list[Hand | None], samples: list[Sample], name: str) -> float:
    """How far the filter trails its input, along the labels' motion. The input's own noise then cancels out."""
    behind = moved = 0.0
    for at in range(1, len(samples) - 1):
        before, now, after = samples[at - 1 : at + 2]
        if now.continues_track(before) and after.continues_track(now) and steady[at] and all(raw[at - 1 : at + 2]):
            motion = getattr(after, name) - getattr(before, name)
            motion = motion - motion[0] if name == "joints_mm" else motion
            behind += np.vdot(getattr(raw[at], name) - getattr(steady[at], name), motion)
            moved += np.vdot(getattr(raw[at + 1], name) - getattr(raw[at - 1], name), motion) / 2
    return behind / moved


def cameras_of(source: Path) -> list[Clip]:
    tracks = defaultdict(list)
    for item in mhp.read(source):
        if isinstance(item, Item):
            item.sample.joints_px = item.sample.camera.project(item.sample.joints_mm)
            item.sample.box_px = tight_box(item.sample.joints_px)
            tracks[item.sample.track].append(item)
    return [
        Clip(
            [decode(Path(item.picture).read_bytes()) for item in items], [None] * len(items), [i.sample for i in items]
        )
        for items in tracks.values()
    ]


def on_clip(predictor: Predictor, clip: Clip, python: str) -> dict[str, dict]:
    runs = {"Handspan": run_handspan(predictor, clip, 2), "MediaPipe": run_mediapipe(python, clip, 2)}
    return {"clip": {name: following([run]) for name, run in runs.items()}}


def on_cameras(predictor: Predictor, clips: list[Clip], python: str) -> dict[str, dict]:
    runs = {
        "Handspan": [run_handspan(predictor, clip, 2) for clip in clips],
        "Handspan, unfiltered": [run_handspan(predictor, clip, 2, smooth=False) for clip in clips],
        "MediaPipe": [run_mediapipe(python, clip, 2) for clip in clips],
    }
    samples = [sample for clip in clips for sample in clip.samples]
    hands = {name: [hand for run in each for hand in run.hands] for name, each in runs.items()}
    shared = [at for at, found in enumerate(zip(*hands.values(), strict=True)) if all(found)]
    pair = hands["Handspan"], hands["Handspan, unfiltered"]
    return {
        "mhp": {name: following(runs[name]) | errors(hands[name], samples, shared) for name in runs},
        "filter": {name: {"lag_frames": lag_frames(*pair, samples, name)} for name in ("joints_mm", "joints_px")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL", help="one with a finder")
    parser.add_argument("--clip", type=Path, required=True, help="a short video with one hand in every frame")
    parser.add_argument("--mhp", type=Path, required=True, help="a folder in MHP's layout")
    parser.add_argument("--mediapipe", required=True, metavar="PYTHON", help="the interpreter that has it")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    predictor, clips = on_onnx(handspan.load(options.model)), cameras_of(options.mhp)
    results = on_clip(predictor, Clip.read(options.clip), options.mediapipe)
    results |= on_cameras(predictor, clips, options.mediapipe)
    if options.json:
        return print(json.dumps(results))
    for title, rows in results.items():
        columns = list(next(iter(rows.values())))
        print(Table([title, *columns], [[name, *row.values()] for name, row in rows.items()]).markdown())


if __name__ == "__main__":
    main()
