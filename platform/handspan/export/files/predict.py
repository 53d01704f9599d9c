"""Runs the model in this folder. It needs NumPy, OpenCV and ONNX Runtime, and nothing else."""

import argparse
import json
from pathlib import Path

from handcore import exported
from handcore.depth import DEPTH_HELP
from handcore.errors import InputError
from handcore.hints import HINTS, MIN_SCORE, MIN_SCORE_HELP
from handcore.predictor import Predictor


def load(threads: int = 0) -> Predictor:
    return exported.load(Path(__file__).parent, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints one JSON line for each picture.")
    parser.add_argument("pictures", nargs="+", type=Path)
    for name, meaning in HINTS.items():
        action = "store_true" if name == "mirrored" else "store"
        parser.add_argument("--" + name.replace("_", "-"), action=action, help=meaning)
    parser.add_argument("--max-hands", type=int, help="keep only the surest")
    parser.add_argument("--min-score", type=float, default=MIN_SCORE, help=MIN_SCORE_HELP)
    parser.add_argument("--depth", type=Path, help=DEPTH_HELP)
    parser.add_argument("--threads", type=int, default=0, help="by default, every core")
    given = parser.parse_args()
    hints = {name: getattr(given, name) for name in (*HINTS, "max_hands", "min_score", "depth")}
    if given.depth and len(given.pictures) > 1:
        parser.error("--depth is for one picture")
    where = ""
    try:
        model = load(given.threads)
        for path in given.pictures:
            where = f"{path}: "
            hands = model.predict(model.decode(path.read_bytes()), **hints)
            print(json.dumps({"image": str(path), "model": model.name, "hands": [hand.to_json() for hand in hands]}))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {where}{error}\n")


if __name__ == "__main__":
    main()
