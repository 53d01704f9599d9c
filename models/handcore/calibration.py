"""What a calibration says about one camera: its lens and, in a rig, where it stands and when it started."""

from dataclasses import dataclass, replace

import numpy as np

from handcore.camera import Camera
from handcore.intrinsics import Size, fitted
from handcore.skeleton import unit

_SEEN_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Calibration:
    name: str
    camera: Camera
    size: Size | None = None  # of the pictures that `camera` is for
    world_to_camera: np.ndarray | None = None  # [3, 4]: a rotation, then a translation
    time_offset_s: float = 0.0  # when its first frame was taken, on the rig's clock

    @property
    def pose(self) -> np.ndarray:
        """A camera that is not in a rig stands at the world's origin."""
        return np.eye(3, 4) if self.world_to_camera is None else self.world_to_camera

    @property
    def centre(self) -> np.ndarray:
        return self.to_world(np.zeros(3))

    def to_camera(self, points_world: np.ndarray) -> np.ndarray:
        return points_world @ self.pose[:, :3].T + self.pose[:, 3]

    def to_world(self, points_camera: np.ndarray) -> np.ndarray:
        return (points_camera - self.pose[:, 3]) @ self.pose[:, :3]

    def project(self, points_world: np.ndarray) -> np.ndarray:
        return self.camera.project(self.to_camera(points_world))

    def sees(self, points_world: np.ndarray) -> bool:
        """Whether most of the points are in the picture. Far off its axis, a lens model can fold a point back in."""
        assert self.size
        points = self.to_camera(points_world)
        pixels = self.camera.project(points)
        inside = ((pixels >= 0) & (pixels < self.size)).all(axis=1)
        if inside.mean() < _SEEN_SHARE or not np.isfinite(pixels).all():
            return False
        return bool(np.allclose(unit(self.camera.rays(pixels[inside][:1])), unit(points[inside][:1]), atol=0.02))

    def for_size(self, size: Size) -> "Calibration":
        """Scaled to pictures of this size, if its shape fits."""
        return replace(self, camera=fitted(self.camera, self.size, size), size=size)

    def scaled(self, factor: float) -> "Calibration":
        """In a world whose lengths are `factor` times as many units."""
        return replace(self, world_to_camera=self.pose * (1, 1, 1, factor))
