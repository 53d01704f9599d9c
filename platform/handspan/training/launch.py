"""Every check that needs no cluster, then the cluster, then the checks that need one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from handcore.errors import InputError
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.cluster.sizes import Capacity
from handspan.config.recipe import Recipe
from handspan.env.settings import Settings
from handspan.env.startup import without_collection
from handspan.registry.client import check_reachable, client_for
from handspan.store.datasets import Reference, Store
from handspan.training.inputs import SYNTHETIC, Pins, pin, recipe_inputs
from handspan.training.rehearsal import rehearsal_pin, rehearsal_source
from handspan.training.renders import Order, first_renders, orders_for
from handspan.training.resources import place


@contextmanager
def launched(
    recipes: Sequence[Recipe],
    settings: Settings,
    pins: Pins | None,
    check: Callable[[Pins | None], object],
    at_once: int = 1,
) -> Iterator[Pins]:
    """A cluster that can run any of `recipes`, or `at_once` of them, and the dataset versions for them to use.

    `pins` are those of a run that is resuming. `check` is the caller's own; it imports torch, so it comes late. It
    gets None while data is still to be rendered.
    """
    trains = [stage.train for one in recipes for stage in one.every_stage.values()]
    pins, orders, rehearsed = pinned(recipes, settings, pins)
    if settings.use_mlflow:
        check_reachable(settings)

    with ExitStack() as stack, ExitStack() as starting:
        starting.enter_context(without_collection())

        def connect() -> None:
            meanwhile = partial(client_for, settings) if settings.use_mlflow else None  # MLflow is slow to import
            stack.enter_context(cluster.connected(settings, workers_print=True, meanwhile=meanwhile))
            ray_internals.start_services()
            for train in trains:
                place(train, cluster.capacity(), at_once)
            cluster.require_shared_storage(settings)

        private = settings.use_ray and not settings.ray_address
        if private:
            for train in trains:  # a private Ray counts its GPUs only once it runs
                place(train.model_copy(update={"device": "cpu"}), Capacity([{"CPU": cluster.local_cores()}]), at_once)
        elif settings.use_ray:
            connect()
        check_recipes(recipes, settings, None if orders else pins)
        check(None if orders else pins)
        if private:
            connect()
        starting.close()
        pins = pins | {order.name: order.fill(settings) for order in orders}
        yield pins | rehearsal_pin(rehearsed, pins, Store(settings.storage)) if rehearsed else pins


def pinned(
    recipes: Sequence[Recipe], settings: Settings, pins: Pins | None
) -> tuple[Pins, list[Order], Reference | None]:
    """The versions of the datasets that exist, those that are still to be rendered, and any 3D source to mix in."""
    if pins is not None:
        return pins, [], None
    store, orders = Store(settings.storage), orders_for(recipes, settings)
    pending = {order.name for order in orders}
    pins = {name: version for recipe in recipes for name, version in pin(recipe, store, pending).items()}
    rehearsed = next(filter(None, (rehearsal_source(recipe, settings, pending) for recipe in recipes)), None)
    if rehearsed and rehearsed.name == SYNTHETIC and SYNTHETIC not in pending and not store.versions(SYNTHETIC):
        orders.append(first_renders(recipes[0].data.rendered_rows))
    return pins, orders, rehearsed


def check_recipes(recipes: Sequence[Recipe], settings: Settings, pins: Pins | None) -> None:
    """Their batches and, once every dataset has its version, their data."""
    for recipe in recipes:
        _require_even_batches(recipe)
        if not settings.use_ray:
            from handspan.training.local import local_device

            for stage in recipe.every_stage.values():
                local_device(stage.train)
        if pins is not None:
            recipe_inputs(recipe, Store(settings.storage), pins)


def _require_even_batches(recipe: Recipe) -> None:
    for name, stage in recipe.every_stage.items():
        train = stage.train
        if train.batch_size % (train.workers * train.accumulate):
            prefix = recipe.prefix(name) if train.batch_size != recipe.train.batch_size else ""
            parts = f" times train.accumulate={train.accumulate}" if train.accumulate > 1 else ""
            raise InputError(
                f"{prefix}train.batch_size={train.batch_size} is the global batch, "
                f"so it must be a multiple of train.workers={train.workers}{parts}"
            )
