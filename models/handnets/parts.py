"""The table of a model's parts. A new kind of part is a folder with a module like `PartCode`, and a line here."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from importlib import import_module
from types import UnionType
from typing import TYPE_CHECKING, Any, Union, cast, get_args, get_origin, get_type_hints

from handcore.cards import DETECTOR, POSE
from handcore.errors import InputError, choices
from handnets import plugins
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

    def settings_type(self, values: Mapping[str, Any], provider: Any = None) -> type[Any]:
        """`provider` is what a card says of where the kind comes from."""
        kind = str(values.get("kind", next(iter(self.settings))))
        if not (found := self.settings.get(kind)):
            advice = plugins.how_to_get(provider) or choices(kind, self.settings)
            raise InputError(f"there is no model kind '{kind}'. {advice}")
        return found

    def stored_settings(self, values: Mapping[str, Any], provider: Any = None) -> Any:
        return _from_json(self.settings_type(values, provider), values)


# A name is the part's key in a recipe, and begins the names of its stored files.
PARTS = {
    POSE: PartKind(MODELS, "handnets.pose.part"),
    DETECTOR: PartKind({"detector": DetectorSettings}, "handnets.detector.part"),
}


def _from_json(kind: Any, value: Any) -> Any:
    """`value` with the dataclasses and tuples that JSON lost. `kind` is its type, which may be a union."""
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    for option in options:
        if isinstance(option, type) and is_dataclass(option) and isinstance(value, Mapping):
            hints = get_type_hints(option)
            return option(**{key: _from_json(hints.get(key), inner) for key, inner in value.items()})
        if (get_origin(option) or option) is tuple and isinstance(value, list):
            return tuple(_from_json(next(iter(get_args(option)), None), inner) for inner in value)
    return value
