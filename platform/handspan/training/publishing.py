"""The end of a run: its best weights as a model, scored as they are stored, and then registered or written out."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from handcore.cards import POSE
from handcore.errors import InputError
from handcore.estimator import PoseEstimator
from handcore.images import encode_png
from handcore.predictor import Predictor
from handdata.protocols import first_supported, score
from handdata.sheets import evenly
from handdata.walk import Walk, crop_requests_of
from handnets.contract import PoseModel
from handnets.packaging.folder import Part, Parts, load_model, predictor_of, save_model, with_graphs
from handspan.env.console import say
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.evaluation.baseline import MeanPoseBackend
from handspan.evaluation.results import evaluate, labels_of
from handspan.registry.client import client_for
from handspan.registry.models import register
from handspan.store.datasets import Store
from handspan.store.reading import read_rows, spread
from handspan.training.inputs import StageInputs
from handspan.training.logs import Log
from handspan.training.rehearsal import own_dataset
from handspan.training.start import training_mean

_PICTURE = "predictions.png"
_OWN_ROWS = 256


@dataclass(frozen=True)
class Publisher:
    settings: Settings
    folder: Location  # the run's
    log: Log
    step: int  # under which the scores are logged

    def publish(
        self, parts: Parts, last: StageInputs, name: str, out: Path | None, start: Part | None
    ) -> dict[str, Any]:
        """Registers a version of `name`, unless there is an `out`.

        `last` is the pose network's last stage, and `start` that network as `init_from` gave it.
        """
        with tempfile.TemporaryDirectory() as temporary:
            save_model(_converted(parts), Path(temporary))
            stored = load_model(Path(temporary))
            predictor = predictor_of(stored, "the model")
            scores = dict(self._scores(predictor, stored[POSE].network, last)) if last.scored else {"metrics": {}}
            if start:
                scores["against_start"] = self._against_start(predictor, start, last, scores["metrics"])
            self.log.log_file("lineage.json", json.dumps(predictor.lineage.to_json()).encode())
            if out:
                return {"model": str(shutil.copytree(temporary, out.resolve(), dirs_exist_ok=True)), **scores}
            return {
                "model": register(client_for(self.settings), self.log.run_id, Path(temporary), name),
                **scores,
            }

    def _scores(self, predictor: Predictor, network: Any, last: StageInputs) -> Mapping[str, Any]:
        """The model and the mean pose on every row of the first validation set."""
        assert isinstance(network, PoseModel)
        data, protocol = last.scored[0].dataset, last.scored[0].protocol
        mean = Predictor(PoseEstimator(MeanPoseBackend(training_mean(network, last), network.crop), network.crop))
        labels = labels_of(data)
        best, floor = (evaluate(one, data, labels, protocol, self.settings) for one in (predictor, mean))
        for prefix, result in (("best", best), ("baseline", floor)):
            self.log.log(self.step, {f"{prefix}/{name}": value for name, value in result.scores.numbers.items()})
        self.log.log_file("evaluation.json", json.dumps(best.to_json()).encode())
        self.folder.write(_PICTURE, encode_png(best.sheet(evenly(18, data.rows))))
        if best.warning:
            say(f"note: {best.warning}")
        return {
            "metrics": best.scores.numbers | {name: value for name, value in best.extras.items() if value is not None},
            "baseline": floor.scores.numbers,
            "data": str(data),
            "synthetic": data.manifest.origin.synthetic,
            "picture": str(self.folder / _PICTURE),
        }

    def _against_start(
        self, predictor: Predictor, start: Part, last: StageInputs, metrics: Mapping[str, float]
    ) -> list[dict[str, Any]]:
        """Both models on the new data, and on the starting model's own or else the 3D data that was mixed in."""
        before, compared = predictor_of({POSE: start}), []
        new = last.scored[0] if last.scored else None
        own = own_dataset(start.lineage, Store(self.settings.storage), "val") or last.rehearsal_validation()
        if new:
            scores = evaluate(before, new.dataset, labels_of(new.dataset), new.protocol, self.settings).scores.numbers
            compared.append(_compared("new", str(new.dataset), scores, metrics))
        if own and not (new and str(own) == str(new.dataset)):
            rows = read_rows(spread(own.row_groups, _OWN_ROWS))
            samples = [row.sample for row in rows]
            protocol = first_supported(samples, str(own))
            requests = crop_requests_of(rows, predictor.pose.crop, protocol)
            then, now = (
                score(Walk(one.pose).predictions(requests, samples), samples, protocol).numbers
                for one in (before, predictor)
            )
            compared.append(_compared("own", str(own), then, now))
        for one in compared:
            both = {f"{when}/{name}": value for when in ("start", "model") for name, value in one[when].items()}
            self.log.log(self.step, {f"against_start/{one['role']}/{name}": value for name, value in both.items()})
        return compared


def _compared(role: str, data: str, start: Mapping[str, float], model: Mapping[str, float]) -> dict[str, Any]:
    return {"role": role, "data": data, "start": dict(start), "model": {name: model[name] for name in start}}


def _converted(parts: Parts) -> Parts:
    """With ONNX graphs, where they can be had. A network that does not convert must not cost its run."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        return parts
    try:
        return with_graphs(parts)
    except InputError:
        raise
    except Exception as error:
        say(f"note: the model is stored with no ONNX graphs, and runs on torch: {str(error).partition(chr(10))[0]}")
        return parts
