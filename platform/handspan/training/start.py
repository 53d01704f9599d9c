"""The weights that a run begins with. The driver makes them, so workers need neither a hub nor a registry."""

from dataclasses import dataclass

import numpy as np
import torch

from handcore.errors import InputError
from handdata.metrics import per_joint_mean
from handnets.contract import PoseModel
from handnets.detector.model import DetectorNet
from handnets.loop.checkpoint import Checkpoints, Progress
from handspan.config.documents import merged
from handspan.config.loading import explained
from handspan.config.recipe import Recipe, model_settings, settings_json
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.evaluation.baseline import mean_pose
from handspan.registry.models import Loaded, open_model
from handspan.training.inputs import StageInputs

START, DETECTOR_START = "start.safetensors", "finder-start.safetensors"


@dataclass(frozen=True)
class Start:
    model: PoseModel
    parent: Loaded | None
    detector: DetectorNet | None  # to train, or else the parent's, to keep

    @classmethod
    def of(cls, recipe: Recipe, settings: Settings, *, download: bool = True) -> "Start":
        """A fresh model, or the one that `init_from` names, under the recipe's own model keys."""
        parent = open_model(recipe.init_from, settings) if recipe.init_from else None
        inherited = settings_json(parent.model.settings) if parent else {}
        with explained({}):
            wanted = model_settings(merged(inherited, recipe.model))
        torch.manual_seed(recipe.seed)
        model = wanted.build(fresh=download and parent is None)
        for stage in recipe.all_stages.values():
            model.require_parts(stage.train.freeze)
        if parent:
            try:
                model.load_state_dict(parent.model.state_dict())
            except RuntimeError:
                scalars = {key: value for key, value in inherited.items() if not isinstance(value, dict)}
                had = [
                    f"model.{key}={value}" for key, value in scalars.items() if recipe.model.get(key, value) != value
                ]
                raise InputError(
                    f"init_from: the weights of {parent.name} do not fit this recipe's model. It has "
                    f"{', '.join(had)}: set those, or use the recipe `finetune`, which takes them from it."
                ) from None
        detector = parent.detector if parent else None
        if recipe.finder and not (detector and detector.settings == recipe.finder.model):
            try:
                detector = recipe.finder.model.build(fresh=download)
            except InputError as error:
                raise InputError(f"finder.{error}") from None
        return cls(model, parent, detector)

    def save(self, folder: Location, first_stage: StageInputs) -> None:
        if not self.parent:
            self.model.template_mm.copy_(torch.from_numpy(training_mean(self.model, first_stage)))
        Checkpoints(folder).save(START, Progress(0), self.model)
        if self.detector:
            Checkpoints(folder).save(DETECTOR_START, Progress(0), self.detector)


def training_mean(model: PoseModel, inputs: StageInputs) -> np.ndarray:
    """The mean pose of a stage's mixture; zero where no source has 3D labels."""
    poses = np.array([mean_pose(rows, model.crop).ravel() for rows in inputs.labels])
    weights = np.where(np.isnan(poses), np.nan, np.array(inputs.weights)[:, None])
    return np.nan_to_num(per_joint_mean(poses * weights) / per_joint_mean(weights)).reshape(-1, 3)
