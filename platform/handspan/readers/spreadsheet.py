"""CSV as spreadsheets and DeepLabCut save it, to the records that JSON Lines would give."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from handcore.errors import InputError
from handdata.items import Skip
from handspan.readers.columns import BoxColumns, hands_in, joint_columns, wrist_columns
from handspan.readers.files import or_skip, reading
from handspan.readers.names import is_blank, side_named, snake
from handspan.readers.own import IMAGE_FIELDS, NO_HAND_FIELDS, NotLabelsError, Record

_NUMBERS = ("fx", "fy", "cx", "cy", "frame", "fps", "time_s")
_JOINTS = ("joints_px", "joints_mm", "landmarks", "hand_landmarks", "keypoints")
_LISTS = (*_JOINTS, "intrinsics", "distortion", "box")
_ONCE = (*IMAGE_FIELDS, *_NUMBERS, *_LISTS, "side", "split", "group", "subject", "track")
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_TITLE_LINES = 50
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a little over 1, or over 1000
_Rows = list[tuple[int, list[str]]]


def csv_records(path: Path, text: str, boxes_alone: bool = False) -> Iterator[Record | Skip]:
    separator, header, rows = _split(path, text)
    sheet = _Sheet(path, separator, header, rows, boxes_alone)
    for line, cells in rows:
        yield from or_skip(f"{path}, line {line}", sheet.records, line, cells)


class _Sheet:
    def __init__(self, path: Path, separator: str, header: list[str], rows: _Rows, boxes_alone: bool) -> None:
        self._path, self._separator, self._header = path, separator, header
        with reading(path):
            self._joints, self._wrist = joint_columns(header), wrist_columns(header)
        self._box = BoxColumns.of(header) if boxes_alone else BoxColumns()
        numeric = {*self._joints, *self._wrist, *self._box.places}
        self._names = {at: snake(cell) for at, cell in enumerate(header) if at not in numeric}
        names = list(self._names.values())
        if twice := next((name for name in _ONCE if names.count(name) > 1), None):
            raise InputError(f"{path}: the column '{twice}' is there twice")
        if not (self._joints or set(_JOINTS) & set(names) or self._box.places or (boxes_alone and "box" in names)):
            raise NotLabelsError(
                f"{path}: no joint columns: name them like wrist_x_px, or x0_mm, or give joints_px as a JSON list. "
                "For boxes alone, give x1, y1, x2, y2"
            )

        def under(at: int) -> Iterator[tuple[int, str]]:
            return ((line, cells[at].strip()) for line, cells in rows if at < len(cells))

        # MediaPipe's hands have a visibility and a presence of 0 throughout, which says nothing.
        for field in {one.field for one in self._joints.values() if one.is_confidence}:
            places = [at for at, one in self._joints.items() if one.field == field]
            if not any(cell.strip("0.,") for at in places for _, cell in under(at)):
                self._joints = {at: one for at, one in self._joints.items() if at not in places}
                self._names |= dict.fromkeys(places, field)
        self._numeric = {*self._joints, *self._wrist, *self._box.places}
        self._numeric |= {at for at, name in self._names.items() if name in _NUMBERS}
        self._decimal = _decimal_mark([cell for at in self._numeric for _, cell in under(at)], separator)
        for at in sorted(self._numeric) if self._decimal is None else ():
            for line, cell in under(at):
                if _EITHER_MARK.fullmatch(cell):
                    raise InputError(
                        f"{path}, line {line}: '{cell}' under {header[at]} could have a decimal mark or a thousands "
                        "separator; write 4 decimals"
                    )

    def records(self, line: int, cells: list[str]) -> list[Record]:
        """One for each hand in the row."""
        header = self._header
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{len(cells)} cells under {len(header)} columns; quote those that hold '{self._separator}'"
            )
        if len(cells) <= max(self._joints, default=0) and (len(cells) - 1) in self._joints:
            last, following = self._joints[len(cells) - 1], self._joints.get(len(cells))
            if following and (last.hand, last.joint) == (following.hand, following.joint) and cells[-1].strip():
                raise InputError(f"the row ends at '{header[len(cells) - 1]}': it is cut short")
        given = {at: cell.strip() for at, cell in enumerate(cells) if not is_blank(cell)}
        numbers = {
            at: _number(_TRUTH.get(cell.lower(), cell), header[at], self._decimal)
            for at, cell in given.items()
            if at in self._numeric
        }
        shared: dict[str, Any] = {
            name: _list(given[at], header[at]) if name in _LISTS else numbers.get(at, given[at])
            for at, name in self._names.items()
            if at in given and name
        }
        if self._wrist and all(at in numbers for at in self._wrist):
            shared["wrist_mm"] = [numbers[at] for at in self._wrist]
        if self._box.places:
            shared |= {"box": box} if (box := self._box.box(numbers)) else NO_HAND_FIELDS
        hands = hands_in({one: numbers[at] for at, one in self._joints.items() if at in numbers}) or {"": {}}
        return [Record(f"{self._path}, line {line}", _of_hand(shared, hand) | hands[hand]) for hand in hands]


def _of_hand(shared: dict[str, Any], hand: str) -> dict[str, Any]:
    """A row's other fields, for one of its hands: `hand1_side` is the first hand's `side`."""
    if side_named(hand) != "unknown":
        return shared | {"side": hand}
    own = (
        {re.sub(rf"^(hand|h)_{hand}_|_{hand}$", "", name): value for name, value in shared.items()} if hand else shared
    )
    return own | ({"track": f"{own['track']}/{hand}"} if hand and "track" in own else {})


def _split(path: Path, text: str) -> tuple[str, list[str], _Rows]:
    """The separator, the header, and the numbered rows below it that are not blank, comments or the header again."""
    looks_like_labels = False
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for header in islice(reader, _TITLE_LINES):
                filled = [snake(cell) for cell in header if cell.strip()]
                looks_like_labels |= len(filled) > 40
                if len(filled) > 1 and (set(filled) & set(IMAGE_FIELDS) or filled[0] == "scorer"):
                    rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip() and cells != header]
                    rows = [(n, c) for n, c in rows if len(c) > 1 or not c[0].startswith("#")]
                    return separator, *((header, rows) if set(filled) & set(IMAGE_FIELDS) else _deeplabcut(rows))
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}; is a quotation mark left open?") from error
    raise (InputError if looks_like_labels else NotLabelsError)(
        f"{path} has no header row with an `image` column and joint columns, separated by , ; | or tabs"
    )


def _deeplabcut(rows: _Rows) -> tuple[list[str], _Rows]:
    """One header from its rows of individuals, body parts and coordinates, and one path from its one or three cells."""
    heads = {snake(c[0]): c for _, c in rows[:3] if snake(c[0]) in ("individuals", "bodyparts", "coords")}
    start = next((at for at, cell in enumerate(heads.get("coords", ())) if at and cell.strip()), 1)
    above = (heads.get(name, [])[start:] for name in ("individuals", "bodyparts", "coords"))
    columns = list(zip_longest(*above, fillvalue=""))
    hands = {
        who: who if side_named(who) != "unknown" else f"hand {number}" if who else ""
        for number, who in enumerate(dict.fromkeys(who for who, _, _ in columns), 1)
    }
    header = ["image", *(f"{hands[who]} {part} {axis}".strip() for who, part, axis in columns)]
    return header, [(line, ["/".join(cells[:start]), *cells[start:]]) for line, cells in rows[len(heads) :]]


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """The mark that the file's clear numbers use; None if they show both or neither and the separator does not tell."""
    clear = {marks[-1] for cell in cells if not _EITHER_MARK.fullmatch(cell) and (marks := re.findall("[.,]", cell))}
    if clear:
        return clear.pop() if len(clear) == 1 else None
    return "." if separator != ";" and not any("," in cell for cell in cells) else None


def _number(cell: str, column: str, decimal: str | None) -> float:
    if _PLAIN_NUMBER.fullmatch(cell) and decimal == ".":
        return float(cell)
    text = re.sub(r"[\s']", "", unicodedata.normalize("NFKC", cell)).replace("\N{MINUS SIGN}", "-")
    marks = re.findall("[.,]", text)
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
