"""Every check that needs no cluster, then the cluster, then the checks that need one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from handcore.errors import InputError
from handspan import cluster
from handspan.config.recipe import DEMO_ROWS, Recipe
from handspan.console import say
from handspan.readers import synthetic
from handspan.registry.client import check_reachable
from handspan.settings import Settings
from handspan.store.datasets import Store
from handspan.store.ingest import ingest, on_ray
from handspan.training.inputs import EMBEDDED, Pins, pin, recipe_inputs, references
from handspan.training.resources import place, private_cpus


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
    store, trains = Store(settings.storage), [stage.train for one in recipes for stage in one.with_finder.values()]
    to_render = 0 if pins else _rows_to_render(recipes, store)
    pending = {EMBEDDED} if to_render else set()
    if pins is None:
        pins = {name: version for recipe in recipes for name, version in pin(recipe, store, pending).items()}
    check_reachable(settings)

    with ExitStack() as stack:

        def connect(logical_cpus: int = 0) -> None:
            stack.enter_context(cluster.connected(settings, logical_cpus))
            for train in trains:
                place(train, cluster.nodes(), cluster.autoscaling_limits(), at_once)
            cluster.require_shared_storage(settings)

        if settings.ray_address:
            connect()
        else:
            logical_cpus = max(private_cpus(train, cluster.local_cores(), at_once) for train in trains)
        for recipe in recipes:
            _require_even_batches(recipe)
        for recipe in () if pending else recipes:
            recipe_inputs(recipe, store, pins)
        check(None if pending else pins)
        if not settings.ray_address:
            connect(logical_cpus)
        if pending:
            say(f"this recipe needs {to_render} hands in the dataset '{EMBEDDED}', so they are rendered")
            items = synthetic.read_for_a_run(to_render)
            pins[EMBEDDED] = ingest(items, synthetic.ORIGIN, store, EMBEDDED, on_ray(settings)).version
        yield pins


def _require_even_batches(recipe: Recipe) -> None:
    for name, stage in recipe.with_finder.items():
        if stage.train.batch_size % stage.train.workers:
            own = recipe.prefix(name) * (stage.train.batch_size != recipe.train.batch_size)
            raise InputError(
                f"{own}train.batch_size={stage.train.batch_size} is the global batch, "
                f"so it must be a multiple of train.workers={stage.train.workers}"
            )


def _rows_to_render(recipes: Sequence[Recipe], store: Store) -> int:
    """None, unless `synthetic` is missing, or is the demo's and too small. Any other is the user's own choice."""
    named = [reference for recipe in recipes for _, reference in references(recipe) if reference.name == EMBEDDED]
    wanted = max(stage.data.rendered_rows for recipe in recipes for stage in recipe.with_finder.values())
    if not (named and store.versions(EMBEDDED)):
        return wanted if named else 0
    latest = store.open(EMBEDDED)
    of_the_demo = latest.manifest.origin.synthetic and latest.rows == DEMO_ROWS
    return wanted if of_the_demo and wanted > DEMO_ROWS and all(one.version is None for one in named) else 0
