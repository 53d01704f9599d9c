"""The rendered hands that a run makes for itself before it starts."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handcore.errors import InputError
from handdata.items import Item, Origin
from handspan.config.recipe import DEMO_ROWS, Recipe, Render
from handspan.env.console import say
from handspan.env.settings import Settings
from handspan.readers import synthetic
from handspan.registry.models import lineage_named
from handspan.store.datasets import Dataset, Store
from handspan.store.ingest import ingest, on_ray
from handspan.store.reading import RowGroup, read_rows
from handspan.training.inputs import SYNTHETIC, references

_MOST_VALIDATION_ROWS = 512  # a tenth of a million would take hours to score


@dataclass(frozen=True)
class Order:
    """A dataset that is still to be rendered."""

    name: str
    rows: int
    items: Callable[[], Iterable[Item]]
    origin: Origin = synthetic.ORIGIN

    def fill(self, settings: Settings) -> int:
        """Renders it, and gives its version."""
        say(f"this recipe needs {self.rows} hands in the dataset '{self.name}', so they are rendered")
        return ingest(self.items(), self.origin, Store(settings.storage), self.name, on_ray(settings)).version


def orders_for(recipes: Sequence[Recipe], settings: Settings) -> list[Order]:
    orders = {}
    if rows := rows_to_render(recipes, Store(settings.storage)):
        orders[SYNTHETIC] = first_renders(rows)
    for recipe in recipes[:1]:  # a campaign's trials share their data
        unpinned = {reference.name for _, reference in references(recipe) if reference.version is None}
        if recipe.render and recipe.render.name in unpinned:
            orders[recipe.render.name] = _fresh(recipe.render, _leg_seed(recipe, settings), Store(settings.storage))
    return list(orders.values())


def rows_to_render(recipes: Sequence[Recipe], store: Store) -> int:
    """None, unless `synthetic` is missing, or a recipe that asks for many hands would see its few again and again."""
    named = [reference for recipe in recipes for _, reference in references(recipe) if reference.name == SYNTHETIC]
    stages = [stage for recipe in recipes for stage in recipe.trained_stages.values()]
    wanted = max(stage.data.rendered_rows for stage in stages)
    if not (named and store.versions(SYNTHETIC)):
        return wanted if named else 0
    latest = store.open(SYNTHETIC)
    if wanted <= DEMO_ROWS or any(one.version for one in named) or not latest.manifest.origin.synthetic:
        return 0
    drawn = max((stage.train.steps or 0) * stage.train.steps_factor * stage.train.batch_size for stage in stages)
    return wanted if latest.rows < min(wanted, drawn) else 0


def first_renders(rows: int) -> Order:
    return Order(SYNTHETIC, rows, lambda: synthetic.read_for_a_run(rows))


def _leg_seed(recipe: Recipe, settings: Settings) -> int:
    """The same for the same seed and parent, and another for each later leg."""
    earlier = lineage_named(recipe.init_from, settings).runs if recipe.init_from else ()
    key = repr((recipe.seed, [run.run_id for run in earlier]))
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])


def _fresh(render: Render, seed: int, store: Store) -> Order:
    photos = {key: _opened(key, getattr(render, key), store) for key in ("backgrounds", "faces")}
    origins = [synthetic.ORIGIN, *(one.manifest.origin for datasets in photos.values() for one in datasets)]
    origin = replace(
        synthetic.ORIGIN,
        licence=" AND ".join(dict.fromkeys(one.licence for one in origins)),
        credit=", before photos from ".join(
            filter(None, (origins[0].credit, "; ".join(o.credit for o in origins[1:])))
        ),
    )
    stored: dict[str, Any] = {
        key: [_StoredPhoto(group, at) for one in datasets for group in one.row_groups for at in range(group.rows)]
        for key, datasets in photos.items()
    }
    held_out = min(max(render.rows // 10, 1), _MOST_VALIDATION_ROWS)

    def items() -> Iterator[Item]:
        for number, item in enumerate(synthetic.read(render.rows, seed, clip_share=0, **stored)):
            item.sample.split = "val" if number < held_out else "train"
            yield item

    return Order(render.name, render.rows, items, origin)


def _opened(key: str, names: Sequence[str], store: Store) -> list[Dataset]:
    try:
        datasets = [store.open(name) for name in names]
    except InputError as error:
        raise InputError(f"render.{key}: {error}") from None
    if wrong := [one for one in datasets if one.manifest.origin.format != "empty"]:
        raise InputError(f"render.{key}: {wrong[0]} shows hands. Give photos that `handspan ingest empty` stored.")
    return datasets


@dataclass(frozen=True)
class _StoredPhoto:
    group: RowGroup
    index: int

    def __call__(self) -> np.ndarray:
        return read_rows([self.group])[self.index].image()
