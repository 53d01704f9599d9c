"""CSV as spreadsheets save it, to the records that JSON Lines would give."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS
from handspan.readers import own
from handspan.readers.files import reading

IMAGE_COLUMNS = ("image", "image_path", "image_file", "file_name", "filename", "file", "path")
_NUMBERS = ("fx", "fy", "cx", "cy", "frame", "fps")
_LISTS = ("joints_px", "joints_mm", "intrinsics", "distortion", "box")
_FIELDS = (*IMAGE_COLUMNS, *_NUMBERS, *_LISTS, "side", "split", "group", "subject", "track")
_AXES = {"x": 0, "y": 1, "z": 2, "u": 0, "v": 1}
_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
_FILLER = {"joint", "joints", "j", "kp", "keypoint", "landmark", "lm", "point", "p"}
_TITLE_LINES = 50
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a little over 1, or over 1000


@dataclass(frozen=True)
class _Coordinate:
    field: str  # joints_px or joints_mm
    joint: int
    axis: int
    scale: float


def csv_records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each data row's line number and record."""
    separator, header, rows = _split(path, text)
    with reading(path):
        fields = {at: name for at, cell in enumerate(header) if (name := "_".join(own.words(cell))) in _FIELDS}
        coordinates = _coordinates(header)
        meanings = [*fields.values(), *((c.field, c.joint, c.axis) for c in coordinates.values())]
        if len(set(meanings)) < len(meanings):
            at = [*fields, *coordinates][next(i for i, one in enumerate(meanings) if one in meanings[:i])]
            raise InputError(f"the column '{header[at]}' is there twice")
        if not coordinates and not {"joints_px", "joints_mm"} & set(fields.values()):
            raise InputError("no joint columns: name them like wrist_x_px, or x0_mm, or give joints_px as a JSON list")
    numeric = [*coordinates, *(at for at, name in fields.items() if name in _NUMBERS)]
    decimal = _decimal_mark([cells[at].strip() for _, cells in rows for at in numeric if at < len(cells)], separator)

    for line, cells in rows:
        with reading(f"{path}, line {line}"):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{len(cells)} cells under {len(header)} columns; quote those that hold '{separator}'")
            given = {at: cell.strip() for at, cell in enumerate(cells) if not own.is_blank(cell)}
            record: dict[str, Any] = {}
            for at, cell in given.items():
                value = _number(cell, header[at], decimal) if at in numeric else cell
                if one := coordinates.get(at):
                    joints = record.setdefault(one.field, np.full((JOINTS, 2 + (one.field == "joints_mm")), np.nan))
                    joints[one.joint, one.axis] = one.scale * float(value)
                elif at in fields:
                    record[fields[at]] = _list(cell, header[at]) if fields[at] in _LISTS else value
        yield line, record


def _split(path: Path, text: str) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """The separator, the header, and the numbered rows below it that are not blank, comments or the header again."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for header in islice(reader, _TITLE_LINES):
                filled = ["_".join(own.words(cell)) for cell in header if cell.strip()]
                if len(filled) > 1 and set(filled) & set(IMAGE_COLUMNS):
                    rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip() and cells != header]
                    return separator, header, [(n, c) for n, c in rows if len(c) > 1 or not c[0].startswith("#")]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}; is a quotation mark left open?") from error
    raise InputError(f"{path} has no header row with an `image` column and joint columns, separated by , ; | or tabs")


def _coordinates(header: list[str]) -> dict[int, _Coordinate]:
    """Columns such as wrist_x_mm, index_tip_y_px, `Thumb4 Z (cm)`, u8 or x8.

    Without a unit, u and v are pixels; x and y are millimetres if there is a z, and pixels if not.
    """
    found = {}
    for at, cell in enumerate(header):
        parts = [word for word in own.words(cell) if word not in _FILLER]
        axes = [word for word in parts if word in _AXES]
        units = [word for word in parts if word in (*_MM_PER_UNIT, "px")]
        rest = [word for word in parts if word not in (*axes, *units)]
        joint = int(rest[0]) if len(rest) == 1 and rest[0].isdecimal() else own.joint_named(rest)
        if len(axes) == 1 and joint is not None:
            found[at] = (joint, axes[0], units[0] if units else "px" if axes[0] in "uv" else None)
        elif len(axes) == 1 and units and not {"box", "bbox"} & set(rest):
            raise InputError(f"the column '{cell}' names no joint; write wrist, thumb_cmc ... little_tip, or 0 to 20")
    joints = {joint for joint, _, _ in found.values()}
    first = 1 if joints == set(range(1, JOINTS + 1)) else 0
    if max(joints, default=0) - first >= JOINTS:
        raise InputError(f"a column names joint {max(joints)}, and joints are numbered 0 to {JOINTS - 1}")
    plain = "mm" if any(axis == "z" and not unit for _, axis, unit in found.values()) else "px"
    return {
        at: _Coordinate(
            "joints_px" if (unit or plain) == "px" else "joints_mm",
            joint - first,
            _AXES[axis],
            _MM_PER_UNIT.get(unit or plain, 1.0),
        )
        for at, (joint, axis, unit) in found.items()
        if (unit, axis) != ("px", "z")
    }


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """The mark that the file's clear numbers use; None if they show both or neither and the separator does not tell."""
    clear = {marks[-1] for cell in cells if not _EITHER_MARK.fullmatch(cell) and (marks := re.findall("[.,]", cell))}
    if clear:
        return clear.pop() if len(clear) == 1 else None
    return "." if separator != ";" and not any("," in cell for cell in cells) else None


def _number(cell: str, column: str, decimal: str | None) -> float:
    text = re.sub(r"[\s']", "", unicodedata.normalize("NFKC", cell)).replace("\N{MINUS SIGN}", "-")
    marks = re.findall("[.,]", text)
    if _EITHER_MARK.fullmatch(text) and decimal is None:
        raise InputError(
            f"'{cell}' under {column} could have a decimal mark or a thousands separator; write 4 decimals"
        )
    mark = decimal if _EITHER_MARK.fullmatch(text) or not marks else marks[-1]
    try:
        return float(text.replace("." if mark == "," else ",", "").replace(",", "."))
    except ValueError:
        raise InputError(f"'{cell}' under {column} is not a number; leave the cell empty if it is unknown") from None


def _list(cell: str, column: str) -> Any:
    """A JSON list, a printed Python one, or numbers between commas or spaces."""
    text = re.sub(r"\b(None|nan)\b", "null", cell).replace("(", "[").replace(")", "]")
    try:
        return json.loads(text) if text.startswith("[") else [float(part) for part in re.split(r"[,;\s]+", text)]
    except ValueError:
        raise InputError(f"the cell under {column} is not a list of numbers such as [[1.5, 2], ...]") from None
