"""Models and readers from outside: installed packages' entry points, and modules that the user names for a trial.

Only these are ever imported. A stored model names its kind, and never code to run.
"""

import json
import os
import sys
from dataclasses import astuple, dataclass, is_dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from handcore.errors import InputError
from handdata.items import Origin

MODELS, READERS = "handspan.models", "handspan.readers"  # the groups of entry points
TRIED = "HANDSPAN_PLUGINS"  # files or package folders, joined as in PATH
_HANDED = "HANDSPAN_DRIVERS_PLUGINS"  # what the driver found, for a cluster's workers


@dataclass(frozen=True)
class Provider:
    group: str
    name: str  # the model's kind, or the reader's format
    target: str  # MODULE:ATTRIBUTE, where the attribute may be empty
    package: str | None = None  # the installed distribution; a module on trial has none
    version: str | None = None

    @property
    def module(self) -> str:
        """The top-level one."""
        return self.target.partition(":")[0].partition(".")[0]

    def __str__(self) -> str:
        return f"the package {self.package}" if self.package else f"the module {self.module}"

    def load(self) -> Any:
        try:
            return resolve_name(self.target)
        except (ImportError, AttributeError) as error:
            raise InputError(f"{self} provides '{self.name}', but {self.target} does not load: {error}") from error

    def credit(self) -> dict[str, str | None]:
        """What a model's card says of where its kind comes from."""
        return {"package": self.package, "version": self.version} if self.package else {"module": self.module}


def how_to_get(credit: Any) -> str:
    """From a card, which anyone may have written."""
    if isinstance(credit, dict) and "package" in credit:
        return f"It is provided by the package {credit['package']!r:.80}, version {credit.get('version')!s:.40}."
    if isinstance(credit, dict) and "module" in credit:
        return f"It is provided by the module {credit['module']!r:.80}: name its file with --plugin or {TRIED}."
    return ""


def try_out(*sources: str) -> list[Path]:
    """Adds these to the modules on trial, here and in the processes that this one starts, and gives them all."""
    texts = [*os.environ.get(TRIED, "").split(os.pathsep), *sources]
    paths = list(dict.fromkeys(_located(text.strip()) for text in texts if text.strip()))
    for path in paths:
        if (folder := str(path.parent)) not in sys.path:
            sys.path.append(folder)
        if folder not in (inherited := os.environ.get("PYTHONPATH", "")).split(os.pathsep):
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [inherited, folder]))
        if _place_of(path.stem) != path:
            raise InputError(f"the plugin {path} has the name of another module, {path.stem}: rename it")
    if paths:
        os.environ[TRIED] = os.pathsep.join(map(str, paths))
    return paths


def names(group: str) -> list[str]:
    return sorted({one.name for one in providers() if one.group == group})


def provider_of(group: str, name: str) -> Provider | None:
    """A module on trial comes before an installed package, which may be an older copy of it."""
    found = [one for one in providers() if one.group == group and one.name.lower() == name.lower()]
    found = [one for one in found if not one.package] or found
    if len({one.target for one in found}) > 1:
        raise InputError(f"'{name}' is provided by both {found[0]} and {found[-1]}: remove one")
    return found[0] if found else None


def providers() -> list[Provider]:
    if _HANDED in os.environ:
        return [Provider(*values) for values in json.loads(os.environ[_HANDED])]
    return [*(one for path in try_out() for one in _offered_by(path)), *_installed(tuple(sys.path))]


def for_workers() -> tuple[list[Path], dict[str, str]]:
    """The code and the variables with which another machine knows the same models and readers."""
    found = providers()
    places = [_place_of(module) for module in dict.fromkeys(one.module for one in found)]
    return [*filter(None, places)], {_HANDED: json.dumps([astuple(one) for one in found])} if found else {}


def is_reader(candidate: Any) -> bool:
    return isinstance(getattr(candidate, "ORIGIN", None), Origin) and callable(getattr(candidate, "read", None))


def is_settings(candidate: Any) -> bool:
    kind = getattr(candidate, "kind", None) if isinstance(candidate, type) and is_dataclass(candidate) else None
    return isinstance(kind, str) and callable(getattr(candidate, "build", None))


def _located(text: str) -> Path:
    path = Path(text).expanduser()
    for candidate in (path, Path(f"{path}.py")):
        code = candidate if candidate.suffix == ".py" else candidate / "__init__.py"
        if candidate.stem.isidentifier() and code.is_file():
            return candidate.absolute().parent.resolve() / candidate.name
    raise InputError(f"the plugin '{text}' must be a .py file or a package's folder, with a name that can be imported")


def _place_of(module: str) -> Path | None:
    """A top-level module's file, or a package's folder."""
    spec = find_spec(module)
    place = next(iter(spec.submodule_search_locations or ()), spec.origin) if spec else None
    return Path(place).parent.resolve() / Path(place).name if place else None


@cache
def _installed(search_path: tuple[str, ...]) -> list[Provider]:
    """Kept for each `sys.path`, since it reads every package's metadata."""
    from importlib.metadata import entry_points

    points = entry_points()
    return [
        Provider(group, one.name, f"{one.module}:{one.attr or ''}", one.dist.name, one.dist.version)
        for group in (MODELS, READERS)
        for one in points.select(group=group)
        if one.dist
    ]


def _offered_by(path: Path) -> list[Provider]:
    """The settings and readers that a module defines or, from its own package, imports."""
    module, found = import_module(path.stem), []
    for value in (module, *vars(module).values()):
        if is_settings(value):
            found.append(Provider(MODELS, value.kind, f"{value.__module__}:{value.__qualname__}"))
        elif isinstance(value, ModuleType) and is_reader(value):
            found.append(Provider(READERS, value.ORIGIN.format, f"{value.__name__}:"))
    if own := [one for one in found if one.module == path.stem]:
        return own
    raise InputError(
        f"the plugin {path} has no model and no reader. "
        "It needs a dataclass with `kind` and `build`, or ORIGIN and read(source)."
    )
