"""The one crop, for training, evaluation and serving.

A crop is a virtual camera at the real one's position, turned to look at the hand. A pose therefore does
not depend on where in the frame it was, and rolling the crop is an exact 3D rotation. Mirroring is applied
last and undone first.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from handcore.camera import Camera, solve_translation
from handcore.skeleton import known, tight_box

_KNUCKLES = [5, 6, 9, 10, 13, 14, 17, 18]
_MIRROR = np.diag([-1.0, 1.0, 1.0])


@dataclass(frozen=True)
class CropSettings:
    size: int  # pixels along each side
    margin: float  # the crop's side over the box's longer side
    upright: bool = False  # the network does best on hands that point up, so each is turned by an earlier pose


@dataclass(frozen=True)
class Crop:
    camera: Camera
    rotation: np.ndarray  # source camera frame to the unmirrored crop frame
    focal_px: float
    size: int
    mirrored: bool

    @classmethod
    def around(
        cls,
        box_px: np.ndarray,
        camera: Camera,
        settings: CropSettings,
        *,
        mirrored: bool = False,
        roll_deg: float = 0.0,
        scale: float = 1.0,
        shift: tuple[float, float] = (0.0, 0.0),
    ) -> "Crop":
        """The crop round a tight box. `scale` widens the view; `shift` moves it, in box sides."""
        x1, y1, x2, y2 = box_px
        x, y, side = (x1 + x2) / 2, (y1 + y2) / 2, max(x2 - x1, y2 - y1)
        aim = (x + shift[0] * side, y + shift[1] * side)
        rays = camera.rays(np.array([aim, (x1, y), (x2, y), (x, y1), (x, y2)]))
        turn = _turn_towards(rays[0])
        edges = rays[1:] @ turn.T
        left, right, top, bottom = edges[:, :2] / edges[:, 2:]
        extent = max(np.linalg.norm(right - left), np.linalg.norm(bottom - top))
        cos, sin = math.cos(math.radians(roll_deg)), math.sin(math.radians(roll_deg))
        roll = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        focal_px = settings.size / float(extent * settings.margin * scale)
        return cls(camera, roll @ turn, focal_px, settings.size, mirrored)

    @classmethod
    def along(
        cls, joints_px: np.ndarray, camera: Camera, settings: CropSettings, roll_deg: float = 0.0, scale: float = 1.0
    ) -> "Crop":
        """The crop round these joints, turned by `roll_deg` from where they point up, if the network wants that."""
        roll_deg += (upright_deg(joints_px) or 0.0) if settings.upright else 0.0
        return cls.around(rolled_box(joints_px, roll_deg), camera, settings, roll_deg=roll_deg, scale=scale)

    def pixels_from(self, other: "Crop", pixels: np.ndarray) -> np.ndarray:
        """The crop's picture, from that of a wider one of about the same scale."""
        back = other._virtual.matrix @ other.axes @ self.axes.T @ np.linalg.inv(self._virtual.matrix)
        return cv2.warpPerspective(pixels, back, (self.size, self.size), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)

    @property
    def axes(self) -> np.ndarray:
        """The orthogonal matrix from the source camera's frame to the crop's, mirror included."""
        return _MIRROR @ self.rotation if self.mirrored else self.rotation

    @property
    def _virtual(self) -> Camera:
        return Camera(self.focal_px, self.focal_px, (self.size - 1) / 2, (self.size - 1) / 2)

    def pixels(self, image: np.ndarray, to_image: np.ndarray | None = None, oversampling: int = 8) -> np.ndarray:
        """The crop's picture, black outside `image`.

        `to_image` is the 2x3 scale and shift from source pixels to `image`, where that is only a region.
        `oversampling` is the most samples along each side of a pixel.
        """
        matrix: Any = self.camera.matrix
        if to_image is not None:
            matrix[:2] = to_image @ matrix
        # Shrinking by bilinear sampling alone would alias, so sample densely and average.
        factor = min(math.ceil(matrix[0, 0] / self.focal_px / 1.5), oversampling)
        side, focal = self.size * factor, self.focal_px * factor
        dense = Camera(focal, focal, (side - 1) / 2, (side - 1) / 2)
        if not self.camera.is_pinhole:
            model, terms = (cv2.fisheye, 4) if self.camera.fisheye else (cv2, None)
            lens = np.array(self.camera.distortion[:terms])
            maps = model.initUndistortRectifyMap(matrix, lens, self.rotation, dense.matrix, (side, side), cv2.CV_32FC1)
            crop = cv2.remap(image, maps[0], maps[1], cv2.INTER_LINEAR)
        else:
            back = matrix @ self.rotation.T @ np.linalg.inv(dense.matrix)
            crop = cv2.warpPerspective(image, back, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        if factor > 1:
            crop = cv2.resize(crop, (self.size, self.size), interpolation=cv2.INTER_AREA)
        return cv2.flip(crop, 1) if self.mirrored else crop

    def to_crop_mm(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm @ self.axes.T

    def to_source_mm(self, points_crop_mm: np.ndarray) -> np.ndarray:
        return points_crop_mm @ self.axes

    def to_crop_px(self, points_px: np.ndarray) -> np.ndarray:
        return self._virtual.project(self.to_crop_mm(self.camera.rays(points_px)))

    def to_source_px(self, points_crop_px: np.ndarray) -> np.ndarray:
        rays = self.to_source_mm(self._virtual.rays(points_crop_px))
        rays[:, 2] = np.maximum(rays[:, 2], 1e-3)  # a wild prediction lands far outside, not on NaN
        return self.camera.project(rays)

    def wrist_mm(self, joints_crop_mm: np.ndarray, joints_crop_px: np.ndarray) -> np.ndarray:
        """Where, in the source camera's frame, wrist-relative joints must be to be seen at these pixels."""
        return self.to_source_mm(solve_translation(joints_crop_mm, self._virtual.rays(joints_crop_px)))


def upright_deg(joints_px: np.ndarray) -> float | None:
    """The roll that makes a hand point up, unless too few of its joints are known to tell."""
    base, knuckles = (part[known(part)] for part in (joints_px[:2], joints_px[_KNUCKLES]))
    if not (len(base) and len(knuckles)):
        return None
    x, y = knuckles.mean(axis=0) - base[0]
    return -90 - math.degrees(math.atan2(y, x))


def rolled_box(joints_px: np.ndarray, roll_deg: float) -> np.ndarray:
    """A box in the source picture whose crop, rolled by this angle, is tight round the joints."""
    turn = cv2.getRotationMatrix2D((0, 0), -roll_deg, 1)[:, :2]
    low, high = tight_box(joints_px @ turn.T).reshape(2, 2)
    centre, half = (low + high) / 2 @ turn, max((high - low).max() / 2, 1)
    return np.concatenate([centre - half, centre + half])


def _turn_towards(ray: np.ndarray) -> np.ndarray:
    """The smallest rotation that takes `ray` to the optical axis."""
    x, y, z = ray / np.linalg.norm(ray)
    k = 1 / (1 + z)
    return np.array([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, z]])
