"""The lifter's network and losses.

2D joints are the soft-argmax of heatmaps (integral regression: Sun et al., 2018) on a feature pyramid (Lin et al.,
2017) or a ViT's tokens. A transformer reads the features under each heatmap and gives each joint's depth.

Shapes: N = B T crops; h cells along the feature map. `points` run from -1 to 1 across the crop.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from handcore.crop import CropSettings
from handcore.errors import InputError
from handcore.skeleton import BONES, JOINTS, TIPS
from handnets.contract import Losses, Output, PoseModel, State, TensorBatch
from handnets.layers.backbone import Backbone
from handnets.layers.heatmaps import from_px, heatmap_loss, normalised, soft_argmax, to_px
from handnets.layers.losses import labelled_mpjpe, lengths, mean_distance, side_loss
from handnets.layers.pyramid import pyramid_layers, top_down
from handnets.layers.ranks import from_every_rank
from handnets.layers.vit import VitBackbone, is_plain_vit
from handnets.lifter.settings import LifterSettings
from handnets.lifter.transformer import LiftingTransformer

_HEATMAP_SIGMA = 1 / 48  # of the crop
# Layers work in these units. Stored weights depend on them.
_HALF_CROP_MM = 95.0
_DEPTH_UNIT_MM = 40.0
_ERROR_UNIT_MM = 20.0
_OFFSET_UNIT = 0.05  # of half the crop
_DISTANCE_MM = 600.0  # the network does not know the camera, so perspective is undone as if the hand were here
_LOG_SCALE_UNIT = 0.3
_SHARP_SHARE = 1 / 20  # an entropy of zero stands for a heatmap that is spread evenly over this share of the crop
_BRIGHTNESS, _CONTRAST, _LEAST_CONTRAST = 118, 55.0, 15
_AREA_GAIN = 8
_PRESENCE_WIDTH = 64
_PINCH_MM, _PINCH_WEIGHT = 30.0, 3.0  # a fingertip this near the thumb's counts this many times
_TRIANGLES = [(0, 5, 17)] + [
    (0, child - 3, child) if child % 4 == 0 else (parent, child, child + 1) for parent, child in BONES
]
_TRIANGLES[1] = (0, 2, 9)  # the thumb against the palm


class Lifter(PoseModel):
    settings: LifterSettings
    bones: Tensor
    triangles: Tensor

    def __init__(self, settings: LifterSettings, *, pretrained: bool) -> None:
        super().__init__(settings, CropSettings(settings.crop_size, settings.crop_margin, settings.upright))
        width = settings.width
        # Indexing with a Python list would make every step wait for a copy to the GPU.
        for name, joints in (("bones", BONES), ("triangles", _TRIANGLES)):
            self.register_buffer(name, torch.tensor(joints).T.contiguous(), persistent=False)
        self.backbone: Backbone | VitBackbone
        if is_plain_vit(settings.backbone):
            self.backbone = VitBackbone(settings.backbone, pretrained=pretrained, crop_size=settings.crop_size)
            context_width = 2 * self.backbone.width
            self.to_cells = nn.Linear(context_width, 4 * width)  # each patch holds four cells of the feature map
            self.blend = nn.Sequential(nn.GELU(), nn.Conv2d(width, width, 3, 1, 1))
        elif settings.crop_size % 32:
            raise InputError(f"model.crop_size must be a multiple of 32 for '{settings.backbone}'")
        else:
            self.backbone = Backbone(settings.backbone, pretrained=pretrained, strides=(8, 16))
            context_width = self.backbone.channels[-1]
            self.laterals, self.blends = pyramid_layers(self.backbone.channels, width)
        self.to_maps = nn.Conv2d(width, 4 * JOINTS, 1)  # each cell holds four of a heatmap's
        self.transformer = LiftingTransformer(width, settings.blocks, context_width)
        self.per_joint = nn.Linear(width, 7)  # a 2D correction, a 3D offset, the expected error, and which face shows
        self.per_hand = nn.Linear(width, 2)  # the scale and the side
        for layer in (self.per_joint, self.per_hand):
            layer.weight.data.mul_(0.1)
            nn.init.zeros_(layer.bias)
        self.gives_presence = settings.presence
        if settings.presence:
            self.to_presence = nn.Sequential(
                nn.Linear(context_width + JOINTS, _PRESENCE_WIDTH), nn.GELU(), nn.Linear(_PRESENCE_WIDTH, 1)
            )

    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Output, State]:
        features, log_maps, context = self._features(crops.flatten(0, 1))
        maps = log_maps.exp()
        points = soft_argmax(maps)
        entropy = -(maps * log_maps).sum(dim=(2, 3)).detach()[..., None] - math.log(maps.shape[-1] ** 2 * _SHARP_SHARE)
        attention = 4 * functional.avg_pool2d(maps.detach(), 2)  # [N, 21, h, h], each summing to 1
        joint_features = attention.flatten(2) @ features.flatten(2).transpose(1, 2)  # [N, 21, width]
        feature_mask = torch.ones_like(context[:, :1])
        if self.training:
            feature_mask = (torch.rand_like(feature_mask) >= self.settings.blind_rate).float()
        tokens = self.transformer(points.detach(), entropy, joint_features.float(), context, feature_mask).float()

        with torch.autocast(crops.device.type, enabled=False):  # millimetres need more digits than bfloat16 has
            offset_2d, offset, error, facing = self.per_joint(tokens).split([2, 3, 1, 1], dim=2)
            scale, side = self.per_hand(tokens.mean(dim=1)).unbind(dim=1)
            side = side + (facing[..., 0] * _signed_areas(points.detach(), self.triangles)).sum(dim=1)
            refined = points + _OFFSET_UNIT * offset_2d
            depth_mm = _DEPTH_UNIT_MM * offset[..., 2:]
            # Back-projection: a joint's x and y are its 2D position times its distance from the camera.
            distance = 1 + (depth_mm - depth_mm.mean(dim=1, keepdim=True)) / _DISTANCE_MM
            across = refined * distance + _OFFSET_UNIT * offset[..., :2]
            half_crop_mm = _HALF_CROP_MM * (_LOG_SCALE_UNIT * scale).exp()[:, None, None]
            joints_mm = torch.cat([half_crop_mm * across, depth_mm], dim=2)
            expected_mm = _ERROR_UNIT_MM * error[:, 1:, 0].exp()

        def rows(tensor: Tensor) -> Tensor:
            return tensor.unflatten(0, crops.shape[:2])

        presence = self.to_presence(torch.cat([context, entropy[..., 0]], dim=1)) if self.settings.presence else None
        output = Output(
            rows(joints_mm - joints_mm[:, :1]),
            rows(to_px(refined, self.crop.size)),
            rows(side * feature_mask[:, 0]),
            expected_error_mm=rows(functional.pad(expected_mm, (1, 0))),  # the wrist is the origin
            presence_logit=None if presence is None else rows(presence[:, 0].float()),
            extras={"log_maps": rows(log_maps), "points": rows(points)},
        )
        return output, state

    def losses(self, output: Output, batch: TensorBatch) -> Losses:
        weights, size, log_maps = self.settings.loss, self.crop.size, output.extras["log_maps"]
        seen, known = batch["valid_2d_any_side"], batch["valid_3d"]
        points = from_px(batch["joints_px"], size)
        errors_mm = lengths(output.joints_mm - batch["joints_mm"])
        in_2d = [output.joints_px, to_px(output.extras["points"], size)]
        assert output.expected_error_mm is not None
        expected = output.expected_error_mm[..., 1:]
        # The negative log-likelihood of an exponential distribution, which is least where `expected` is the mean error.
        nll = errors_mm.detach()[..., 1:] / expected + (expected / _ERROR_UNIT_MM).log()
        sigma_cells = _HEATMAP_SIGMA * log_maps.shape[-1]
        terms = {
            "joints_3d": (errors_mm * known).mean(),
            "joints_2d": weights.joints_2d * 50 / size * mean_distance(torch.stack(in_2d), batch["joints_px"], seen),
            "heatmaps": weights.heatmaps * heatmap_loss(log_maps, points, seen, sigma_cells),
            "expected_error": weights.expected_error * (nll * known[..., 1:]).mean(),
            "side": weights.side * side_loss(output.side_logit, batch),
        }
        if weights.guessed_side:
            terms["guessed_side"] = weights.guessed_side * self.progress * _guessed_side_loss(output.side_logit, batch)
        if weights.bones:
            terms["bones"] = weights.bones * _bone_length_loss(output.joints_mm, batch, *self.bones)
        if weights.fingertips:
            terms["fingertips"] = weights.fingertips * _fingertip_loss(output.joints_mm, batch)
        if output.presence_logit is not None:
            entropy = functional.binary_cross_entropy_with_logits(output.presence_logit, batch["present"].float())
            terms["presence"] = weights.presence * entropy
        return Losses(terms, {"mpjpe_mm": labelled_mpjpe(output.joints_mm, batch)})

    def joint_maps(self, crops: Tensor) -> Tensor:
        return self._features(crops[:, 0])[1].exp()

    def _features(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features [N, width, h, h], log-heatmaps [N, 21, 2h, 2h], and a summary of each whole crop."""
        if isinstance(self.backbone, VitBackbone):
            patches, context = self.backbone(self._normalise_exposure(crops))
            features = functional.pixel_shuffle(self.to_cells(patches).permute(0, 3, 1, 2), 2)
            features = features + self.blend(features)
        else:
            pyramid = self.backbone(self._normalise_exposure(crops))
            features, context = top_down(pyramid, self.laterals, self.blends), pyramid[-1].float().mean(dim=(2, 3))
            cells = self.crop.size // 8
            if features.shape[-1] != cells:  # Inception's convolutions do not pad
                features = functional.interpolate(features, (cells, cells), mode="bilinear")
        features = functional.relu(features)
        log_maps = normalised(functional.pixel_shuffle(self.to_maps(features).contiguous(), 2))
        return features, log_maps, context

    def _normalise_exposure(self, crops: Tensor) -> Tensor:
        """With the brightness and contrast of the middle, where the hand is, brought near to standard ones."""
        quarter = self.crop.size // 4
        middle = crops[..., quarter:-quarter:2, quarter:-quarter:2].float()
        mean = middle.mean(dim=(1, 2, 3), keepdim=True)
        gain = _CONTRAST / ((middle - mean).square().mean(dim=(1, 2, 3), keepdim=True) + _LEAST_CONTRAST**2).sqrt()
        return torch.addcmul(_BRIGHTNESS - mean * gain, crops.float(), gain)


def _bone_length_loss(joints_mm: Tensor, batch: TensorBatch, parents: Tensor, children: Tensor) -> Tensor:
    predicted, true = (lengths(one[..., children, :] - one[..., parents, :]) for one in (joints_mm, batch["joints_mm"]))
    return ((predicted - true).abs() * (batch["valid_3d"][..., children] & batch["valid_3d"][..., parents])).mean()


def _fingertip_loss(joints_mm: Tensor, batch: TensorBatch) -> Tensor:
    """The error of the vector from the thumb's tip to each other tip, which is what tells a pinch."""
    thumb, fingers = slice(TIPS[0], TIPS[0] + 1), slice(TIPS[1], None, TIPS[1] - TIPS[0])
    predicted, true = (one[..., fingers, :] - one[..., thumb, :] for one in (joints_mm, batch["joints_mm"]))
    known = batch["valid_3d"][..., fingers] & batch["valid_3d"][..., thumb]
    return mean_distance(predicted, true, known * torch.where(lengths(true) < _PINCH_MM, _PINCH_WEIGHT, 1.0))


def _guessed_side_loss(logit: Tensor, batch: TensorBatch) -> Tensor:
    """Rows of unknown side are mirrored at random, so half look right. The clearest third at each end is taught so."""
    logit, unknown = logit.flatten(), (batch["present"] & ~batch["valid_side"]).flatten()
    others, counted = from_every_rank(logit), from_every_rank(unknown)
    rank = ((logit[:, None] > others) & counted).sum(dim=1) / (counted.sum() - 1).clamp(min=1)
    clear = unknown & ((rank - 0.5).abs() > 1 / 6) & (counted.sum() >= 6)
    return functional.binary_cross_entropy_with_logits(logit, (rank > 0.5).float(), weight=clear.float())


def _signed_areas(points: Tensor, triangles: Tensor) -> Tensor:
    """[N, 21] signed areas: of the palm, and of the bend at each joint.

    Mirroring reverses them, and leaves alone which face of the hand shows. The side is the product of the two, and a
    network that has to find that product by itself stays at chance for thousands of steps.
    """
    a, b, c = points[:, triangles].unbind(dim=1)
    (x, y), (u, v) = (b - a).unbind(dim=2), (c - b).unbind(dim=2)
    return (_AREA_GAIN * (x * v - y * u)).tanh()
