"""Versioned JSON documents in storage."""

from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from handcore.errors import InputError
from handcore.records import decode_record, encode_record
from handspan.env.location import Location

__all__ = ["encode_record", "read_record", "read_typed_record"]

Record = TypeVar("Record")


def read_record(folder: Location, name: str, newest_version: int) -> dict[str, Any] | None:
    """The document's values, or None if there is no such file."""
    data = folder.read(name)
    return None if data is None else decode_record(data, newest_version, f"{folder}/{name}")


def read_typed_record(kind: type[Record], folder: Location, name: str, newest_version: int) -> Record | None:
    """The document as the dataclass `kind`, which ignores fields that it does not have."""
    if (values := read_record(folder, name, newest_version)) is None:
        return None
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(f"{folder}/{name} is damaged ({cause}); restore it from a copy") from None
