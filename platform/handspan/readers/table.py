"""A table with a row for each hand or picture: CSV, JSON Lines, HaGRID's JSON, or what `predict` wrote."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from handcore.errors import InputError
from handdata.items import Item, Origin, Skip
from handspan.readers import own
from handspan.readers.files import or_skip, read_text, walk
from handspan.readers.names import lowered
from handspan.readers.own import NotLabelsError, Record
from handspan.readers.spreadsheet import csv_records

ORIGIN = Origin("table", own.LICENCE)
_JSON = (".jsonl", ".ndjson", ".json")
_SUFFIXES = (".csv", ".tsv", *_JSON)
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_JOINT_KEY = re.compile(r'"(joints[ _]?(px|mm)|(hand[ _]?)?landmarks|keypoints|hands|box)"', re.IGNORECASE)
_NEXT_LINE = re.compile(r"\n(?=[ \t]*\{)")


def read(source: Path) -> Iterator[Item | Skip]:
    """A table of boxes alone is read only if none has joints, since it would repeat their hands."""
    try:
        yield from _read(source, boxes_alone=False)
    except NotLabelsError:
        yield from _read(source, boxes_alone=True)


def _read(source: Path, boxes_alone: bool) -> Iterator[Item | Skip]:
    records = partial(_records, alone=source.is_file(), boxes_alone=boxes_alone)
    if source.is_file():
        return own.read_all(source, [source], [], records)
    paths = [path for path in walk(source) if path.suffix.lower() in _SUFFIXES + _WORKBOOKS]
    usual = {path: None for path in paths if path.parent == source and path.suffix.lower() != ".json"}
    return own.read_all(source, [*usual], [path for path in paths if path not in usual], records)


def _records(path: Path, alone: bool, boxes_alone: bool) -> Iterator[Record | Skip]:
    if path.suffix.lower() in _WORKBOOKS:
        raise NotLabelsError(f"{path} is a workbook; save it as CSV (UTF-8)")
    text = read_text(path)
    if text.lstrip()[:1] not in ("{", "[") and path.suffix.lower() not in _JSON:
        return csv_records(path, text, boxes_alone)
    if not alone and not _JOINT_KEY.search(text):
        raise NotLabelsError(f"{path} has no joints_px, joints_mm or landmarks")
    return _json_records(path, text)


def _json_records(path: Path, text: str) -> Iterator[Record | Skip]:
    """Objects one after another, on a line each or not, with or without an array's brackets and commas."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    while at < len(text):
        if text[at] in " \t\r\n,[]":
            line, at = line + (text[at] == "\n"), at + 1
            continue
        where = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            yield Skip("bad label", f"{where}: not valid JSON: {getattr(error, 'msg', 'too deep or too long')}")
            end = following.start() if (following := _NEXT_LINE.search(text, at)) else len(text)
        else:
            if isinstance(value, dict) and {"images", "annotations"} <= value.keys():
                raise NotLabelsError(f"{path} is a COCO file; ingest it as `coco`")
            for name, one in _by_picture(value):
                yield from or_skip(f"{path}, {name}" if name else where, _hands, where, name, one)
        line, at = line + text.count("\n", at, end), end


def _by_picture(value: Any) -> list[tuple[str, Any]]:
    """HaGRID's file is one object, with a key for each picture."""
    keyed = isinstance(value, dict) and value and all(isinstance(one, dict) for one in value.values())
    return list(value.items()) if keyed else [("", value)]


def _hands(where: str, name: str, value: Any) -> list[Record | Skip]:
    if not isinstance(value, dict):
        raise InputError('each line must be a JSON object, such as {"image": "a.jpg", "joints_px": [...]}')
    fields: dict[str, Any] = ({"image": name} if name else {}) | lowered(value)
    where = f"{where}, {name}" if name else where
    if "video" in fields and not fields.keys() & own.IMAGE_FIELDS:
        fields["image"] = fields.pop("video")
    if isinstance(fields.get("hands"), list):
        hands = [lowered(hand) for hand in fields.pop("hands")]
    elif "bboxes" in fields:
        hands = _hagrid_hands(fields)
    else:
        hands = [{}]
    return [Record(where, fields | hand) for hand in hands]


def _hagrid_hands(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Takes the lists of boxes and landmarks out of `fields`. A hand may have a box alone."""
    boxes, landmarks = fields.pop("bboxes"), fields.pop("hand_landmarks", None) or fields.pop("landmarks", [])
    hands = []
    for at, (x, y, width, height) in enumerate(boxes):
        points = landmarks[at] if at < len(landmarks) else None
        hands.append(lowered({"box": [x, y, x + width, y + height], "landmarks": points}))
    return hands
