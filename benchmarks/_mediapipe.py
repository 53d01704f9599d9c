"""Runs in MediaPipe's own environment, since it pins NumPy below 2: MODE PICTURES.npz FOUND.json

MODE is `crops`, `stills`, or `video-N` for at most N hands. The last two use its default thresholds.
"""

import json
import sys
import time
from pathlib import Path

import mediapipe
import numpy as np

_TIMED_FRAMES = 5


def hands_in(result: object) -> list[dict]:
    found = (result.multi_hand_landmarks, result.multi_hand_world_landmarks, result.multi_handedness)
    return [
        {
            "shares": [(point.x, point.y) for point in flat.landmark],
            "metres": [(point.x, point.y, point.z) for point in world.landmark],
            "side": "right" if side.classification[0].label == "Left" else "left",  # it expects a mirrored picture
        }
        for flat, world, side in zip(*(one or () for one in found), strict=True)
    ]


def on_pictures(pictures: list[np.ndarray], **options: object) -> dict:
    hands, seconds = [], []
    with mediapipe.solutions.hands.Hands(**options) as solution:
        for picture in pictures:
            start = time.perf_counter()
            result = solution.process(picture)
            seconds.append(time.perf_counter() - start)
            hands.append(hands_in(result))
    return {"hands": hands, "seconds": seconds}


def on_crops(crops: list[np.ndarray]) -> dict:
    solution = mediapipe.solutions.hands.Hands
    with solution(static_image_mode=True, max_num_hands=2, min_detection_confidence=0.3) as finder:
        start = time.perf_counter()
        hands = [hands_in(finder.process(crop)) for crop in crops]
        whole_ms = 1000 * (time.perf_counter() - start) / len(crops)
    # While it tracks one hand, it runs its pose network alone.
    seconds = []
    with solution(max_num_hands=1, min_detection_confidence=0.3) as tracker:
        for crop in [crop for crop, found in zip(crops, hands, strict=True) if found][:8]:
            tracking = [tracker.process(crop).multi_hand_landmarks for _ in range(2)][-1]
            for _ in range(_TIMED_FRAMES if tracking else 0):
                start = time.perf_counter()
                tracker.process(crop)
                seconds.append(time.perf_counter() - start)
    return {"hands": hands, "ms_per_hand": whole_ms, "ms_per_crop": 1000 * float(np.median(seconds))}


def main(mode: str, pictures_path: str, out_path: str) -> None:
    pictures, (kind, _, most) = list(np.load(pictures_path).values()), mode.partition("-")
    options = {"static_image_mode": kind == "stills", "max_num_hands": int(most or 2)}
    found = on_crops(pictures) if kind == "crops" else on_pictures(pictures, **options)
    Path(out_path).write_text(json.dumps({"version": mediapipe.__version__, **found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
