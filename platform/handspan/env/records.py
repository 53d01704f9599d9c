"""JSON documents in storage that carry a format version."""

import json
from typing import Any

from handcore.errors import InputError
from handspan.env.location import Location


def encode_record(values: dict[str, Any], version: int) -> bytes:
    return json.dumps({"format_version": version, **values}).encode()


def read_record(folder: Location, name: str, newest_version: int) -> dict[str, Any] | None:
    """The document's values, or None if there is no such file."""
    if (data := folder.read(name)) is None:
        return None
    try:
        values = json.loads(data)
        version = int(values.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder}/{name} is damaged ({error}); restore it from a copy") from error
    if version > newest_version:
        raise InputError(f"{folder}/{name} was written by a newer Handspan; upgrade")
    return dict(values)
