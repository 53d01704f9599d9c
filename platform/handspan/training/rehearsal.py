"""3D data for a run whose own has none. On 2D labels alone, a network forgets depth and scale."""

from contextlib import suppress

from handcore.cards import POSE
from handcore.errors import InputError
from handcore.lineage import DatasetUse, Lineage
from handspan.config.recipe import Recipe
from handspan.env.console import say
from handspan.env.settings import Settings
from handspan.registry.models import lineage_named
from handspan.store.datasets import Dataset, Reference, Store
from handspan.training.inputs import REHEARSED, SYNTHETIC, Pins, has_3d_labels, label_sample


def rehearsal_source(recipe: Recipe, settings: Settings, pending: set[str]) -> Reference | None:
    """What to mix in: the starting model's own 3D data if the store has it, or else rendered hands.

    `pending` names the datasets that are still to be rendered.
    """
    store, stages = Store(settings.storage), [one for one in recipe.trained_stages.values() if one.part == POSE]

    def in_3d(name: str) -> bool:
        return Reference.parse(name).name in pending or has_3d_labels(label_sample(store.open(name, ("train",))))

    flat = [stage for stage in stages if stage.data.share_3d and not any(in_3d(one.name) for one in stage.data.train)]
    if not flat:
        return None
    if not recipe.init_from and flat[0] is stages[0]:
        raise InputError(
            "data.train has only 2D labels, from which a new model learns no depth. Add a 3D source, as in "
            f"'data.train={{{flat[0].data.train[0].name}: 1, {SYNTHETIC}: 1}}', or start from a model with init_from. "
            "With data.share_3d=0 it trains all the same."
        )
    own = own_dataset(lineage_named(recipe.init_from, settings), store, "train") if recipe.init_from else None
    source = Reference.parse(str(own) if own else SYNTHETIC)
    say(f"data.train has only 2D labels, so {flat[0].data.share_3d:.0%} of each batch is from {source}")
    return source


def rehearsal_pin(source: Reference, pins: Pins, store: Store) -> Pins:
    version = source.version or pins.get(source.name) or store.open(source.name).version
    return {f"{REHEARSED}{Reference(source.name, None, source.split)}": version}


def own_dataset(lineage: Lineage, store: Store, role: str) -> Dataset | None:
    """The newest 3D set that a model trained or was validated on, of those that this store holds unchanged."""
    for used in lineage.pose_datasets():
        if used.role == role and (dataset := _unchanged(used, store)) and has_3d_labels(label_sample(dataset)):
            return dataset
    return None


def _unchanged(used: DatasetUse, store: Store) -> Dataset | None:
    with suppress(InputError):
        if (dataset := store.open(used.name)).manifest.content_hash == used.content_hash:
            return dataset
    return None
