"""Stored documents that carry a format version. A release opens every earlier version, and refuses a later one."""

import json
from collections.abc import Mapping
from typing import Any

from handcore.errors import InputError

VERSION_KEY = "format_version"


def encode_record(values: Mapping[str, Any], version: int, indent: int | None = None) -> bytes:
    return json.dumps({VERSION_KEY: version, **values}, indent=indent).encode()


def decode_record(data: bytes | Mapping[str, Any], newest_version: int, name: str) -> dict[str, Any]:
    """The values, without the version, of JSON or of a file's metadata. `name` is the file's, for errors."""
    try:
        values = json.loads(data) if isinstance(data, bytes) else dict(data)
        version = int(values.pop(VERSION_KEY))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is damaged ({error}); restore it from a copy") from error
    if version > newest_version:
        raise InputError(f"{name} was written by a newer Handspan; upgrade")
    return values
