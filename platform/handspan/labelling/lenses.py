"""The intrinsics that `handspan calibrate` is given for a rig's cameras."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from handcore.calibration import Calibration
from handcore.errors import InputError
from handcore.hints import Hints
from handspan.media.calibrations import SUFFIXES, NoCameraError, camera_named, read_calibrations


def lens_of(numbers: str) -> Calibration:
    hints = Hints.of(intrinsics=numbers)
    assert hints.camera
    return Calibration("", hints.camera, hints.camera_size)


def lenses_for(names: Sequence[str], given: Sequence[str], rig: str) -> list[Calibration]:
    """Each of `given` is numbers, a file or a folder of files, after an optional `NAME=`; by default, the rig's folder.

    A file's only camera goes by the file's name too. One lens that names no camera is that of them all.
    """
    lenses = [lens for text in given or [rig] for lens in _lenses(text, names)]
    for_all = lenses[0] if len(lenses) == 1 and not any(camera_named(name, lenses) for name in names) else None
    found = {name: for_all or camera_named(name, lenses) for name in names}
    if missing := [name for name, lens in found.items() if lens is None]:
        raise InputError(
            f"there are no intrinsics for {', '.join(missing)}. Give --intrinsics fx,fy,cx,cy, or --calibration with a "
            "file for each camera that is named after it; `handspan calibrate VIDEO --chessboard 9x6` makes one"
        )
    return [Calibration(name, lens.camera, lens.size) for name, lens in found.items() if lens]


def _lenses(text: str, names: Sequence[str]) -> list[Calibration]:
    name, _, rest = text.partition("=")
    if name in names and rest:
        return [replace(one, name=name) for one in _lenses(rest, ())]
    path = Path(text).expanduser()
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
        found = {one.name: one for file in files for one in _in_file(file, names, alone=False)}
        return list(found.values())
    if path.is_file() or path.suffix.lower() in SUFFIXES:
        return _in_file(path, names, alone=True)
    return [] if text.lower().startswith("s3://") else [lens_of(text)]


def _in_file(path: Path, names: Sequence[str], alone: bool) -> list[Calibration]:
    """A folder may hold other files of these types. ROS calls every camera `narrow_stereo` unless it is told."""
    try:
        lenses = read_calibrations(path)
    except NoCameraError:
        if alone:
            raise
        return []
    by_file = [replace(lenses[0], name=path.stem)]
    if len(lenses) == 1 and (
        any(camera_named(name, by_file) for name in names) or not any(camera_named(name, lenses) for name in names)
    ):
        return by_file
    return lenses
