"""The error of `wrist_mm`, by what the caller knows. Boxes and sides come from the labels.

python benchmarks/wrist.py builtin mhp-val
"""

import argparse
from collections import defaultdict

import numpy as np

import handspan
from handcore.camera import Camera
from handcore.requests import CropRequest
from handcore.skeleton import WRIST, hand_length_of
from handdata.walk import Walk
from handspan.env.settings import Settings
from handspan.store.datasets import Store
from handspan.store.reading import read_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", help="NAME[:SPLIT], with all 21 joints in 3D")
    given = parser.parse_args()
    predictor = handspan.load(given.model)
    rows = read_rows(Store(Settings.from_environment().storage).open(given.data, ("val", "test")).row_groups)
    truth = np.array([row.sample.joints_mm[WRIST] for row in rows])
    lengths = defaultdict(list)  # a known person's hand is measured once
    for row in rows:
        lengths[row.sample.subject or row.id].append(hand_length_of(row.sample.joints_mm))

    print(f"{len(rows)} hands, {np.linalg.norm(truth, axis=1).mean():.0f} mm from the camera on average")
    for known in ((), ("intrinsics",), ("intrinsics", "hand_length")):
        requests = []
        for row in rows:
            camera = row.camera if "intrinsics" in known else Camera.assumed(*row.size)
            length = float(np.median(lengths[row.sample.subject or row.id])) if "hand_length" in known else None
            requests.append(
                CropRequest.around(row.box_px, camera, predictor.pose.crop, row.pixels, row.sample.side, {}, length)
            )
        predictions = Walk(predictor.pose).predictions(requests, [row.sample for row in rows])
        error = np.array([prediction.hand.wrist_mm for prediction in predictions]) - truth
        whole, across = (np.linalg.norm(error[:, :axes], axis=1).mean() for axes in (3, 2))
        print(
            f"{', '.join(known) or 'nothing':24} {whole:.0f} mm: x and y {across:.0f}, z {abs(error[:, 2]).mean():.0f}"
        )


if __name__ == "__main__":
    main()
