"""Runs the model in this folder. It needs NumPy, OpenCV and ONNX Runtime, and nothing else."""

import argparse
import json
from pathlib import Path

from handcore import exported
from handcore.errors import InputError
from handcore.images import decode
from handcore.predictor import Predictor


def load(threads: int = 0) -> Predictor:
    return exported.load(Path(__file__).parent, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints one JSON line for each picture.")
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--box", help="x1,y1,x2,y2 in pixels, tight round the joints")
    parser.add_argument("--intrinsics", help="fx,fy,cx,cy in pixels")
    parser.add_argument("--side", help="left or right")
    parser.add_argument("--hand-length", help="millimetres from the wrist to the middle finger's tip")
    parser.add_argument("--mirrored", action="store_true", help="the pictures are flipped, as selfies are")
    given = parser.parse_args()
    where = ""
    try:
        model = load()
        for path in given.pictures:
            where = f"{path}: "
            hints = (given.box, given.intrinsics, given.side, given.hand_length, given.mirrored)
            hands = model.predict(decode(path.read_bytes()), *hints)
            print(json.dumps({"image": str(path), "model": model.name, "hands": [hand.to_json() for hand in hands]}))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {where}{error}\n")


if __name__ == "__main__":
    main()
