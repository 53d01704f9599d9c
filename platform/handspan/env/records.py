"""Versioned JSON documents in storage."""

from typing import Any

from handcore.records import decode_record, encode_record
from handspan.env.location import Location

__all__ = ["encode_record", "read_record"]


def read_record(folder: Location, name: str, newest_version: int) -> dict[str, Any] | None:
    """The document's values, or None if there is no such file."""
    data = folder.read(name)
    return None if data is None else decode_record(data, newest_version, f"{folder}/{name}")
