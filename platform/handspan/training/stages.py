"""A recipe's stages as jobs. Each starts from its part's best weights so far, with a fresh optimiser."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields, replace

from handcore.cards import POSE
from handnets.contract import Network
from handnets.loop.checkpoint import BEST, Checkpoints
from handnets.loop.schedule import Schedule
from handnets.parts import PARTS
from handspan.config.recipe import Recipe, Stage
from handspan.env.location import Location
from handspan.store.reading import spread
from handspan.training.inputs import StageInputs
from handspan.training.job import Job, ValidationSet
from handspan.training.start import start_file
from handspan.training.stream import BatchStream

_SCHEDULED = {field.name for field in fields(Schedule)} - {"steps", "seed"}


def stage_jobs(
    recipe: Recipe, networks: Mapping[str, Network], folder: Location, inputs: Mapping[str, StageInputs]
) -> dict[str, Job]:
    jobs, earlier_stages = {}, Counter[str]()
    starts = {part: (Checkpoints(folder), start_file(part)) for part in networks}
    for name, stage in recipe.trained_stages.items():
        part, given = stage.part, inputs[name]
        seed, steps = recipe.seed + (earlier_stages[part] << 64), given.steps(stage.train)
        rendered = [source.manifest.origin.synthetic for source in given.sources]
        stream = BatchStream.of(
            [source.row_groups for source in given.sources],
            given.weights,
            PARTS[part].code.batch_maker(networks[part], stage.data.augment, rendered, seed),
            steps=steps,
            batch_size=stage.train.batch_size,
            seed=seed,
        )
        schedule = Schedule(steps, seed=seed, **stage.train.model_dump(include=_SCHEDULED))
        checkpoints = Checkpoints(folder / "stages" / name if part == POSE else folder / part)
        settings = networks[part].settings
        jobs[name] = Job(part, settings, starts[part], checkpoints, schedule, stream, _validation(stage, given))
        starts[part] = (checkpoints, BEST)
        earlier_stages[part] += 1
    return jobs


def _validation(stage: Stage, given: StageInputs) -> list[ValidationSet]:
    prefix = "val" if stage.part == POSE else stage.part
    sets = [
        ValidationSet(
            f"{prefix}/{one.dataset.name}" if at else prefix,
            spread(one.dataset.row_groups, stage.data.val_rows),
            one.protocol,
            one.objective,
        )
        for at, one in enumerate(given.scored)
    ]
    if stage.part == POSE and stage.data.val_occluded and sets:
        sets.append(ValidationSet("val/occluded", sets[0].groups, replace(sets[0].protocol, occluded=True), None))
    return sets
