"""The table of a model's parts. A new kind of part is a folder with a module like `PartCode`, and a line here."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from handcore.cards import DETECTOR, POSE
from handcore.errors import InputError, choices
from handnets.catalog import MODELS
from handnets.detector.settings import DetectorSettings

if TYPE_CHECKING:
    from handnets.part_code import PartCode


@dataclass(frozen=True)
class PartKind:
    """Importable without torch, so that recipes are checked at once."""

    settings: Mapping[str, type[Any]]  # by the value of their `kind`; the first is the default
    module: str

    @property
    def code(self) -> "PartCode":
        return cast("PartCode", import_module(self.module))

    def settings_type(self, values: Mapping[str, Any]) -> type[Any]:
        kind = str(values.get("kind", next(iter(self.settings))))
        if kind not in self.settings:
            raise InputError(f"there is no model kind '{kind}'. {choices(kind, self.settings)}")
        return self.settings[kind]

    def stored_settings(self, values: Mapping[str, Any]) -> Any:
        return _from_json(self.settings_type(values), values)


# A name is the part's key in a recipe, and begins the names of its stored files.
PARTS = {
    POSE: PartKind(MODELS, "handnets.pose.part"),
    DETECTOR: PartKind({"detector": DetectorSettings}, "handnets.detector.part"),
}


def _from_json(kind: Any, values: Mapping[str, Any]) -> Any:
    nested = {field.name: field.type for field in fields(kind) if is_dataclass(field.type)}
    return kind(**{key: _from_json(nested[key], value) if key in nested else value for key, value in values.items()})
