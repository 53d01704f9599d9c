"""Torch networks as the backends of a `Predictor` and a `Detector`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from handcore.predictor import FINE_BUDGET, NEXT, Arrays, Cost
from handnets.contract import PoseModel, State
from handnets.detector.model import DetectorNet


@dataclass(frozen=True)
class TorchBackend:
    """Runs a model that is in eval mode, in float32, on the device that it is on."""

    model: PoseModel

    @torch.inference_mode()
    def __call__(self, crops: np.ndarray, state: Arrays) -> Arrays:
        tensors = run_on_crops(self.model, self._tensor(crops), {name: self._tensor(v) for name, v in state.items()})
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    @torch.inference_mode()
    def joint_maps(self, crops: np.ndarray) -> np.ndarray | None:
        maps = self.model.joint_maps(_clips(self._tensor(crops)))
        return None if maps is None else maps.cpu().numpy()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.model.template_mm.device)


@dataclass(frozen=True)
class TorchDetectorBackend:
    model: DetectorNet

    @torch.inference_mode()
    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        return self.model.cells(torch.from_numpy(pictures).to(self.model.head.weight.device)).cpu().numpy()


def run_on_crops(model: PoseModel, crops: torch.Tensor, state: State) -> dict[str, torch.Tensor]:
    """What a `Backend` computes, in tensors."""
    output, state = model(_clips(crops), state)
    tensors = {"joints_mm": output.joints_mm, "joints_px": output.joints_px, "side_logit": output.side_logit}
    tensors |= {f"{name}_mm": pose for name, pose in output.intermediate_mm.items()}
    tensors |= {"fine": output.fine, "expected_error": output.expected_error_mm}
    tensors |= {"presence_logit": output.presence_logit}
    given = {name: tensor[:, 0] for name, tensor in tensors.items() if tensor is not None}
    return given | {NEXT + name: tensor for name, tensor in state.items() if name != FINE_BUDGET}


@torch.no_grad()
def counted_cost(model: PoseModel) -> Cost:
    """Multiply-adds of the convolutions and matrix products that really run on one crop."""
    crops, start = model.template_mm.new_zeros(1, model.crop.size, model.crop.size, 3).byte(), model.start()

    def count(budget: float) -> int:
        with FlopCounterMode(display=False) as counter:
            run_on_crops(model, crops, {k: v * 0 + budget if k == FINE_BUDGET else v for k, v in start.items()})
        return counter.get_total_flops() // 2

    whole = count(1)
    return Cost(whole, count(0) if FINE_BUDGET in start else whole)


def _clips(crops: torch.Tensor) -> torch.Tensor:
    return crops.permute(0, 3, 1, 2)[:, None]
