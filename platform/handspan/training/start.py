"""The weights that a run begins with. The driver makes them, so workers need neither a hub nor a registry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from handcore.cards import POSE
from handcore.errors import InputError
from handdata.metrics import per_joint_mean
from handnets.contract import Network, PoseModel
from handnets.loop.checkpoint import Checkpoints, Progress
from handspan.config.documents import merged
from handspan.config.loading import explained
from handspan.config.recipe import Recipe, model_settings, settings_json
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.evaluation.baseline import mean_pose
from handspan.registry.models import Loaded, open_model
from handspan.training.inputs import StageInputs


def start_file(part: str) -> str:
    return "start.safetensors" if part == POSE else f"{part}-start.safetensors"


@dataclass(frozen=True)
class Start:
    networks: dict[str, Network]  # by part: those to train, and the parent's others, to keep
    parent: Loaded | None  # with only the parts whose weights were taken

    @classmethod
    def of(cls, recipe: Recipe, settings: Settings, *, download: bool = True) -> "Start":
        """A fresh model, or the one that `init_from` names, under the recipe's own model keys."""
        parent = open_model(recipe.init_from, settings) if recipe.init_from else None
        inherited = dict(parent.parts) if parent else {}
        torch.manual_seed(recipe.seed)
        networks = {name: part.network for name, part in inherited.items()} | {POSE: _pose(recipe, parent, download)}
        for name, stage in recipe.part_stages.items():
            if name not in inherited or networks[name].settings != stage.model:
                inherited.pop(name, None)
                try:
                    networks[name] = stage.model.build(fresh=download)
                except InputError as error:
                    raise InputError(f"{name}.{error}") from None
        for pose_stage in recipe.all_stages.values():
            networks[POSE].require_parts(pose_stage.train.freeze)
        return cls(networks, parent and Loaded(parent.name, inherited))

    @property
    def model(self) -> PoseModel:
        pose = self.networks[POSE]
        assert isinstance(pose, PoseModel)
        return pose

    def parent_record(self) -> dict[str, Any] | None:
        """What `init_from` meant when the run began."""
        if not self.parent:
            return None
        parts = {
            name: {
                "settings": settings_json(part.network.settings),
                "thresholds": dict(part.thresholds),
                "lineage": part.lineage.to_json(),
            }
            for name, part in self.parent.parts.items()
        }
        return {"name": self.parent.name, "parts": parts}

    def save(self, folder: Location, first_stage: StageInputs) -> None:
        if not self.parent:
            self.model.template_mm.copy_(torch.from_numpy(training_mean(self.model, first_stage)))
        for name, network in self.networks.items():
            Checkpoints(folder).save(start_file(name), Progress(0), network)


def _pose(recipe: Recipe, parent: Loaded | None, download: bool) -> PoseModel:
    inherited = settings_json(parent.parts[POSE].network.settings) if parent else {}
    with explained({}):
        wanted = model_settings(merged(inherited, recipe.model))
    model = wanted.build(fresh=download and parent is None)
    if parent:
        try:
            model.load_state_dict(parent.parts[POSE].network.state_dict())
        except RuntimeError:
            scalars = {key: value for key, value in inherited.items() if not isinstance(value, dict)}
            had = [f"model.{key}={value}" for key, value in scalars.items() if recipe.model.get(key, value) != value]
            raise InputError(
                f"init_from: the weights of {parent.name} do not fit this recipe's model. It has "
                f"{', '.join(had)}: set those, or use the recipe `finetune`, which takes them from it."
            ) from None
    return model


def training_mean(model: PoseModel, inputs: StageInputs) -> np.ndarray:
    """The mean pose of a stage's mixture; zero where no source has 3D labels."""
    poses = np.array([mean_pose(rows, model.crop).ravel() for rows in inputs.labels])
    weights = np.where(np.isnan(poses), np.nan, np.array(inputs.weights)[:, None])
    return np.nan_to_num(per_joint_mean(poses * weights) / per_joint_mean(weights)).reshape(-1, 3)
