"""Which of users' pictures belong together: their groups, and the clips that their names suggest."""

import re
from pathlib import Path

from handdata.items import Moment
from handspan.readers.pictures import dataset_folder

_CAMERA = re.compile(r"(?<![a-z])(?:webcam|camera|cam|view)[ _-]?(?:[0-9]+|[a-z](?![a-z]))")
# The random part of a name that Label Studio, or a UUID, gave. It has a letter, which a date has not.
_RANDOM = re.compile(r"(?<![0-9a-z])(?=[0-9]*[a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,12}){4}|(?<=/)[0-9a-f]{8}-(?=[a-z])")
_NUMBER = re.compile(r"[0-9]+")


def picture_group(picture: Path, labels: Path) -> str:
    """Names a picture by its path from the dataset's folder on, so that moving that folder changes no split."""
    folder = dataset_folder(labels)
    if ".rf." in picture.name:  # Roboflow's augmented copies of one picture, which may be in any split
        return f"own/{folder.name}/{picture.name.split('.rf.')[0]}"
    inside = picture.is_relative_to(folder)
    return "/".join(["own", *(picture.relative_to(folder.parent).parts if inside else picture.parts[1:][-3:])])


def moment_of(group: str, frame: int | None = None) -> Moment:
    """From a `picture_group`. Pictures of one folder whose names differ only in their numbers are a clip."""
    view = without_camera(group)
    folder, _, name = _RANDOM.sub("", view).rpartition("/")
    stem = name.rpartition(".")[0] or name
    if frame is not None:
        return Moment(f"{folder}/{re.sub(r'[0-9a-f]{8,}|[0-9]+(?=[^0-9]*$)', '', stem)}", (frame,), view, False)
    time = tuple(map(int, _NUMBER.findall(stem)))
    return Moment(f"{folder}/{_NUMBER.sub('0', stem)}" if time else view, time, view, False)


def without_camera(name: str) -> str:
    """The same for `take1/cam0/7.jpg` and `take1/cam1/7.jpg`."""
    return _CAMERA.sub("cam", name.lower())
