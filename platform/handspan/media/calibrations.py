"""Calibration files, in and out: OpenCV's YAML, XML and JSON, ROS's camera_info, and Anipose's TOML and its kin.

All come down to nested tables, in which a camera is a table that has a camera matrix.
"""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import yaml

from handcore.calibration import Calibration
from handcore.camera import Camera
from handcore.errors import InputError, choices
from handcore.intrinsics import Size

SUFFIXES = (".toml", ".yaml", ".yml", ".xml", ".json")
MAX_BYTES = 8_000_000  # some tools keep every corner that they saw
MAX_SENT_BYTES = 100_000  # to the server
# As flags and form fields describe them.
CALIBRATION_HINTS = {
    "calibration": "In place of intrinsics: OpenCV's YAML or XML, ROS's camera_info, or Anipose's TOML.",
    "camera": "Which of the calibration's cameras this is, if it has several.",
}
# Keys, in lower case and without separators.
_MATRIX = ("cameramatrix", "matrix", "k", "mtx", "intrinsicmatrix", "intrinsics", "intrinsic", "m")
_DISTORTION = re.compile(r"d|dist(ortions?)?(coef+(icient)?s?|matrix|vector|params|parameters)?")
_SIZE = ("size", "imagesize", "cameraresolution", "resolution", "dim")
_FLAGS = {"1": True, "true": True, "0": False, "false": False}
_IS_FISHEYE = {"equidistant": True, "fisheye": True, "kannalabrandt": True} | dict.fromkeys(
    ("plumbbob", "rationalpolynomial", "radtan", "brownconrady", "pinhole", "none"), False
)
_CAMERA_LABEL = re.compile(r"(?<![a-z])(?:webcam|camera|cam|port|view)[ _-]?([0-9]+|[a-z]+)")


class NoCameraError(InputError):
    """A file that holds something other than a calibration."""


def read_calibrations(path: Path) -> list[Calibration]:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"the calibration {path} cannot be read: {error.strerror}") from None
    return parse_calibrations(data, str(path))


def parse_calibrations(data: bytes, name: str, most_bytes: int = MAX_BYTES) -> list[Calibration]:
    """Every camera in a file. One with no name of its own takes the file's."""
    if len(data) > most_bytes:
        raise InputError(f"{name} is over {most_bytes // 1000} kB: keep only its cameras")
    try:
        text = data.decode("utf-8-sig").strip()
        is_toml = bool(re.search(r"^\s*matrix\s*=", text, re.IGNORECASE | re.MULTILINE)) or name.endswith(".toml")
        tables = list(_camera_tables(tomllib.loads(text) if is_toml else _document(text), PurePath(name).stem))
    except (ValueError, SyntaxError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{name} is not a calibration in TOML, YAML, XML or JSON: {cause}") from None
    if not tables:
        raise NoCameraError(
            f"{name} has no camera: none of its tables has a `camera_matrix` as OpenCV and ROS write it, "
            "or a `matrix` as Anipose does"
        )
    cameras = []
    for title, table in tables:
        try:
            cameras.append(_calibration(title, table, is_toml))
        except InputError as error:
            raise InputError(f"{name}{f', camera {title}' * (len(tables) > 1)}: {error}") from None
    if twice := [name for name, count in Counter(one.name for one in cameras).items() if count > 1]:
        raise InputError(f"{name} has two cameras named '{twice[0]}'")
    return cameras


def require_one_source(intrinsics: Any, calibration: Any, camera: str | None) -> None:
    if intrinsics and calibration:
        raise InputError("give intrinsics or a calibration, not both")
    if camera and not calibration:
        raise InputError("`camera` names one in a calibration, and none was given")


@lru_cache(maxsize=16)  # a client sends the same file with every picture
def sent_intrinsics(intrinsics: str | None, calibration: bytes | None, camera: str | None) -> Calibration | str | None:
    """From a request's fields. `calibration` is a file's content, never its path."""
    require_one_source(intrinsics, calibration, camera)
    if not calibration:
        return intrinsics
    return one_camera(parse_calibrations(calibration, "the calibration", MAX_SENT_BYTES), camera)


def one_camera(cameras: Sequence[Calibration], name: str | None, paths: Sequence[str] = ()) -> Calibration:
    """The one of that `name`; or the only one; or the one that all these files, or their folders, are named after."""
    if name is not None:
        if found := camera_named(name, cameras):
            return found
        raise InputError(f"the calibration has no camera '{name}'. {choices(name, (one.name for one in cameras))}")
    if len(cameras) == 1:
        return cameras[0]
    named = {
        camera_named(path.stem, cameras) or camera_named(path.parent.name, cameras) for path in map(PurePath, paths)
    }
    if len(named) == 1 and (found := named.pop()):
        return found
    names = ", ".join(one.name for one in cameras)
    raise InputError(f"the calibration has {len(cameras)} cameras, so say which `camera` this is: one of {names}")


def camera_named(name: str, cameras: Sequence[Calibration]) -> Calibration | None:
    """By its name; or else by its label, since tools call one camera `A` and `take1-camA`, or `cam_0` and `port_0`."""
    for key in (str, str.casefold, _label):
        if len(found := [one for one in cameras if key(one.name) == key(name)]) == 1:
            return found[0]
    return None


def to_toml(cameras: Sequence[Calibration]) -> str:
    """As Anipose reads it. `time_offset_s` is ours."""
    tables = []
    for number, one in enumerate(cameras):
        fields = {"name": one.name, "size": one.size, "matrix": one.camera.matrix.tolist(), "distortions": _lens(one)}
        if one.world_to_camera is not None:
            fields["rotation"] = cv2.Rodrigues(one.world_to_camera[:, :3])[0].ravel().tolist()
            fields["translation"] = one.world_to_camera[:, 3].tolist()
            fields["time_offset_s"] = round(one.time_offset_s, 6)
        fields["fisheye"] = one.camera.fisheye
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())
        tables.append(f"[cam_{number}]\n{''.join(lines)}")
    return "\n".join(tables)


def to_opencv(one: Calibration, suffix: str) -> str:
    """With the keys of OpenCV's calibration tutorial."""
    assert one.size
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", one.size[0])
    storage.write("image_height", one.size[1])
    storage.write("fisheye_model", int(one.camera.fisheye))
    storage.write("camera_matrix", one.camera.matrix)
    storage.write("distortion_coefficients", np.array(_lens(one))[:, None])
    return storage.releaseAndGetString()


def _lens(one: Calibration) -> tuple[float, ...]:
    return one.camera.distortion[:4] if one.camera.fisheye else one.camera.distortion


def _label(name: str) -> str:
    labels = _CAMERA_LABEL.findall(name.casefold())
    label = labels[-1] if labels else name.casefold()
    return label.lstrip("0") if label.isdecimal() else label


def _document(text: str) -> Any:
    if text.startswith("<"):
        return _from_xml(ElementTree.fromstring(text))
    if text.startswith("{"):
        return json.loads(text)
    # OpenCV's first line is not YAML. The base loader passes over its tags, and a topic's echo has many documents.
    return next(yaml.load_all(re.sub(r"\A%YAML.*", "", text), yaml.BaseLoader), None)


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    return (element.text or "").strip().strip('"')


def _plain(key: Any) -> str:
    return re.sub(r"[^a-z0-9]", "", str(key).lower())


def _camera_tables(document: Any, title: str, depth: int = 2) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(document, dict):
        return
    table = {_plain(key): value for key, value in document.items()}
    if any(key in table for key in _MATRIX):
        if not _flag(table, "ignore"):
            yield title, table
    elif {"m1", "m2"} <= table.keys():  # OpenCV's stereo pair
        yield from ((n, table | {"m": table[f"m{n}"], "d": table.get(f"d{n}", [])}) for n in "12")
    elif depth:
        tables = {id(value): (key, value) for key, value in document.items()}  # a YAML alias is read once
        for key, value in tables.values():
            yield from _camera_tables(value, str(key), depth - 1) if key != "metadata" else ()


def _calibration(title: str, table: dict[str, Any], is_toml: bool) -> Calibration:
    lens = _numbers(table, next(filter(_DISTORTION.fullmatch, table), ""))
    camera = Camera.of(_numbers(table, next(key for key in _MATRIX if key in table)).tolist())
    camera = camera.with_lens(lens, _is_fisheye(table, lens, is_toml))
    name = next((str(table[key]) for key in ("name", "cameraname") if isinstance(table.get(key), str | int)), title)
    offset_s = float(_numbers(table, "timeoffsets").sum())
    return Calibration(name, camera, _size(table), _pose(table), offset_s)


def _numbers(table: dict[str, Any], key: str) -> np.ndarray:
    """Flat, from a list, a list of rows or a matrix's `data`. Empty if there are none."""
    value = table.get(key, [])
    if isinstance(value, dict):
        value = value.get("data", list(value.values()))
    if isinstance(value, str):
        value = [] if value == "null" else value.split()  # as Caliscope writes what it has not measured
    rows = value if isinstance(value, list) else [value]
    cells = [cell for row in rows[:20] for cell in (row[:20] if isinstance(row, list) else [row])]
    try:
        numbers = np.array([float(cell) for cell in cells])
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"`{key}` must be finite numbers")
    return numbers


def _flag(table: dict[str, Any], key: str) -> bool | None:
    return _FLAGS.get(str(table[key]).lower()) if isinstance(table.get(key), str | int) else None


def _is_fisheye(table: dict[str, Any], lens: np.ndarray, is_toml: bool) -> bool:
    for key in ("fisheye", "fisheyemodel", "isfisheye", "usefisheye"):
        if (flag := _flag(table, key)) is not None:
            return flag
    if isinstance(model := table.get("distortionmodel"), str) and model:
        if _plain(model) not in _IS_FISHEYE:
            raise InputError(f"the distortion model {model!r:.40} is not plumb_bob, rational_polynomial or equidistant")
        return _IS_FISHEYE[_plain(model)]
    if any(_IS_FISHEYE.get(_plain(table[key])) for key in ("model", "cameramodel") if isinstance(table.get(key), str)):
        return True
    if len(lens) == 4 and lens.any() and not is_toml:
        raise InputError(
            "four distortion coefficients may be a fisheye's k1 to k4, or an ordinary lens's k1, k2, p1, p2. "
            "Add `fisheye_model: 1` or `fisheye_model: 0`"
        )
    return False


def _size(table: dict[str, Any]) -> Size | None:
    pairs = (np.r_[_numbers(table, f"{of}width"), _numbers(table, f"{of}height")] for of in ("image", "", "frame"))
    for size in (*pairs, *(_numbers(table, key) for key in _SIZE)):
        if size.size == 2 and size.min() >= 2:
            return round(size[0]), round(size[1])
        if size.any():
            raise InputError(f"its size must be a width and a height in pixels, not {size.tolist()}")
    return None


def _pose(table: dict[str, Any]) -> np.ndarray | None:
    rotation, translation = _numbers(table, "rotation"), _numbers(table, "translation")
    if not (rotation.size and translation.size):
        return None
    if rotation.size not in (3, 9) or translation.size != 3:
        raise InputError("`rotation` must be a Rodrigues vector or a 3x3 matrix, and `translation` three numbers")
    matrix = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
    if not (np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) and np.linalg.det(matrix) > 0):
        raise InputError("`rotation` is not a rotation matrix")
    return np.column_stack([matrix, translation])
