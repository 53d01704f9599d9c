"""A recipe's stages as jobs. Each starts from the best weights of the one before, with a fresh optimiser."""

from collections.abc import Mapping
from dataclasses import fields, replace

from handnets.contract import PoseModel
from handnets.loop.checkpoint import BEST, Checkpoints
from handnets.loop.schedule import Schedule
from handspan.config.recipe import DetectorStage, Recipe, Stage
from handspan.env.location import Location
from handspan.store.reading import spread
from handspan.training.detector import Collages, DetectorJob
from handspan.training.inputs import StageInputs
from handspan.training.job import Job
from handspan.training.start import DETECTOR_START, START
from handspan.training.stream import BatchStream, Crops, Maker
from handspan.training.validation import ValidationSet

_SCHEDULED = {field.name for field in fields(Schedule)} - {"steps", "seed"}


def stage_jobs(recipe: Recipe, model: PoseModel, folder: Location, inputs: Mapping[str, StageInputs]) -> dict[str, Job]:
    """The pose model's."""
    jobs, start = {}, (Checkpoints(folder), START)
    for number, (name, stage) in enumerate(() if recipe.finder and recipe.finder.only else recipe.all_stages.items()):
        schedule, stream = _paced(
            stage, inputs[name], Crops(model.crop, stage.data.augment), recipe.seed + (number << 64)
        )
        validation = _validation(stage, inputs[name], "val")
        if stage.data.val_occluded and validation:
            first = validation[0]
            validation.append(ValidationSet("val/occluded", first.groups, replace(first.protocol, occluded=True), None))
        checkpoints = Checkpoints(folder / "stages" / name)
        jobs[name] = Job(model.settings, start, checkpoints, schedule, stream, validation)
        start = (checkpoints, BEST)
    return jobs


def detector_job(stage: DetectorStage, folder: Location, given: StageInputs, seed: int) -> Job:
    collages = Collages([source.manifest.origin.synthetic for source in given.sources], seed)
    start, checkpoints = (Checkpoints(folder), DETECTOR_START), Checkpoints(folder / "finder")
    validation = _validation(stage, given, "finder")
    return DetectorJob(stage.model, start, checkpoints, *_paced(stage, given, collages, seed), validation)


def _paced(stage: Stage, given: StageInputs, make: Maker, seed: int) -> tuple[Schedule, BatchStream]:
    steps, sources = given.steps(stage.train), [source.row_groups for source in given.sources]
    return (
        Schedule(steps, seed=seed, **stage.train.model_dump(include=_SCHEDULED)),
        BatchStream.of(sources, given.weights, make, steps=steps, batch_size=stage.train.batch_size, seed=seed),
    )


def _validation(stage: Stage, given: StageInputs, prefix: str) -> list[ValidationSet]:
    return [
        ValidationSet(
            f"{prefix}/{one.dataset.name}" if at else prefix,
            spread(one.dataset.row_groups, stage.data.val_rows),
            one.protocol,
            one.objective,
        )
        for at, one in enumerate(given.scored)
    ]
