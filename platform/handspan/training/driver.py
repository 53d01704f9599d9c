"""Training a checked recipe stage by stage as one MLflow run, and registering its best checkpoint."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from handcore.images import encode_png
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handnets.contract import PoseModel
from handnets.detector.model import DetectorNet
from handnets.detector.settings import DetectorSettings
from handnets.loop.checkpoint import BEST, LATEST, Checkpoints
from handnets.loop.fit import Report
from handnets.packaging.folder import load_model, predictor_of, save_model
from handspan import cluster
from handspan.config.recipe import DETECTOR, Recipe, model_settings, settings_json
from handspan.env.console import progress, say
from handspan.env.location import BOTO_ATTEMPTS, Location
from handspan.env.settings import Settings
from handspan.evaluation.baseline import MeanPoseBackend
from handspan.evaluation.results import evaluate, labels_of
from handspan.registry.client import client_for
from handspan.registry.models import register
from handspan.store.datasets import Store
from handspan.store.reading import evenly
from handspan.training.inputs import Pins, recipe_inputs
from handspan.training.job import Job
from handspan.training.lineage import full_config, lineage_of
from handspan.training.local import run_here
from handspan.training.logs import Log, open_log
from handspan.training.record import RunRecord
from handspan.training.resources import place
from handspan.training.stages import detector_job, stage_jobs
from handspan.training.start import DETECTOR_START, START, Start, training_mean
from handspan.training.validation import Validator

_PICTURE = "predictions.png"


class Driver:
    def __init__(
        self, recipe: Recipe, settings: Settings, folder: Location, record: RunRecord, model: PoseModel, log: Log
    ) -> None:
        os.environ.setdefault("AWS_MAX_ATTEMPTS", str(BOTO_ATTEMPTS))  # for MLflow's uploads
        os.environ.setdefault("AWS_RETRY_MODE", "standard")
        self.record, self.log = record, log
        self._recipe, self._settings, self._folder, self._model = recipe, settings, folder, model
        self._inputs = recipe_inputs(recipe, Store(settings.storage), record.pins)
        self.jobs = stage_jobs(recipe, model, folder, self._inputs)
        self._detector_job = recipe.finder and detector_job(recipe.finder, folder, self._inputs[DETECTOR], recipe.seed)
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
        parent = {"name": start.parent.name, "lineage": start.parent.lineage.to_json()} if start.parent else None
        if parent and start.detector:
            parent["finder"] = settings_json(start.detector.settings)
        record = RunRecord(
            recipe.model_dump(mode="json"), settings_json(start.model.settings), pins, parent, log.run_id
        )
        record.write(folder)
        log.log_config(full_config(record))
        return cls(recipe, settings, folder, record, start.model, log)

    @classmethod
    def resume(cls, recipe: Recipe, settings: Settings, folder: Location, record: RunRecord) -> "Driver":
        log = open_log(settings, folder, str(recipe.run.name), {}, record.run_id)
        if log.run_id != record.run_id:
            (record := replace(record, run_id=log.run_id)).write(folder)
        log.log_config(full_config(record))  # in case the first driver died before it could
        return cls(recipe, settings, folder, record, model_settings(record.model).build(fresh=False), log)

    def fit(self, observe: Callable[[Report], None] | None = None, at_once: int = 1) -> None:
        """Trains what is left of each stage. `observe` sees every report, its step counted across stages."""
        offset = 0
        for name, job in self.jobs.items():
            self._fit_stage(name, job, offset, observe, at_once)
            offset += job.schedule.steps
        self.log.flush()

    def fit_detector(self) -> None:
        """Apart from `fit`, so that a campaign trains a detector only for its winner."""
        if self._detector_job:
            self._fit_stage(DETECTOR, self._detector_job, self.steps, None, 1)
            self.log.flush()

    def _fit_stage(
        self, name: str, job: Job, offset: int, observe: Callable[[Report], None] | None, at_once: int
    ) -> None:
        stages, latest = self._recipe.with_detector, job.checkpoints.progress(LATEST)
        train, done = stages[name].train, latest.step if latest else 0
        if done >= job.schedule.steps or self.stop.is_set():
            return
        if done:
            say(f"resuming {name} from step {done}")
        if name != DETECTOR and not any(one.objective for one in job.validation):
            say(f"{name} has no validation rows, so its last checkpoint counts as its best; see data.val")
        logged, note, stage = self.log.last_step("loss/total"), "", {"train/stage": list(stages).index(name)}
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

                placement = place(train, cluster.nodes(), cluster.autoscaling_limits(), at_once)
                run_on_ray(job, placement, train.max_failures, self._folder / "ray", report, self.stop)
            else:
                run_here(job, train, report, self.stop)

    def validate_again(self) -> Report:
        """The last step's validation, for a run whose report of it was lost with its driver."""
        job = list(self.jobs.values())[-1]
        job.checkpoints.restore(LATEST, self._model)
        return Validator(job.validation, self._model.crop)(self._model.eval(), self.steps)

    @property
    def steps(self) -> int:
        return sum(job.schedule.steps for job in self.jobs.values())

    def publish(self, out: Path | None = None) -> dict[str, Any]:
        """Scores the last stage's best weights as saved, and only then registers them, or writes them to `out`."""
        lineage = lineage_of(self.record, self._inputs if self.jobs else {DETECTOR: self._inputs[DETECTOR]})
        if self.jobs:
            list(self.jobs.values())[-1].checkpoints.restore(BEST, self._model)
        else:
            Checkpoints(self._folder).restore(START, self._model)
        run_id = self.log.run_id
        with tempfile.TemporaryDirectory() as temporary:
            save_model(self._model, Path(temporary), lineage, self._detector())
            scores = self._score(*load_model(Path(temporary)))
            self.log.log_file("lineage.json", json.dumps(lineage.to_json()).encode())
            if out:
                uri = str(shutil.copytree(temporary, out.resolve(), dirs_exist_ok=True))
            else:
                tags = {"licences": "; ".join(lineage.licences)}
                uri = register(client_for(self._settings), run_id, Path(temporary), self._recipe.run.register_as, tags)
        return {"model": uri, "run_id": run_id, "run_name": self._recipe.run.name, **scores}

    def _detector(self) -> DetectorNet | None:
        """The one that this run trained, or else its parent's."""
        if self._recipe.finder and self._detector_job:
            settings, checkpoints, name = self._recipe.finder.model, self._detector_job.checkpoints, BEST
        elif kept := (self.record.parent or {}).get("finder"):
            settings, checkpoints, name = DetectorSettings(**kept), Checkpoints(self._folder), DETECTOR_START
        else:
            return None
        detector = settings.build(fresh=False)
        checkpoints.restore(name, detector)
        return detector

    def _score(self, model: PoseModel, lineage: Lineage) -> dict[str, Any]:
        """The model and the mean pose on every row of the first validation set."""
        last = self._inputs[list(self._recipe.all_stages)[-1]]
        if not last.scored:
            return {"metrics": {}}
        data, protocol = last.scored[0].dataset, last.scored[0].protocol
        mean = Predictor(MeanPoseBackend(training_mean(model, last), model.crop), model.crop)
        labels = labels_of(data)
        best, floor = (
            evaluate(predictor, data, labels, protocol, self._settings)
            for predictor in (predictor_of(model, "the model", lineage), mean)
        )
        for prefix, result in (("best", best), ("baseline", floor)):
            self.log.log(self.steps, {f"{prefix}/{name}": value for name, value in result.scores.numbers.items()})
        self.log.log_file("evaluation.json", json.dumps(best.to_json()).encode())
        self._folder.write(_PICTURE, encode_png(best.sheet(evenly(18, data.rows))))
        if best.warning:
            say(f"note: {best.warning}")
        return {
            "metrics": best.scores.numbers | {name: value for name, value in best.extras.items() if value is not None},
            "baseline": floor.scores.numbers,
            "data": str(data),
            "synthetic": data.manifest.origin.synthetic,
            "picture": str(self._folder / _PICTURE),
        }
