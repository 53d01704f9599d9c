"""`data show --recipe`: a batch as a recipe's network would see it."""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from handcore.cards import POSE
from handcore.drawing import draw_skeleton
from handcore.errors import InputError, choices
from handdata import sheets
from handdata.batches import Batch, clip_at
from handdata.sample import Row
from handnets.parts import PARTS
from handspan.config.recipe import Recipe
from handspan.env.settings import Settings
from handspan.readers import synthetic
from handspan.store.datasets import Dataset, Reference, Store
from handspan.store.reading import read_rows
from handspan.store.regions import to_row
from handspan.training.inputs import SYNTHETIC
from handspan.training.start import Start

Draw = Callable[[np.random.Generator, int], list[Row]]  # a clip of that many frames


def batch_tiles(
    recipe: Recipe, stage_name: str | None, dataset: Dataset | None, count: int, settings: Settings
) -> list[np.ndarray]:
    """From `dataset`, or else from the stage's own sources by their weights. By default it is the first stage."""
    stages, store = recipe.all_stages, Store(settings.storage)
    if (stage := stages.get(stage_name or next(iter(stages)))) is None:
        raise InputError(f"the recipe has no stage '{stage_name}'. {choices(str(stage_name), stages)}")
    names = [str(dataset)] if dataset else [source.name for source in stage.data.train]
    weights = np.ones(1) if dataset else np.array([source.weight for source in stage.data.train])
    draws = [_draw_from(name, recipe, store) for name in names]
    network, augment = Start.of(recipe, settings, download=False).model, stage.data.augment
    make = PARTS[POSE].code.batch_maker(network, augment, [False] * len(names), recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    sources = rng.choice(len(names), math.ceil(count / (make.frames * augment.views)), p=weights / weights.sum())
    batch = make([draws[source](rng, make.frames) for source in sources], sources, 0, rng)
    return [_tile(batch, at, names[sources[at[0]]]) for at in np.ndindex(*batch["present"].shape)][:count]


def _draw_from(name: str, recipe: Recipe, store: Store) -> Draw:
    """Hands that the run would first render are rendered here, a few and plainly."""
    plain = Reference.parse(name).name
    if plain in (SYNTHETIC, recipe.render and recipe.render.name) and not store.versions(plain):
        return _rendered
    return partial(_stored, store.open(name, ("train", "val", "test")))


def _stored(dataset: Dataset, rng: np.random.Generator, frames: int) -> list[Row]:
    groups = dataset.row_groups
    run = read_rows([groups[rng.choice(len(groups), p=[group.rows / dataset.rows for group in groups])]])
    return clip_at(run, int(rng.integers(len(run))), frames)


def _rendered(rng: np.random.Generator, frames: int) -> list[Row]:
    rows = (to_row(0, item) for item in synthetic.read(frames, int(rng.integers(2**31)), clip_share=0))
    return clip_at([row for row in rows if isinstance(row, Row)], 0, frames)


def _tile(batch: Batch, at: tuple[int, ...], source: str) -> np.ndarray:
    crop, side = batch["crops"][at], sheets.TILE.size
    tile = cv2.resize(crop, (side, side))
    joints = (batch["joints_px"][at] + 0.5) * side / len(crop) - 0.5
    draw_skeleton(tile, np.where(batch["valid_2d_any_side"][at][:, None], joints, np.nan))
    kind = "no hand" if not batch["present"][at] else "wrong side" if not batch["is_right"][at] else ""
    return sheets.caption(tile, f"{source}  {kind or ('3D' if batch['valid_3d'][at].any() else '2D')}")
