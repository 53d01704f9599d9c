"""The fitted hand, `hand_length` and depth pictures, on rendered hands. Boxes, sides and intrinsics are given.

python benchmarks/fit.py builtin builtin-fast
"""

import argparse
import time

import numpy as np

import handspan
from _measured import measured
from handcore.angles import AT_REST
from handcore.predictor import Predictor
from handcore.skeleton import hand_length_of, lengths_of, tight_box
from handdata.rendering.scene import Scene
from handspan.evaluation.intervals import Units
from handspan.evaluation.tables import Table

_SEED = 2027  # which no model trained on, and which chose no setting


def measures(model: Predictor, scene: Scene, rgb: np.ndarray, depth: np.ndarray) -> dict[str, float]:
    truth = scene.joints_mm()
    length_mm, hints = hand_length_of(truth), (tight_box(scene.camera.project(truth)), scene.camera, scene.side)
    known = {"alone": {}, "with hand_length": {"hand_length": length_mm}, "with depth": {"depth": depth}}
    hands = {name: model.predict(rgb, *hints, **more)[0] for name, more in known.items()}
    start = time.perf_counter()
    angles = np.array(list(hands["alone"].angles_deg.values()))
    found = {"Time for the fit (ms)": 1000 * (time.perf_counter() - start)}
    found["Angles (degrees)"] = np.abs(angles - AT_REST - scene.pose()[:20]).mean()
    found["MPJPE of the fit (mm)"] = lengths_of(hands["alone"].fitted_joints_mm - truth + truth[0]).mean()
    found |= {f"MPJPE {name} (mm)": lengths_of(one.joints_mm - truth + truth[0]).mean() for name, one in hands.items()}
    found |= {f"Wrist {name} (mm)": lengths_of(one.wrist_mm - truth[0]) for name, one in hands.items()}
    sizes = {name: hand_length_of(hands[name].fitted_joints_mm) for name in ("alone", "with depth")}
    return found | {f"Length {name} (mm)": abs(size - length_mm) for name, size in sizes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--hands", type=int, default=400)
    options = parser.parse_args()
    models = [handspan.load(name, threads=1) for name in options.models]
    shown = ((one, one.render(), one.depth_picture()) for one in (Scene(_SEED, at) for at in range(options.hands)))
    rows, units = (
        [[measures(model, *one) for model in models] for one in shown],
        Units("rows", np.arange(options.hands)),
    )
    lines = [
        [name, *(measured(np.array([row[at][name] for row in rows]), units) for at in range(len(models)))]
        for name in rows[0][0]
    ]
    print(Table(["mean error", *options.models], lines).markdown())


if __name__ == "__main__":
    main()
