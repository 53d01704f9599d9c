"""--plugin, for each command that may build a network or read a dataset."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from handcore.errors import InputError

_Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE", help="A module of yours with a model or a reader. It can be repeated."),
]


def with_plugins(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def wrapped(*arguments: Any, plugin: list[str] | None = None, **options: Any) -> None:
        if plugin or os.environ.get("HANDSPAN_PLUGINS"):
            _try_out(plugin or [])
        command(*arguments, **options)

    own = inspect.signature(command)
    added = inspect.Parameter("plugin", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Plugins)
    vars(wrapped)["__signature__"] = own.replace(parameters=[*own.parameters.values(), added])
    wrapped.__annotations__ = command.__annotations__ | {"plugin": _Plugins}
    return wrapped


def _try_out(sources: list[str]) -> None:
    """Before any other process starts. A module that takes one of our names would be passed over in silence."""
    from handnets import plugins
    from handnets.catalog import OWN
    from handspan.readers import FORMATS

    plugins.try_out(*sources)
    taken = {plugins.MODELS: tuple(OWN), plugins.READERS: (*FORMATS, "synthetic")}
    for one in plugins.providers():
        if not one.package and one.name.lower() in taken[one.group]:
            raise InputError(f"{one} provides '{one.name}', which is Handspan's own: give it another name")
