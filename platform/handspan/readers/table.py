"""A table with a row for each hand: CSV or JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handcore.errors import InputError
from handdata.items import Item, Origin, Skip
from handspan.readers import own
from handspan.readers.files import read_text, reading, visible
from handspan.readers.spreadsheet import IMAGE_COLUMNS, csv_records

ORIGIN = Origin("table", own.LICENCE)
_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")


def read(source: Path) -> Iterator[Item | Skip]:
    paths = [source] if source.is_file() else [path for path in visible(source) if path.suffix.lower() in _SUFFIXES]
    if not paths:
        raise InputError(f"{source} holds no table ({', '.join(_SUFFIXES)}); give the label file itself")
    for path in paths:
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise InputError(f"{path} is a workbook; save it as CSV (UTF-8)")
        text, items = read_text(path), []
        is_json = text.lstrip()[:1] in ("{", "[") or path.suffix.lower() in (".jsonl", ".ndjson", ".json")
        for line, record in _json_records(path, text) if is_json else csv_records(path, text):
            name = next((str(record[key]).strip() for key in IMAGE_COLUMNS if key in record), None)
            if not record.keys() & {"joints_px", "joints_mm", "box"}:
                yield Skip("no joints_px or joints_mm", name or f"{path.name}, line {line}")
                continue
            with reading(f"{path}, line {line}"):
                if name is None:
                    raise InputError("`image` is missing: give the picture's path, relative to this file")
                picture = own.picture_path(path.parent, name)
                items.append(Item(own.sample_of(record, name, picture, path), str(picture)))
        yield from sorted(items, key=lambda item: (item.sample.track or "", item.sample.frame))


def _json_records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects one after another, on a line each or not, with or without an array's brackets and commas."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    while at < len(text):
        if text[at] in " \t\r\n,[]":
            line, at = line + (text[at] == "\n"), at + 1
            continue
        with reading(f"{path}, line {line}"):
            record, end = decoder.raw_decode(text, at)
            if not isinstance(record, dict):
                raise InputError('each line must be a JSON object, such as {"image": "a.jpg", "joints_px": [...]}')
        yield line, own.lowered(record)
        line, at = line + text.count("\n", at, end), end
