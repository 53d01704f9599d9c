"""A torch model as the backend of a `Predictor`."""

from dataclasses import dataclass

import numpy as np
import torch

from handnets.contract import PoseModel


@dataclass(frozen=True)
class TorchBackend:
    """Runs a model that is in eval mode, in float32, on the device that it is on."""

    model: PoseModel

    @torch.inference_mode()
    def __call__(self, crops: np.ndarray) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in run_on_crops(self.model, self._tensor(crops)).items()}

    @torch.inference_mode()
    def joint_maps(self, crops: np.ndarray) -> np.ndarray | None:
        maps = self.model.joint_maps(_clips(self._tensor(crops)))
        return None if maps is None else maps.cpu().numpy()

    def _tensor(self, crops: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(crops).to(self.model.template_mm.device)


def run_on_crops(model: PoseModel, crops: torch.Tensor) -> dict[str, torch.Tensor]:
    """What a `Backend` computes, in tensors."""
    output, _ = model(_clips(crops), {})
    tensors = {"joints_mm": output.joints_mm, "joints_px": output.joints_px, "side_logit": output.side_logit}
    tensors |= {f"{name}_mm": pose for name, pose in output.intermediate_mm.items()}
    return {name: tensor[:, 0] for name, tensor in tensors.items()}


def _clips(crops: torch.Tensor) -> torch.Tensor:
    return crops.permute(0, 3, 1, 2)[:, None]
