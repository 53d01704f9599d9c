"""DexYCB: one hand that picks up an object, seen by eight cameras."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.hints import checked_side
from handcore.skeleton import JOINTS
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.config.documents import read_yaml
from handspan.env.console import say
from handspan.readers.files import find_root, or_skip, reading, shaped, visible

ORIGIN = Origin("dexycb", "CC BY-NC 4.0", "Chao et al., NVIDIA")
SUBSETS = ("s0", "s1", "s2", "s3")  # the publisher's setups: all seen; unseen subjects, views, or objects
_SEQUENCES = 100  # of each subject: five takes with each of 20 objects
_UNSEEN_VIEWS = {"932122061900": "val", "932122062010": "test"}
_UNSEEN_SUBJECTS = {7: "val", 8: "test", 9: "test"}
_UNSEEN_OBJECTS = {3: "val", 19: "val", 7: "test", 11: "test", 15: "test"}


def read(source: Path, subset: str = SUBSETS[0]) -> Iterator[Item | Skip]:
    root = find_root(source, "DexYCB (folders such as 20200709-subject-01/)", "*-subject-[0-9][0-9]/*/meta.yml")
    if not (root / "calibration").is_dir():
        raise InputError(f"{root} has DexYCB's subjects but no calibration/: unpack calibration.tar.gz beside them")
    camera_of, placements_of = cache(_camera), cache(_placements)
    for folder in visible(root, "*-subject-[0-9][0-9]/"):
        subject, sequences = int(folder.name[-2:]), visible(folder, "*/")
        whole = len(sequences) == _SEQUENCES
        if not whole and subset in ("s0", "s3"):
            say(f"{folder} has {len(sequences)} of its {_SEQUENCES} sequences, so {subset}'s split cannot be applied")
        for place, sequence in enumerate(sequences):
            name = f"dexycb/subject-{subject:02d}/{sequence.name}"
            with reading(sequence / "meta.yml"):
                meta = read_yaml(sequence / "meta.yml")
                side, frames, serials = checked_side(meta["mano_sides"][0]), int(meta["num_frames"]), meta["serials"]
                columns = {"object": meta["ycb_ids"][int(meta["ycb_grasp_ind"])]}
                placements = placements_of(root / f"calibration/extrinsics_{meta['extrinsics']}/extrinsics.yml")
            for serial in serials:
                for frame in range(frames):
                    picture = sequence / serial / f"color_{frame:06d}.jpg"
                    labels, relative = (
                        picture.with_name(f"labels_{frame:06d}.npz"),
                        picture.relative_to(root).as_posix(),
                    )
                    if not labels.exists():
                        yield Skip("missing labels" if picture.exists() else "missing picture", relative)
                        continue
                    [joints_mm] = or_skip(str(labels), _joints, labels, relative)
                    if isinstance(joints_mm, Skip):
                        yield joints_mm
                        continue
                    sample = Sample(
                        source=relative,
                        group=f"{name}/{serial}" if subset == "s2" else name,
                        subject=f"dexycb/subject-{subject:02d}",
                        track=f"{name}/{serial}",
                        frame=frame,
                        split=_split(subset, subject, place if whole else None, serial),
                        side=side,
                        joints_mm=joints_mm,
                        camera=camera_of(root / f"calibration/intrinsics/{serial}_640x480.yml"),
                        capture=name,
                        camera_name=serial,
                        world_to_camera=placements.get(serial),
                        columns=columns,
                    )
                    yield Item(sample, str(picture))


def _split(setup: str, subject: int, place: int | None, serial: str) -> str:
    """`place` is the sequence's among its subject's, where that is known."""
    if setup == "s1":
        return _UNSEEN_SUBJECTS.get(subject, "train")
    if setup == "s2":
        return _UNSEEN_VIEWS.get(serial, "train")
    if place is None:
        return "train"
    if setup == "s3":
        return _UNSEEN_OBJECTS.get(place // 5, "train")
    return "train" if place % 5 < 4 else "val" if subject <= 2 else "test"


def _joints(path: Path, picture: str) -> list[np.ndarray | Skip]:
    try:
        with np.load(path) as labels:
            joints_m = shaped(labels["joint_3d"], "joint_3d", JOINTS, 3)
    except BadZipFile as error:
        raise InputError(str(error)) from error
    return [Skip("no labelled hand in view", picture) if (joints_m == -1).all() else 1000 * joints_m]


def _camera(path: Path) -> Camera:
    with reading(path):
        colour = read_yaml(path)["color"]
        return Camera(float(colour["fx"]), float(colour["fy"]), float(colour["ppx"]), float(colour["ppy"]))


def _placements(path: Path) -> dict[str, np.ndarray]:
    """The file leads from each camera to the master camera, which is the world, in metres."""
    with reading(path):
        given = read_yaml(path)["extrinsics"] if path.exists() else {}
        poses = {serial: shaped(numbers, serial, 12).reshape(3, 4) for serial, numbers in given.items()}
    return {serial: np.c_[pose[:, :3].T, -1000 * pose[:, :3].T @ pose[:, 3]] for serial, pose in poses.items()}
