"""From a recipe's name and overrides to a checked `Recipe`, with errors that name the key."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from handcore.cards import POSE
from handcore.errors import InputError, choices
from handnets.catalog import MODELS, OWN
from handnets.parts import PARTS
from handspan.config.documents import Document, flattened, merged, name_from, read_document
from handspan.config.recipe import Recipe, Render, Source, Validation, settings_json

DEFAULT_RECIPE = "demo"
_REQUIRED = "???"
_OTHER_PARTS = [name for name in PARTS if name != POSE]


def load_recipe(
    name: str = DEFAULT_RECIPE, overrides: Mapping[str, Any] | None = None, beside: Path = Path()
) -> Recipe:
    document = recipe_document(name, beside)
    stages = document.get("stages")
    for key in overrides or {}:
        if key.startswith(tuple(f"{part}.{own}" for part in _OTHER_PARTS for own in ("data.augment", "train.freeze"))):
            raise InputError(f"{key} would do nothing: it is for pose models")
        if isinstance(stages, dict) and stages and all(_has(stage, key) for stage in stages.values()):
            raise InputError(f"{key} would do nothing: every stage of {name} sets its own. Set stages.NAME.{key}.")
    return checked_recipe(_laid_over(document, dict(overrides or {})))


def recipe_document(name: str, beside: Path = Path()) -> Document:
    """The recipe's own keys over those of the recipe that it `extends`. Models register under its name."""
    document, path = _extended(name, beside, ())
    return merged({"run": {"register_as": name_from(path)}}, document)


def checked_recipe(document: Document) -> Recipe:
    document = {key: value for key, value in document.items() if value is not None}
    if missing := [key for key, value in flattened(document).items() if value == _REQUIRED]:
        raise InputError(f"this recipe needs {missing[0]}: add {missing[0]}=VALUE")
    shared = {key: document.get(key, {}) for key in ("data", "train")}
    pretrained = document["model"]["pretrained"] if _has(document, "model.pretrained") else True
    for part in _OTHER_PARTS:
        if isinstance(own := document.get(part), dict):
            inherited = {"model.pretrained": pretrained} if "pretrained" in _default_settings(part) else {}
            document[part] = merged(merged(shared, {"train.freeze": [], **inherited}), own)
    if isinstance(stages := document.get("stages"), dict):
        laid = {n: merged(shared, s) if isinstance(s, dict) else s for n, s in stages.items() if s is not None}
        document["stages"] = laid
    with explained(_known_keys(_kind_in(document))):
        return Recipe.model_validate(document)


@contextmanager
def explained(known: Document) -> Iterator[None]:
    """Rewords pydantic's first complaint. `known` has every key, to offer the nearest."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(step) for step in first["loc"]]
        path = path[1:] if path[:2] == ["model", "model"] else path
        key = ".".join(path)
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            section = known
            for step in path[2:-1] if path[0] == "stages" else path[:-1]:
                section = section.get(step, section)
            raise InputError(f"unknown key '{key}'. {choices(path[-1], section)}") from None
        if first["type"] == "value_error":
            raise InputError(f"{key or 'recipe'}: {first['ctx']['error']}") from None
        given = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise InputError(f"{key}: {first['msg'][0].lower()}{first['msg'][1:]}{given}") from None


def _extended(name: str, beside: Path, seen: tuple[Path, ...]) -> tuple[Document, Path]:
    document, path = read_document(name, "recipe", beside)
    if path in seen:
        raise InputError(f"{path} extends itself")
    parent = document.pop("extends", None)
    base = _extended(str(parent), path.parent, (*seen, path))[0] if parent else {}
    return _laid_over(base, document), path


def _laid_over(base: Document, over: Document) -> Document:
    """A stage that is given steps of its own takes them as they are, not times the factor that it had."""
    given, had = flattened(merged({}, over)), flattened(base)
    own = [key for key in given if key.endswith((".train.steps", ".train.epochs")) and given[key] is not None]
    factors = [f"{key.rpartition('.')[0]}.steps_factor" for key in own]
    return layered(merged(base, {key: 1 for key in factors if key in had}), over)


def layered(base: Document, over: Document) -> Document:
    """`merged`, except that a plugin's model takes no keys that were meant for another kind."""
    kind = _kind_in(merged({}, over))
    return merged(base | {"model": {}} if kind not in (None, _kind_in(base), *OWN) else base, over)


def _has(document: Any, dotted: str) -> bool:
    key, _, rest = dotted.partition(".")
    return isinstance(document, dict) and key in document and (not rest or _has(document[key], rest))


def _kind_in(document: Document) -> str | None:
    return str(document["model"]["kind"]) if _has(document, "model.kind") else None


def _known_keys(kind: str | None) -> Document:
    known = Recipe().model_dump()
    for settings in [outside] if kind and kind not in OWN and (outside := MODELS.get(kind)) else OWN.values():
        known["model"] = merged(known["model"], settings_json(settings()))
    known["data"] |= {"train": Source.model_fields, "val": Validation.model_fields, "watch": Validation.model_fields}
    for part in _OTHER_PARTS:
        known[part] = {"data": known["data"], "train": known["train"], "only": False, "model": _default_settings(part)}
    known["render"] = Render.model_fields
    return known


def _default_settings(part: str) -> Document:
    return settings_json(PARTS[part].settings_type({})())
