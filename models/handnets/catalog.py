"""Every model, by the name that recipes and model folders use. A new model is one folder and one line."""

from typing import TYPE_CHECKING, Protocol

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


MODELS: dict[str, type[ModelSettings]] = {"scat": ScatSettings, "ace": AceSettings, "lifter": LifterSettings}
