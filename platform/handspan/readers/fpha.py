"""First-Person Hand Action benchmark, under its cross-subject split."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.files import find_root, read_text, reading, shaped, visible

ORIGIN = Origin("fpha", "non-commercial academic use, no redistribution", "Garcia-Hernando et al., Imperial College")
_ORDER = [0, 1, 6, 7, 8, 2, 9, 10, 11, 3, 12, 13, 14, 4, 15, 16, 17, 5, 18, 19, 20]
_CAMERA = Camera(1395.749023, 1395.749268, 935.732544, 540.681030)
_DEPTH_TO_COLOUR = np.array(
    [
        (0.999988496304, -0.00468848412856, 0.000982563360594, 25.7),
        (0.00469115935266, 0.999985218048, -0.00273845880292, 1.22),
        (-0.000969709653873, 0.00274303671904, 0.99999576807, 3.902),
    ]
)
_TEST_SUBJECTS = {"Subject_2", "Subject_5", "Subject_6"}
_WITHDRAWN = {"Subject_2/close_milk/4", "Subject_2/put_tea_bag/2", "Subject_4/flip_sponge/2"}


def read(source: Path) -> Iterator[Item | Skip]:
    root = find_root(source, "FPHA (Video_files/ and Hand_pose_annotation_v1/)", "Video_files")
    annotations = visible(root, "Hand_pose_annotation_v1*/")
    if not annotations:
        raise InputError(f"{root} has FPHA's Video_files/ but no Hand_pose_annotation_v1/ or ..._v1_1/")
    labels, videos = annotations[-1], root / "Video_files"
    found = {path.relative_to(top).as_posix() for top in (labels, videos) for path in visible(top, "Subject_*/*/*/")}
    for sequence in sorted(found):
        subject, poses = sequence.split("/")[0], _poses(labels / sequence / "skeleton.txt")
        pictured = {int(path.stem[6:]) for path in visible(videos / sequence / "color", "color_*[0-9].jpeg")}
        for frame in sorted(pictured | poses.keys()):
            name = f"Video_files/{sequence}/color/color_{frame:04d}.jpeg"
            if sequence in _WITHDRAWN:
                yield Skip("withdrawn by the publisher", name)
            elif frame not in poses or frame not in pictured:
                yield Skip("missing picture" if frame in poses else "missing labels", name)
            else:
                sample = Sample(
                    source=name,
                    group=f"fpha/{subject}",
                    subject=f"fpha/{subject}",
                    track=f"fpha/{sequence}",
                    frame=frame,
                    split="test" if subject in _TEST_SUBJECTS else "train",
                    side="right",
                    joints_mm=poses[frame],
                    camera=_CAMERA,
                )
                yield Item(sample, str(root / name))


def _poses(path: Path) -> dict[int, np.ndarray]:
    """Colour-camera joints by frame. Some of the publisher's files are empty."""
    poses = {}
    for number, line in enumerate(read_text(path).splitlines() if path.exists() else [], 1):
        if line.strip():
            with reading(f"{path}, line {number}"):
                values = shaped(line.split(), "the line", 64)
            joints = values[1:].reshape(21, 3)[_ORDER]
            poses[int(values[0])] = joints @ _DEPTH_TO_COLOUR[:, :3].T + _DEPTH_TO_COLOUR[:, 3]
    return poses
