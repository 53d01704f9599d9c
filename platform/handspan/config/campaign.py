"""A campaign: a search over a recipe's keys, or an ablation of variants times seeds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag, model_validator

from handcore.errors import InputError
from handspan.config.documents import Document, merged, name_from, read_document
from handspan.config.loading import checked_recipe, explained, layered, recipe_document
from handspan.config.recipe import Count, Objective, Recipe, Section

Params = dict[str, Any]  # recipe keys, dotted, to values
_SEARCH_TRIALS = 12


class Range(Section):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> "Range":
        if self.low >= self.high or (self.log and self.low <= 0):
            raise InputError("low must be below high, and above zero on a log scale")
        return self


Dimension = Annotated[
    Annotated[Range, Tag("range")] | Annotated[list[Any], Field(min_length=1), Tag("choices")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "choices"),
]


class Published(Section):
    title: str
    values: dict[str, str]  # by variant, as printed in the paper


class Spec(Section):
    recipe: str
    set: Params = Field(default_factory=dict)  # for every trial
    objective: Objective = "mpjpe_mm"
    concurrency: Count = 1
    # A search
    space: dict[str, Dimension] = Field(default_factory=dict)
    trials: Count | None = None
    grace: float = Field(0.25, gt=0, le=1)  # the share of its steps before which no trial is stopped
    # An ablation
    variants: dict[str, Params | None] = Field(default_factory=dict)
    seeds: Count = 3
    published: Published | None = None


@dataclass(frozen=True)
class Campaign:
    name: str
    spec: Spec
    base: Document  # the recipe, with `set` and the command line's keys laid on it

    @property
    def searches(self) -> bool:
        return bool(self.spec.space)

    @property
    def budget(self) -> int:
        if self.searches:
            return self.spec.trials or _SEARCH_TRIALS
        whole = len(self.spec.variants) * self.spec.seeds
        return min(self.spec.trials or whole, whole)

    def document(self, params: Params) -> Document:
        return layered(self.base, params)

    def recipe(self, params: Params) -> Recipe:
        return checked_recipe(self.document(params))

    def ablation(self) -> list[tuple[str, Params]]:
        """Each variant under each seed, a whole seed at a time, so that a cut-short campaign still compares."""
        seeds = [self.recipe({}).seed + offset for offset in range(self.spec.seeds)]
        runs = [(name, {**(keys or {}), "seed": seed}) for seed in seeds for name, keys in self.spec.variants.items()]
        return runs[: self.budget]

    def boundary_configs(self) -> Iterator[tuple[str, Params]]:
        """The recipe's own settings, every variant, every choice and both ends of every range, each named."""
        yield "recipe", {}
        for name, keys in self.spec.variants.items():
            yield f"variants.{name}", keys or {}
        for key, dimension in self.spec.space.items():
            for value in (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension:
                yield f"space.{key}", {key: value}


def load_campaign(name: str, overrides: Mapping[str, Any] | None = None) -> Campaign:
    """Overrides name the campaign's own keys, or the recipe's. A recipe key given here is no longer searched."""
    document, path = read_document(name, "campaign")
    recipe_keys, beside = {}, path.parent
    for key, value in (overrides or {}).items():
        section, _, rest = key.partition(".")
        if section in ("space", "variants") and rest:
            entries = {**(document.get(section) or {}), rest: value}
            document[section] = {name: entry for name, entry in entries.items() if name != rest or value is not None}
        elif section in Spec.model_fields and section != "set":
            document, beside = merged(document, {key: value}), Path() if key == "recipe" else beside
        else:
            recipe_keys[key] = value
    with explained({**Spec.model_fields, "space": Range.model_fields, "published": Published.model_fields}):
        spec = Spec.model_validate(document)
    if bool(spec.space) == bool(spec.variants):
        raise InputError(f"{path} needs either `space` (a search) or `variants` (an ablation), and not both")
    if varied := [key for keys in spec.variants.values() for key in keys or {} if key in recipe_keys]:
        raise InputError(f"{varied[0]} is what this ablation varies, so it cannot be set for every trial")
    space = {key: dimension for key, dimension in spec.space.items() if key not in recipe_keys}
    if spec.space and not space:
        raise InputError("every key of the space is fixed on the command line, so there is nothing to search")

    base = recipe_document(spec.recipe, beside)
    for layer in ({"data.objective": spec.objective}, spec.set, recipe_keys):
        base = layered(base, layer)
    campaign = Campaign(name_from(path), spec.model_copy(update={"space": space}), base)
    for where, params in campaign.boundary_configs():
        if fixed := [key for key in params if key.startswith(("run.", "data.val", "data.objective"))]:
            raise InputError(f"{where}: {fixed[0]} must be the same in every trial, or they cannot be compared")
        if unscored := [key for key in params if key.startswith("finder")]:
            raise InputError(f"{where}: {unscored[0]} changes no score, since trials train only the pose model")
        try:
            if (finder := campaign.recipe(params).finder) and finder.only:
                raise InputError("finder.only leaves trials nothing to train")
        except InputError as error:
            raise InputError(f"{where}: {error}" if params else str(error)) from None
    return campaign
