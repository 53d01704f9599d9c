"""Moving an alias, and remembering where it was so that it can move back."""

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from handcore.errors import InputError

if TYPE_CHECKING:
    from mlflow import MlflowClient

_REMEMBERED = 100


def checked_alias(alias: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", alias) or re.fullmatch(r"(?i)latest|v[0-9]+", alias):
        raise InputError(f"--alias {alias!r} must be letters, digits, '_' or '-', and neither 'latest' nor like 'v1'")
    return alias


@dataclass(frozen=True)
class Alias:
    client: "MlflowClient"
    model: str
    name: str

    def __str__(self) -> str:
        return f"models:/{self.model}@{self.name}"

    def current(self) -> str | None:
        """The URI of the version that it names, if any."""
        number = self.client.get_registered_model(self.model).aliases.get(self.name)
        return None if number is None else f"models:/{self.model}/{number}"

    def move(self, uri: str) -> None:
        if (current := self.current()) not in (None, uri):
            self._remember([*self._history(), str(current)])
        self._point_at(uri)

    def previous(self) -> str:
        """The last version that `move` took it from, of those that still exist."""
        versions = self.client.search_model_versions(f"name = '{self.model}'")
        others = {f"models:/{self.model}/{version.version}" for version in versions} - {self.current()}
        if earlier := [uri for uri in self._history() if uri in others]:
            return earlier[-1]
        raise InputError(f"{self} has no earlier promotion to go back to. Use `handspan promote MODEL --force`.")

    def move_back(self) -> str:
        uri, history = self.previous(), self._history()
        self._point_at(uri)
        self._remember(history[: len(history) - 1 - history[::-1].index(uri)])
        return uri

    def _point_at(self, uri: str) -> None:
        self.client.set_registered_model_alias(self.model, self.name, uri.rpartition("/")[2])

    def _history(self) -> list[str]:
        text = self.client.get_registered_model(self.model).tags.get(f"handspan.before.{self.name}", "[]")
        return [f"models:/{self.model}/{number}" for number in json.loads(text)]

    def _remember(self, history: list[str]) -> None:
        numbers = [int(uri.rpartition("/")[2]) for uri in history[-_REMEMBERED:]]
        self.client.set_registered_model_tag(self.model, f"handspan.before.{self.name}", json.dumps(numbers))
