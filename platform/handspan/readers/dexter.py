"""Dexter+Object: five fingertips, for validation only."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from handcore.camera import Camera
from handcore.skeleton import TIPS, known
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.media.photos import SUFFIXES
from handspan.readers.files import find_root, read_text, reading, shaped, visible

ORIGIN = Origin("dexter", "see the publisher's terms", "Sridhar et al., MPI Informatik")
_CAMERA = Camera(587.45209, 600.67456, 325, 249)
_DEPTH_TO_COLOUR = np.array(
    [(0.9999, 0.0034, 0.0161, 19.0473), (-0.0033, 1.0000, -0.0079, -1.8514), (-0.0162, 0.0079, 0.9998, -4.7501)]
)
_INVALID_Z = 32001
_HAND_MM = 150  # fingertips do not span the hand, so the box is made this wide at their depth


def read(source: Path) -> Iterator[Item | Skip]:
    data = find_root(source, "Dexter+Object (data/SEQUENCE/annotations/)", "*/annotations/*3D.txt")
    for sequence in visible(data, "*/"):
        labels = sequence / "annotations" / f"{sequence.name}3D.txt"
        lines = [line for line in read_text(labels).splitlines() if line.strip()] if labels.exists() else []
        pictures = [path for path in visible(sequence / "color") if path.suffix.lower() in SUFFIXES]
        # Line k goes with the k-th picture. Going by its number keeps a gap from shifting the rest.
        numbers = [int("".join(filter(str.isdecimal, picture.stem)) or 0) for picture in pictures]
        first = min([*numbers, 1])
        by_frame = {number - first: picture for number, picture in zip(numbers, pictures, strict=True)}
        for frame, line in zip_longest(range(max(len(lines), max(by_frame, default=-1) + 1)), lines):
            picture = by_frame.get(frame)
            name = picture.relative_to(data.parent).as_posix() if picture else f"{sequence.name}, frame {frame}"
            if picture is None or line is None:
                yield Skip("missing labels" if picture else "missing picture", name)
                continue
            sample = Sample(
                source=name,
                group=f"dexter/{sequence.name}",
                track=f"dexter/{sequence.name}",
                frame=frame,
                split="val",
                side="left",
                camera=_CAMERA,
                box_from="estimated from fingertips",
            )
            with reading(f"{labels}, line {frame + 1}"):
                sample.joints_mm[list(TIPS)] = _tips(line)
            if not known(sample.joints_mm).any():
                yield Skip("no valid fingertip", name)
                continue
            centre = np.nanmean(sample.joints_mm, axis=0)
            corners = centre + np.array([(-1, -1, 0), (1, 1, 0)]) * _HAND_MM / 2
            sample.box_px = _CAMERA.project(corners).ravel()
            yield Item(sample, str(picture))


def _tips(line: str) -> np.ndarray:
    """Labels are in the depth camera's frame, with x and y negated."""
    raw = shaped([point.split(",") for point in line.split(";")[:5]], "the first five points", 5, 3)
    raw[raw[:, 2] == _INVALID_Z] = np.nan
    return (raw * (-1, -1, 1)) @ _DEPTH_TO_COLOUR[:, :3].T + _DEPTH_TO_COLOUR[:, 3]
