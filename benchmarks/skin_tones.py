"""Errors by skin tone, on the same rendered hands in each tone. No gloves are worn, and no side is given.

python benchmarks/skin_tones.py builtin builtin-fast
"""

import argparse

import numpy as np

import handspan
from _measured import measured
from handcore.detector import centre_distance, xys_of
from handcore.predictor import Predictor
from handcore.skeleton import tight_box
from handdata.rendering.scene import Scene
from handspan.evaluation.intervals import Units
from handspan.evaluation.tables import Table

_TONES = {"darkest": 0.0, "middle": 0.5, "lightest": 1.0}
_SEED = 2**32 + 2  # above that of any run's renders


def scores(model: Predictor, scene: Scene, picture: np.ndarray) -> list[float]:
    """The error and the side in the hand's own box, and whether the hand is found with none."""
    joints_mm = scene.joints_mm()
    box = tight_box(scene.camera.project(joints_mm))
    [hand] = model.predict(picture, box, scene.camera)
    error_mm = np.linalg.norm(hand.joints_mm - (joints_mm - joints_mm[0]), axis=1).mean()
    found = any(centre_distance(xys_of(tight_box(one.joints_px)), xys_of(box)) < 0.35 for one in model.predict(picture))
    return [error_mm, hand.side == scene.side, found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--hands", type=int, default=100)
    options = parser.parse_args()
    models, rows = {name: handspan.load(name, threads=1) for name in options.models}, []
    units = Units("groups", np.arange(options.hands))
    for tone, value in _TONES.items():
        scenes = [Scene(_SEED, number, without=["gloves"]) for number in range(options.hands)]
        for scene in scenes:
            scene.skin_tone = value
        pictures = [scene.render() for scene in scenes]
        for name, model in models.items():
            columns = np.array([scores(model, *pair) for pair in zip(scenes, pictures, strict=True)]).T
            rows.append([name, tone, *(measured(column, units, share=at > 0) for at, column in enumerate(columns))])
    print(Table(["model", "skin", "MPJPE mm", "side right %", "found %"], rows).markdown())


if __name__ == "__main__":
    main()
