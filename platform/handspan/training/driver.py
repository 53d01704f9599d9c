"""Training a checked recipe stage by stage as one MLflow run, and registering its best checkpoint."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from handcore.images import encode_png
from handcore.predictor import Predictor
from handnets.checkpoint import BEST, LATEST, Checkpoints, Progress
from handnets.fit import Report
from handnets.folder import load_model, predictor_of, save_model
from handspan.config.documents import merged
from handspan.config.loading import explained
from handspan.config.recipe import Recipe, model_settings, settings_json
from handspan.console import progress, say
from handspan.evaluation.baseline import MeanPoseBackend
from handspan.evaluation.results import evaluate, labels_of
from handspan.location import Location
from handspan.registry.client import client_for
from handspan.registry.models import Loaded, register
from handspan.registry.runs import RunLog
from handspan.settings import Settings
from handspan.store.reading import evenly
from handspan.training.inputs import StageInputs
from handspan.training.job import Job
from handspan.training.lineage import full_config, lineage_of
from handspan.training.ray_train import run_on_ray
from handspan.training.record import RunRecord
from handspan.training.resources import Placement
from handspan.training.stages import START, stage_jobs
from handspan.training.start import starting_model, training_mean

_PICTURE = "predictions.png"


class Driver:
    def __init__(
        self, recipe: Recipe, settings: Settings, folder: Location, record: RunRecord | None, parent: Loaded | None
    ) -> None:
        """Builds the model, which is the last check that needs no cluster."""
        self._recipe, self._settings, self._folder, self._record, self._parent = (
            recipe,
            settings,
            folder,
            record,
            parent,
        )
        inherited = settings_json(parent.model.settings) if parent else {}
        with explained({}):
            self._model_settings = model_settings(record.model if record else merged(inherited, recipe.model))
        if record:
            self._model = self._model_settings.build(fresh=False)
        else:
            self._model = starting_model(self._model_settings, recipe.seed, parent)

    def run(
        self, pins: dict[str, int], inputs: Mapping[str, StageInputs], placements: Mapping[str, Placement]
    ) -> tuple[RunRecord, dict[str, Any]]:
        record, log = self._open(pins, inputs)
        say(f"run {self._recipe.run.name}; to resume it, repeat the command with run.name={self._recipe.run.name}")
        with log.closing():
            if not self._record:
                log.log_config(full_config(record))
            jobs = stage_jobs(self._recipe, self._model, self._folder, inputs)
            offset = 0
            for name, job in jobs.items():
                latest = job.checkpoints.progress(LATEST)
                done = latest.step if latest else 0
                if done < job.schedule.steps:
                    if done:
                        say(f"resuming {name} from step {done}")
                    self._train(name, job, placements[name], log, offset, done)
                offset += job.schedule.steps
            job.checkpoints.restore(BEST, self._model)
            result = self._publish(record, inputs, log, offset, job.checkpoints.progress(BEST))
        return record, result

    def _open(self, pins: dict[str, int], inputs: Mapping[str, StageInputs]) -> tuple[RunRecord, RunLog]:
        client = client_for(self._settings)
        if self._record:
            return self._record, RunLog.reopen(client, self._record.run_id)
        if not self._parent:
            self._model.template_mm.copy_(torch.from_numpy(training_mean(self._model, next(iter(inputs.values())))))
        Checkpoints(self._folder).save(START, Progress(0), self._model)
        datasets = sorted({str(source) for stage in inputs.values() for source in stage.sources})
        log = RunLog.start(
            client, self._settings, str(self._recipe.run.name), {"handspan.datasets": ", ".join(datasets)}
        )
        parent = {"name": self._parent.name, "lineage": self._parent.lineage} if self._parent else None
        record = RunRecord(
            self._recipe.model_dump(mode="json"), settings_json(self._model_settings), pins, parent, log.run_id
        )
        record.write(self._folder)
        return record, log

    def _train(self, name: str, job: Job, placement: Placement, log: RunLog, offset: int, done: int) -> None:
        if not any(one.decides for one in job.validation):
            say(f"{name} has no validation rows, so its last checkpoint counts as its best; see data.val")
        logged, note = log.last_step("loss/total"), ""
        with progress(name, job.schedule.steps, done) as bar:

            def report(report: Report) -> None:
                nonlocal logged, note
                # Steps replayed after a failure are in the curves already.
                if offset + report.step > logged:
                    logged = offset + report.step
                    stage = {"train/stage": float(list(self._recipe.all_stages).index(name))}
                    log.log(logged, report.metrics | stage, report.pictures)
                note = note if report.score is None else f", val {report.score:.1f}"
                speed = report.metrics["speed/images_per_second"]
                bar.update(report.step, f"loss {report.metrics['loss/total']:.1f}, {speed:.0f} images/s{note}")

            max_failures = self._recipe.all_stages[name].train.max_failures
            run_on_ray(job, placement, max_failures, self._folder / "ray", report)

    def _publish(
        self, record: RunRecord, inputs: Mapping[str, StageInputs], log: RunLog, step: int, best: Progress | None
    ) -> dict[str, Any]:
        """Scores the model as saved, on all of its validation rows, and only then registers it."""
        lineage, last = lineage_of(record, inputs), list(inputs.values())[-1]
        result: dict[str, Any] = {"run_id": log.run_id, "run_name": self._recipe.run.name, "metrics": {}}
        with tempfile.TemporaryDirectory() as temporary:
            save_model(self._model, Path(temporary), lineage)
            model, _ = load_model(Path(temporary))
            if last.scored:
                data, protocol = last.scored[0].dataset, last.scored[0].protocol
                labels = labels_of(data)
                scored = evaluate(predictor_of(model, "the model", lineage), data, labels, protocol, self._settings)
                mean = Predictor(MeanPoseBackend(training_mean(model, last), model.crop), model.crop)
                floor = evaluate(mean, data, labels, protocol, self._settings)
                for key, one in (("metrics", scored), ("baseline", floor)):
                    result[key] = {name: value for name, value in one.scores.values.items() if value is not None}
                log.log(step, {f"best/{k}": v for k, v in result["metrics"].items()})
                log.log(step, {f"baseline/{k}": v for k, v in result["baseline"].items()})
                log.client.log_dict(log.run_id, scored.to_json(), "evaluation.json")
                self._folder.write(_PICTURE, encode_png(scored.sheet(evenly(18, data.rows))))
                picture = str(self._folder / _PICTURE)
                result |= {"data": str(data), "synthetic": data.manifest.origin.synthetic, "picture": picture}
                if scored.warning:
                    say(f"note: {scored.warning}")
            log.client.log_dict(log.run_id, lineage, "lineage.json")
            tags = {"licences": "; ".join(lineage["licences"]), "step": str(best.step if best else 0)}
            uri = register(log.client, log.run_id, Path(temporary), self._recipe.run.register_as, tags)
        return {"model": uri, **result}
