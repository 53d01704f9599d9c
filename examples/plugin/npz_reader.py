"""A whole reader, for a folder of recordings. In each, 0.jpg has its labels in 0.npz, and so on.

handspan ingest npz FOLDER --name mine --plugin examples/plugin/npz_reader.py
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handcore.camera import Camera
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample

ORIGIN = Origin("npz", licence="not stated")


def read(source: Path) -> Iterator[Item | Skip]:
    """Labels only: ingest opens the pictures in parallel, and works out the 2D joints, the box and the side."""
    for picture in sorted(source.glob("*/*.jpg"), key=lambda path: (path.parent, int(path.stem))):
        name, recording = picture.relative_to(source).as_posix(), f"npz/{picture.parent.name}"
        if not picture.with_suffix(".npz").exists():
            yield Skip("missing labels", name)
            continue
        with np.load(picture.with_suffix(".npz")) as labels:
            joints_mm, camera = 1000 * labels["joints_m"], Camera.of(labels["K"])
        sample = Sample(
            source=name, group=recording, track=recording, frame=int(picture.stem), joints_mm=joints_mm, camera=camera
        )
        yield Item(sample, str(picture))
