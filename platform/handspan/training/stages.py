"""A recipe's stages as jobs. Each starts from the best weights of the one before, with a fresh optimiser."""

from collections.abc import Mapping
from dataclasses import fields, replace

from handnets.checkpoint import BEST, Checkpoints
from handnets.contract import PoseModel
from handnets.schedule import Schedule
from handspan.config.recipe import Recipe
from handspan.location import Location
from handspan.store.reading import spread
from handspan.training.inputs import StageInputs
from handspan.training.job import Job
from handspan.training.start import START
from handspan.training.stream import Stream
from handspan.training.validation import ValidationSet

_SCHEDULED = {field.name for field in fields(Schedule)} - {"steps", "seed"}


def stage_jobs(recipe: Recipe, model: PoseModel, folder: Location, inputs: Mapping[str, StageInputs]) -> dict[str, Job]:
    jobs, start = {}, (Checkpoints(folder), START)
    for number, (name, stage) in enumerate(recipe.all_stages.items()):
        given, seed = inputs[name], recipe.seed + (number << 64)
        steps = given.steps(stage.train)
        stream = Stream.of(
            [source.row_groups for source in given.sources],
            given.weights,
            model.crop,
            stage.data.augment,
            steps=steps,
            batch_size=stage.train.batch_size,
            seed=seed,
        )
        validation = [
            ValidationSet(
                f"val/{one.dataset.name}" if at else "val",
                spread(one.dataset.row_groups, stage.data.val_rows),
                one.protocol,
                one.objective,
            )
            for at, one in enumerate(given.scored)
        ]
        if stage.data.val_occluded and validation:
            first = validation[0]
            validation.append(ValidationSet("val/occluded", first.groups, replace(first.protocol, occluded=True), None))
        schedule = Schedule(steps, seed=seed, **stage.train.model_dump(include=_SCHEDULED))
        checkpoints = Checkpoints(folder / "stages" / name)
        jobs[name] = Job(model.settings, start, checkpoints, schedule, stream, validation)
        start = (checkpoints, BEST)
    return jobs
