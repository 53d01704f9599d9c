"""A camera with OpenCV's axes and lens models. Pixel centres are integers."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from handcore.errors import InputError

ASSUMED_FOV_DEG = 60.0
_LENS_TERMS = 14
_WIDEST_RAY = math.radians(89)  # rays have depth 1, so a fisheye is used up to here from its axis
_UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-6)
# OpenCV 5 folded undistortPointsIter into undistortPoints.
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


@dataclass(frozen=True, slots=True)
class Camera:
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)  # k1, k2, p1, p2, k3; or all 14 of OpenCV's
    fisheye: bool = False  # the equidistant model of `cv2.fisheye`, whose k1 to k4 are the first of `distortion`

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.intrinsics, *self.distortion))) or min(self.fx, self.fy) <= 0:
            raise InputError(
                f"intrinsics {self.intrinsics} are not a camera: give fx,fy,cx,cy in pixels, "
                "all finite, with fx and fy above zero"
            )

    @classmethod
    def of(cls, intrinsics: Any) -> "Camera":
        """From fx, fy, cx, cy, or from a 3x3 matrix (flat or nested)."""
        if isinstance(intrinsics, Camera):
            return intrinsics
        try:
            values = np.asarray(intrinsics, dtype=float).ravel()
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.size == 9 and not values[[3, 6, 7]].any():
            values = values[[0, 4, 2, 5]]
        if values.size != 4:
            raise InputError(f"intrinsics must be fx,fy,cx,cy or a 3x3 camera matrix, not {intrinsics!r:.120}")
        return cls(*values.tolist())

    @classmethod
    def assumed(cls, width: int, height: int) -> "Camera":
        """A centred camera that sees `ASSUMED_FOV_DEG` across the picture's longer side."""
        focal = max(width, height) / 2 / math.tan(math.radians(ASSUMED_FOV_DEG / 2))
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    def with_lens(self, distortion: Any, fisheye: bool = False) -> "Camera":
        """With any of OpenCV's models: k1, k2, p1, p2, then k3, then k4 to k6, s1 to s4, and the sensor's two tilts."""
        values = np.array(distortion, dtype=float).ravel().tolist()
        if fisheye and any(values[4:]):
            raise InputError(f"a fisheye's distortion is k1, k2, k3, k4, and this has {len(values)} numbers")
        if len(values) not in (0, 4, 5, 8, 12, _LENS_TERMS):
            raise InputError(f"distortion has {len(values)} numbers; OpenCV's models have 4, 5, 8, 12 or 14")
        values += [0.0] * (_LENS_TERMS - len(values))
        return replace(self, distortion=tuple(values if any(values[5:]) else values[:5]), fisheye=fisheye)

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        return (self.fx, self.fy, self.cx, self.cy)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @property
    def is_pinhole(self) -> bool:
        return not (self.fisheye or any(self.distortion))

    def project(self, points: np.ndarray) -> np.ndarray:
        """Pixels of [..., 3] camera-frame points; NaN for those not in front of the camera."""
        depth = np.where(points[..., 2] > 0, points[..., 2], np.nan)
        x, y = points[..., 0] / depth, points[..., 1] / depth
        if len(self.distortion) > 5 and x.size:
            rays, still = np.stack([x, y, np.ones_like(x)], axis=-1).astype(float), np.zeros(3)
            pixels = cv2.projectPoints(rays.reshape(-1, 3), still, still, self.matrix, np.array(self.distortion))[0]
            return pixels.reshape(*x.shape, 2)
        if self.fisheye:
            radius = np.maximum(np.hypot(x, y), 1e-12)
            x, y = np.stack([x, y]) * self._bent(np.arctan(radius)) / radius
        elif any(self.distortion):
            k1, k2, p1, p2, k3 = self.distortion[:5]
            r2 = x * x + y * y
            radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            x, y = (
                x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y,
            )
        return np.stack([self.fx * x + self.cx, self.fy * y + self.cy], axis=-1)

    def rays(self, points_px: np.ndarray) -> np.ndarray:
        """The points at depth 1 that project on [N, 2] pixels."""
        rays = np.ones((len(points_px), 3))
        rays[:, :2] = (points_px - (self.cx, self.cy)) / (self.fx, self.fy)
        if self.fisheye:
            # By a table, since OpenCV's iteration fails for pixels outside the lens's circle, where a box may reach.
            angles, radius = np.linspace(0, _WIDEST_RAY, 2048), np.maximum(np.hypot(*rays[:, :2].T), 1e-12)
            bent = self._bent(angles)
            rising = np.logical_and.accumulate(np.diff(bent, prepend=-1) > 0)
            rays[:, :2] *= (np.tan(np.interp(radius, bent[rising], angles[rising])) / radius)[:, None]
        elif any(self.distortion):
            finite = np.isfinite(rays).all(axis=1)
            if finite.any():
                distorted = np.asarray(points_px[finite], dtype=float)[:, None]
                rays[finite, :2] = _undistort(
                    distorted, self.matrix, np.array(self.distortion), R=None, P=None, criteria=_UNDISTORT_UNTIL
                )[:, 0]
        return rays

    def _bent(self, angles: np.ndarray) -> np.ndarray:
        """How far from the centre a fisheye puts rays at these angles from its axis, in focal lengths."""
        return angles * np.polyval([*self.distortion[3::-1], 1], angles**2)


def solve_translation(points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The least-squares translation that lays [N, 3] `points` on [N, 3] `rays` of depth 1."""
    directions = rays[:, :2]
    misses = directions * points[:, 2:] - points[:, :2]  # the move across, less direction times that in depth
    middle = directions.sum(axis=0) / len(rays)
    spread = directions - middle
    depth = -np.vdot(spread, misses) / (np.vdot(spread, spread) + 1e-18)
    return np.append(misses.sum(axis=0) / len(rays) + middle * depth, depth)
