"""A training run from the driver's side: check, pin, train each stage, score, register."""

import secrets
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from handcore.errors import InputError
from handspan import cluster
from handspan.config.recipe import Recipe
from handspan.console import say
from handspan.readers import synthetic
from handspan.registry.client import check_reachable
from handspan.registry.models import open_model
from handspan.settings import Settings
from handspan.store.datasets import Store
from handspan.store.ingest import ingest, on_ray
from handspan.training.inputs import EMBEDDED, pin, references, stage_inputs
from handspan.training.record import RunRecord
from handspan.training.resources import place, private_cpus


def train(recipe: Recipe, settings: Settings) -> dict[str, Any]:
    """Runs or resumes `recipe`. Every check that needs no cluster comes before one starts."""
    name = recipe.run.name or f"{recipe.run.register_as[:100]}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    recipe = recipe.model_copy(update={"run": recipe.run.model_copy(update={"name": name})})
    store, folder, stages = Store(settings.storage), settings.storage / "runs" / name, recipe.all_stages
    record = RunRecord.read(folder)
    if record:
        record.require_same(recipe)
        if record.result:
            say(f"run {name} has finished already")
            return record.result

    logical_cpus = 0
    for stage in stages.values():
        if settings.ray_address in (None, "local"):
            logical_cpus = max(logical_cpus, private_cpus(stage.train, cluster.local_cores()))
    check_reachable(settings)
    render = not store.versions(EMBEDDED) and any(reference.name == EMBEDDED for _, reference in references(recipe))
    pins = record.pins if record else pin(recipe, store, pending=(EMBEDDED,) * render)
    inputs = {} if render else {key: stage_inputs(stage, store, pins) for key, stage in stages.items()}

    with ExitStack() as stack:

        def placements() -> dict[str, Any]:
            stack.enter_context(cluster.connected(settings, logical_cpus))
            found = {key: place(s.train, cluster.nodes(), cluster.autoscaling_limits()) for key, s in stages.items()}
            cluster.require_shared_storage(settings)
            return found

        # Joining a running cluster is quick, so its size is checked before the slow imports below.
        placed = None if logical_cpus else placements()
        for stage in stages.values():
            if stage.train.batch_size % stage.train.workers:
                raise InputError(
                    f"train.batch_size={stage.train.batch_size} is the global batch, so it must be a multiple "
                    f"of train.workers={stage.train.workers}"
                )
        parent = open_model(recipe.init_from, settings) if recipe.init_from and not record else None
        from handspan.training.driver import Driver

        driver = Driver(recipe, settings, folder, record, parent)
        placed = placed or placements()
        if render:
            say(f"there is no dataset '{EMBEDDED}' yet, so {synthetic.DEFAULT_ROWS} hands are rendered")
            pins[EMBEDDED] = ingest(synthetic.read(), synthetic.ORIGIN, store, EMBEDDED, on_ray(settings)).version
            inputs = {key: stage_inputs(stage, store, pins) for key, stage in stages.items()}
        record, result = driver.run(pins, inputs, placed)
    replace(record, result=result).write(folder)
    return result
