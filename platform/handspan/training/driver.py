"""Training a checked recipe stage by stage as one MLflow run, and registering its best checkpoint."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from handcore.cards import POSE
from handcore.lineage import Lineage
from handnets.contract import Network
from handnets.loop.checkpoint import BEST, LATEST, Checkpoints
from handnets.loop.fit import Report
from handnets.packaging.folder import Part
from handnets.parts import PARTS
from handspan import cluster
from handspan.config.recipe import Recipe, model_settings, settings_json
from handspan.env.console import progress, say
from handspan.env.location import BOTO_ATTEMPTS, Location
from handspan.env.settings import Settings
from handspan.store.datasets import Store
from handspan.training.inputs import Pins, recipe_inputs
from handspan.training.job import Job
from handspan.training.lineage import full_config, lineage_of
from handspan.training.local import run_here
from handspan.training.logs import Log, log_inputs, open_log
from handspan.training.publishing import Publisher
from handspan.training.record import RunRecord
from handspan.training.resources import place
from handspan.training.stages import stage_jobs
from handspan.training.start import Start, start_file


class Driver:
    def __init__(
        self,
        recipe: Recipe,
        settings: Settings,
        folder: Location,
        record: RunRecord,
        networks: dict[str, Network],
        log: Log,
    ) -> None:
        os.environ.setdefault("AWS_MAX_ATTEMPTS", str(BOTO_ATTEMPTS))  # for MLflow's uploads
        os.environ.setdefault("AWS_RETRY_MODE", "standard")
        self.record, self.log = record, log
        self._recipe, self._settings, self._folder, self._networks = recipe, settings, folder, networks
        self._inputs = recipe_inputs(recipe, Store(settings.storage), record.pins)
        self._jobs = stage_jobs(recipe, networks, folder, self._inputs)
        self.jobs = {name: job for name, job in self._jobs.items() if job.part == POSE}
        self.stop = threading.Event()  # setting it ends fit() early

    @classmethod
    def begin(
        cls,
        recipe: Recipe,
        settings: Settings,
        folder: Location,
        start: Start,
        pins: Pins,
        tags: Mapping[str, str] | None = None,
    ) -> "Driver":
        inputs = recipe_inputs(recipe, Store(settings.storage), pins)
        start.save(folder, next(iter(inputs.values())))
        datasets = ", ".join(sorted({str(source) for stage in inputs.values() for source in stage.sources}))
        tags = {"handspan.datasets": datasets, **(tags or {})}
        log = open_log(settings, folder, str(recipe.run.name), tags, None)
        record = RunRecord(
            recipe.model_dump(mode="json"), settings_json(start.model.settings), pins, start.parent_record(), log.run_id
        )
        record.write(folder)
        log.log_config(full_config(record))
        log_inputs(log, inputs)
        return cls(recipe, settings, folder, record, start.networks, log)

    @classmethod
    def resume(cls, recipe: Recipe, settings: Settings, folder: Location, record: RunRecord) -> "Driver":
        log = open_log(settings, folder, str(recipe.run.name), {}, record.run_id)
        if log.run_id != record.run_id:
            (record := replace(record, run_id=log.run_id)).write(folder)
        log.log_config(full_config(record))  # in case the first driver died before it could
        wanted = {name: PARTS[name].stored_settings(part["settings"]) for name, part in record.inherited.items()}
        wanted |= {POSE: model_settings(record.model)} | {name: one.model for name, one in recipe.part_stages.items()}
        networks = {name: wanted[name].build(fresh=False) for name in PARTS if name in wanted}
        return cls(recipe, settings, folder, record, networks, log)

    def fit(self, observe: Callable[[Report], None] | None = None, at_once: int = 1) -> None:
        """Trains what is left of each stage. `observe` sees every report, its step counted across stages."""
        offset = 0
        for name, job in self.jobs.items():
            self._fit_stage(name, job, offset, observe, at_once)
            offset += job.schedule.steps
        self.log.flush()

    def fit_other_parts(self) -> None:
        """Apart from `fit`, so that a campaign trains a detector only for its winner."""
        offset = self.steps
        for name, job in self._jobs.items():
            if job.part != POSE:
                self._fit_stage(name, job, offset, None, 1)
                offset += job.schedule.steps
        self.log.flush()

    def _fit_stage(
        self, name: str, job: Job, offset: int, observe: Callable[[Report], None] | None, at_once: int
    ) -> None:
        train = self._recipe.every_stage[name].train
        latest = job.checkpoints.progress(LATEST)
        done = latest.step if latest else 0
        if done >= job.schedule.steps or self.stop.is_set():
            return
        if done:
            say(f"resuming {name} from step {done}")
        if job.part == POSE and not any(one.objective for one in job.validation):
            say(f"{name} has no validation rows, so its last checkpoint counts as its best; see data.val")
        stage = {"train/stage": list(self._recipe.every_stage).index(name)}
        logged = self.log.last_step("loss/total")
        note = ""
        with progress(name, job.schedule.steps, done) as bar:

            def report(report: Report) -> None:
                nonlocal logged, note
                if offset + report.step > logged:  # steps replayed after a failure are in the curves already
                    logged = offset + report.step
                    self.log.log(logged, report.metrics | stage, report.pictures)
                note = note if report.score is None else f", val {abs(report.score):.3g}"
                speed = report.metrics["speed/images_per_second"]
                bar.update(report.step, f"loss {report.metrics['loss/total']:.1f}, {speed:.0f} images/s{note}")
                if observe:
                    observe(replace(report, step=offset + report.step))

            if self._settings.use_ray:
                from handspan.training.ray_train import run_on_ray

                names, placement = (str(self._recipe.run.name), name), place(train, cluster.capacity(), at_once)
                self._settings = replace(self._settings, device="cuda" if placement.gpu else "cpu")  # for scoring
                run_on_ray(job, names, placement, train.max_failures, self._folder / "ray", report, self.stop)
            else:
                run_here(job, train, report, self.stop, at_once)

    def validate_again(self) -> Report:
        """The last step's validation, for a run whose report of it was lost with its driver."""
        job = list(self.jobs.values())[-1]
        network = self._networks[POSE]
        job.checkpoints.restore(LATEST, network)
        return job.validator(network)(network.eval(), self.steps)

    @property
    def steps(self) -> int:
        return sum(job.schedule.steps for job in self.jobs.values())

    def publish(self, out: Path | None = None) -> dict[str, Any]:
        """Registers each part's best weights as one model, or writes that to `out`."""
        parts = {name: self._finished(name) for name in PARTS if name in self._networks}
        last = self._inputs[list(self._recipe.all_stages)[-1]]
        publisher = Publisher(self._settings, self._folder, self.log, self.steps)
        published = publisher.publish(parts, last, self._recipe.run.register_as, out, self._starting_pose())
        return {"model": published["model"], "run_id": self.log.run_id, "run_name": self._recipe.run.name, **published}

    def _starting_pose(self) -> Part | None:
        """If the run took it from `init_from`, and changed it."""
        if not (self.jobs and (taken := self.record.inherited.get(POSE))):
            return None
        network = self._networks[POSE].settings.build(fresh=False)
        Checkpoints(self._folder).restore(start_file(POSE), network)
        return Part(network.eval(), Lineage.from_json(taken["lineage"]), taken["thresholds"])

    def _finished(self, part: str) -> Part:
        """With the best weights of its last stage or, if this run has none for it, the parent's."""
        network, jobs = self._networks[part], {name: job for name, job in self._jobs.items() if job.part == part}
        if jobs:
            list(jobs.values())[-1].checkpoints.restore(BEST, network)
        else:
            Checkpoints(self._folder).restore(start_file(part), network)
        lineage = lineage_of(self.record, part, network.settings, {name: self._inputs[name] for name in jobs})
        thresholds = self.record.inherited.get(part, {}).get("thresholds", {})
        # Training teaches the network its errors anew, so a scale that was fitted to the parent's no longer holds.
        thresholds = {key: one for key, one in thresholds.items() if not (jobs and key == "error_scale")}
        if jobs and part == POSE and (length_mm := self._inputs[list(jobs)[-1]].hand_length_mm()):
            thresholds["hand_length_mm"] = round(length_mm, 1)
        return Part(network.eval(), lineage, thresholds)
