"""Every model, by the name that recipes and model folders use. A new model is one folder and one line."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any, Protocol

from handcore.errors import InputError
from handnets import plugins
from handnets.ace.settings import AceSettings
from handnets.lifter.settings import LifterSettings
from handnets.scat.settings import ScatSettings

if TYPE_CHECKING:
    from handnets.contract import PoseModel


class ModelSettings(Protocol):
    """A frozen dataclass of JSON values, importable without torch, that checks itself when built."""

    @property
    def kind(self) -> str: ...

    @property
    def views_needed(self) -> int:
        """How many pictures of each row, views or frames, its losses need."""

    def build(self, *, fresh: bool) -> "PoseModel":
        """The network. `fresh` asks for its starting weights, which may be downloaded."""


OWN: dict[str, type[ModelSettings]] = {"scat": ScatSettings, "ace": AceSettings, "lifter": LifterSettings}


class _Models(Mapping[str, type[ModelSettings]]):
    """Our own kinds, then the plugins'. Asking for one of ours looks at no plugin."""

    def __getitem__(self, kind: str) -> type[ModelSettings]:
        if kind in OWN:
            return OWN[kind]
        if not (provider := plugins.provider_of(plugins.MODELS, kind)):
            raise KeyError(kind)
        settings = provider.load()
        if not (plugins.is_settings(settings) and _is_complete(settings, provider.name)):
            raise InputError(
                f"the model '{kind}' of {provider} must be a dataclass with a default for every field, "
                f"the field kind = '{provider.name}', views_needed and build(fresh)"
            )
        return settings

    def __iter__(self) -> Iterator[str]:
        yield from OWN
        yield from (kind for kind in plugins.names(plugins.MODELS) if kind not in OWN)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _is_complete(settings: Any, kind: str) -> bool:
    defaults = {
        field.name: field.default_factory if field.default is MISSING else field.default for field in fields(settings)
    }
    return defaults.get("kind") == kind and MISSING not in defaults.values() and hasattr(settings, "views_needed")


MODELS = _Models()
