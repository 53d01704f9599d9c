"""Running `_mediapipe.py` in MediaPipe's environment, and reading its hands."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from handcore.crop import Crop
from handcore.hand import Hand


def run_peer(python: str, mode: str, pictures: Sequence[np.ndarray]) -> dict:
    with tempfile.TemporaryDirectory() as temporary:
        given, out = Path(temporary, "pictures.npz"), Path(temporary, "found.json")
        np.savez(given, *pictures)
        done = subprocess.run(
            [python, Path(__file__).with_name("_mediapipe.py"), mode, given, out], capture_output=True
        )
        if done.returncode:
            raise SystemExit(done.stderr.decode()[-2000:])
        return json.loads(out.read_text())


def hand_from(found: dict, crop: Crop, joints_crop_px: np.ndarray) -> Hand:
    joints_mm = 1000 * np.subtract(found["metres"], found["metres"][0])
    wrist_mm = crop.wrist_mm(joints_mm, joints_crop_px)
    return Hand(crop.to_source_px(joints_crop_px), crop.to_source_mm(joints_mm), wrist_mm, found["side"])
