"""The weights that a run begins with. The driver makes them, so workers need neither a hub nor a registry."""

import numpy as np
import torch

from handcore.errors import InputError
from handcore.metrics import per_joint_mean
from handnets.catalog import ModelSettings
from handnets.contract import PoseModel
from handspan.evaluation.baseline import mean_pose
from handspan.registry.models import Loaded
from handspan.training.inputs import StageInputs


def starting_model(settings: ModelSettings, seed: int, parent: Loaded | None) -> PoseModel:
    torch.manual_seed(seed)
    model = settings.build(fresh=parent is None)
    if parent:
        try:
            model.load_state_dict(parent.model.state_dict())
        except RuntimeError:
            was = vars(parent.model.settings)
            changed = [f"model.{k}={was.get(k)}" for k, v in vars(settings).items() if v != was.get(k) and k != "loss"]
            raise InputError(
                f"init_from: the weights of {parent.name} do not fit this recipe's model. It has "
                f"{', '.join(changed)}: set those, or use the recipe `finetune`, which takes them from it."
            ) from None
    return model


def training_mean(model: PoseModel, inputs: StageInputs) -> np.ndarray:
    """The mean pose of a stage's mixture; zero where no source has 3D labels."""
    poses = np.array([mean_pose(rows, model.crop).ravel() for rows in inputs.labels])
    weights = np.where(np.isnan(poses), np.nan, np.array(inputs.weights)[:, None])
    return np.nan_to_num(per_joint_mean(poses * weights) / per_joint_mean(weights)).reshape(-1, 3)
