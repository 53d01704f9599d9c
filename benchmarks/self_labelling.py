"""What labelling MHP's pictures, and fine-tuning on them, does for one camera: MHP-TRAIN WORK --data mhp-val rhd

None of the sensor's labels is used but to score. Datasets and runs that the store has under these names are reused.
"""

import argparse
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from _rigs import RATE, json_lines, mhp_rig, printed
from handspan.env.names import natural_key
from handspan.env.settings import Settings
from handspan.media.photos import decode_photo
from handspan.media.video import VideoWriter
from handspan.store.datasets import Store


def video_of(pictures: Path) -> Path:
    path = pictures.parent.with_name(f"{pictures.name}.mp4")
    with closing(VideoWriter(path, Fraction(RATE))) as video:
        for frame, picture in enumerate(sorted(pictures.iterdir(), key=natural_key)):
            video.write(decode_photo(picture.read_bytes()), frame / RATE)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--data", nargs="+", default=["mhp-val"])
    parser.add_argument("--footage", nargs="+", default=["rig", "one-camera"], choices=["rig", "one-camera"])
    given = parser.parse_args()
    rig, store = mhp_rig(given.source, given.work / "rig"), Store(Settings.from_environment().storage)
    models = [given.model]
    for name in given.footage:
        if not store.versions(name):
            footage = rig.folder if name == "rig" else video_of(rig.folder / rig.cameras[0].name)
            print(printed("label", footage, "--calibration", rig.calibration(), "--name", name, "--model", given.model))
        [run] = json_lines(
            "train", "finetune", f"init_from={given.model}", f"data.train={name}", f"run.name={name}", "--local"
        )
        models.append(f"{name}={run['model']}")
    data = [word for name in given.data for word in ("--data", name)]
    print(printed("evaluate", *models, *data, "--no-log"))


if __name__ == "__main__":
    main()
