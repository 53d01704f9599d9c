"""The SCAT network: joint tokens give a coarse pose, and an iterative regressor refines it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handcore.crop import CropSettings
from handcore.skeleton import JOINTS
from handnets.contract import Losses, Output, PoseModel, State, TensorBatch
from handnets.layers.backbone import Backbone
from handnets.scat.losses import PoseLength, scat_losses
from handnets.scat.settings import ScatSettings
from handnets.scat.transformer import JointTransformer

_CONTEXT_WIDTH = 1024
_START_SCALE = 5.0
# Layers work in these units, not metres, so that one step of Adam moves a joint by a fraction of a hand.
# Stored weights depend on them.
_OFFSET_UNIT_M = 0.05
_UPDATE_UNIT_M = 0.01
_INPUT_UNIT_M = 0.1
_SCALE_UPDATE_UNIT = 0.3


class Scat(PoseModel):
    settings: ScatSettings

    def __init__(self, settings: ScatSettings, *, pretrained: bool) -> None:
        super().__init__(settings, CropSettings(settings.crop_size, settings.crop_margin))
        self.backbone = Backbone(settings.backbone, pretrained=pretrained)
        middle, last = self.backbone.channels
        self.grid = settings.crop_size // 8
        self.to_tokens = nn.Conv2d(middle, JOINTS, 1)
        self.to_context = nn.Sequential(nn.Linear(last, _CONTEXT_WIDTH), nn.ReLU())
        self.transformer = JointTransformer(
            self.grid**2, settings.heads, settings.attention_width, settings.mask_rate, settings.positional_encoding
        )
        self.regressor = nn.Linear(_CONTEXT_WIDTH + 3 + 3 * JOINTS, 3 + 3 * JOINTS)
        self.side = nn.Linear(_CONTEXT_WIDTH, 1)
        self.pose_length = PoseLength(settings.loss.pose_length_every)

    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Output, State]:
        maps, pooled = self._features(crops)
        # Millimetres and second derivatives need more digits than bfloat16 has.
        with torch.autocast(crops.device.type, enabled=False):
            tokens, context = maps.flatten(2), self.to_context(pooled)
            offsets_m = self.transformer(tokens) * _OFFSET_UNIT_M
            coarse_m = _from_wrist(self.template_mm / 1000 + offsets_m)
            fine_m, scale, shift_m = self._refine(context, coarse_m)
            size = self.crop.size
            joints_px = size / 2 * scale[:, None] * (fine_m[..., :2] + shift_m[:, None]) + (size - 1) / 2
            regularised = self.training and self.settings.loss.pose_length > 0 and offsets_m.requires_grad
            rows = crops.shape[:2]
            output = Output(
                joints_mm=1000 * fine_m.unflatten(0, rows),
                joints_px=joints_px.unflatten(0, rows),
                side_logit=self.side(context).view(rows),
                intermediate_mm={"coarse": 1000 * coarse_m.unflatten(0, rows)},
                extras=self.pose_length(offsets_m, tokens, self.steps_done) if regularised else {},
            )
        return output, state

    def losses(self, output: Output, batch: TensorBatch) -> Losses:
        return scat_losses(output, batch, self.settings.loss, self.crop.size, self.progress)

    def joint_maps(self, crops: Tensor) -> Tensor:
        maps = self._features(crops[:, :1])[0]
        return (maps - maps.mean(dim=(2, 3), keepdim=True)).abs()

    def _features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """F, one [grid, grid] map per joint, and the pooled last map, both in float32."""
        middle, last = self.backbone(crops.flatten(0, 1))
        maps = self.to_tokens(middle).float()
        if maps.shape[-1] != self.grid:  # Inception's convolutions do not pad
            maps = functional.interpolate(maps, (self.grid, self.grid), mode="bilinear")
        return maps, last.float().mean(dim=(2, 3))

    def _refine(self, context: Tensor, pose_m: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fine pose and its weak-perspective camera: scale R [N, 1] and translation t [N, 2]."""
        scale = context.new_full((context.shape[0], 1), _START_SCALE)
        shift_m = context.new_zeros(context.shape[0], 2)
        # With no iterations the pose stays coarse, but one pass must still find the camera.
        for _ in range(max(self.settings.iterations, 1)):
            current = [scale - _START_SCALE, shift_m / _INPUT_UNIT_M, pose_m.flatten(1) / _INPUT_UNIT_M]
            update = self.regressor(torch.cat([context, *current], dim=1))
            scale = scale + _SCALE_UPDATE_UNIT * update[:, :1]
            shift_m = shift_m + _UPDATE_UNIT_M * update[:, 1:3]
            if self.settings.iterations:
                pose_m = _from_wrist(pose_m + _UPDATE_UNIT_M * update[:, 3:].unflatten(1, (JOINTS, 3)))
        return pose_m, scale, shift_m


def _from_wrist(joints: Tensor) -> Tensor:
    return joints - joints[:, :1]
