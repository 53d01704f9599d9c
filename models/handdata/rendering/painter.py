"""A lit mesh drawn over a picture, and what a camera then does to it."""

from dataclasses import dataclass

import cv2
import numpy as np

from handcore.camera import Camera
from handcore.rig import unit
from handdata.rendering.mesh import Mesh
from handdata.rendering.skin import texture

_SUBPIXEL_BITS = 4
_NEAREST_MM = 60
_SCATTER = np.array([0.72, 0.86, 0.92], np.float32)  # light goes on under the skin, so shade is redder
_CREASE = np.array([0.75, 1.0, 1.0], np.float32)


@dataclass(frozen=True)
class Light:
    lamps: np.ndarray  # [2, 3] unit vectors towards them, in the camera's frame; the first casts shadows
    colours: np.ndarray  # [3, 3] of the two lamps, and of the light from all round
    shadow: float
    sharpness: float  # of highlights

    @classmethod
    def random(cls, rng: np.random.Generator, *, shadows: bool = True) -> "Light":
        lamps = unit(rng.normal([(0, -0.3, -0.7), (0, 0, -0.3)], 0.65))
        shares = rng.dirichlet((2.6, 0.9, 3))[:, None] * [[1.35], [1.35], [1]]
        colours = shares * rng.uniform(0.85, 1.4) * rng.normal(1, 0.045, (3, 3)) * rng.normal(1, 0.03, 3)
        return cls(
            lamps.astype(np.float32), colours.astype(np.float32), rng.uniform(0.6, 1) * shadows, rng.uniform(6, 40)
        )

    def on(self, mesh: Mesh, seen: np.ndarray) -> np.ndarray:
        """The colours of the vertices `seen`."""
        centre = mesh.balls[:, :3].mean(axis=0).astype(np.float32)
        points, normals = mesh.vertices_mm[seen], mesh.normals[seen]
        to_eye = -unit(points)
        direct = np.maximum(normals @ self.lamps.T + 0.15, 0) / 1.15
        # Light from all round dims where the surface turns away, which outlines overlapping fingers.
        ambient = 0.7 + 0.3 * np.einsum("vi,vi->v", normals, to_eye)
        if self.shadow:
            lit, open_ = _shade(points - centre, normals, (mesh.balls - (*centre, 0)).astype(np.float32), self.lamps[0])
            direct[:, 0] *= 1 - self.shadow * (1 - lit)
            direct[:, 1] *= open_
            ambient *= open_
        shine = np.maximum(np.einsum("vi,vi->v", normals, unit(to_eye + self.lamps[0])), 0) ** self.sharpness
        light = np.maximum(np.c_[direct, ambient] @ self.colours, 1e-4) ** _SCATTER
        return mesh.albedo[seen] * light + (shine * mesh.gloss[seen] * direct[:, 0])[:, None]


def _shade(
    points: np.ndarray, normals: np.ndarray, balls: np.ndarray, lamp: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How much of the lamp, and how much of the sky, the balls leave to each point."""
    centres, radii2 = balls[:, :3], balls[:, 3:] ** 2
    apart2 = (centres**2).sum(axis=1)[:, None] + np.einsum("vi,vi->v", points, points) - 2 * centres @ points.T + 1
    above = centres @ normals.T - np.einsum("vi,vi->v", points, normals)
    ahead = (centres @ lamp)[:, None] - points @ lamp
    missed = np.where((ahead > 6) & (above > -3), (apart2 - ahead * ahead) / radii2, 9).min(axis=0)
    hidden = (np.maximum(above, 0) * radii2 / (apart2 * np.sqrt(apart2))).sum(axis=0)
    return np.clip((missed - 0.6) / 1.8, 0, 1), np.exp(-1.1 * np.minimum(hidden, 1.1))


def paint(image: np.ndarray, mesh: Mesh, camera: Camera, light: Light, *, smooth: bool = True) -> np.ndarray:
    """Draws a mesh that is in the camera's frame over `image`, in place. Returns the pixels that it covers."""
    depth = np.maximum(mesh.vertices_mm[:, 2:], _NEAREST_MM)
    flat = (mesh.vertices_mm[:, :2] / depth * (camera.fx, camera.fy) + (camera.cx, camera.cy)).astype(np.float32)
    a, b, c, d = flat.take(mesh.quads.T, axis=0)
    along, across = (b + c - a - d) / 2, (c + d - a - b) / 2
    area = along[:, 0] * across[:, 1] - along[:, 1] * across[:, 0]
    [front] = np.nonzero(area < -1e-3)
    front = front[np.argsort(-depth[:, 0].take(mesh.quads[front].T).sum(axis=0))]
    quads = mesh.quads[front]

    owners = np.full(image.shape[:2], -1, np.int32)  # far to near, so the last to draw a pixel owns it
    for number, outline in enumerate(np.round(flat * 2**_SUBPIXEL_BITS).astype(np.int32).take(quads, axis=0)):
        cv2.fillConvexPoly(owners, outline, number, cv2.LINE_8, _SUBPIXEL_BITS)
    [covered] = np.nonzero(owners.ravel() >= 0)
    if not len(covered):
        return owners >= 0
    owner = owners.ravel()[covered]
    visible = np.zeros(len(flat), bool)
    visible[quads[np.bincount(owner, minlength=len(quads)) > 0]] = True
    values = np.zeros((7, len(flat)), np.float32)
    values[:3, visible], values[3:5], values[5:] = (
        light.on(mesh, np.flatnonzero(visible)).T,
        mesh.texels.T,
        mesh.marks.T,
    )

    # Each pixel's place within its quad, from -0.5 to 0.5 along and across it.
    frames = np.c_[(a + b + c + d) / 4, along / area[:, None], across / area[:, None]][front].T.take(owner, axis=1)
    y, x = np.array(np.divmod(covered, image.shape[1]), np.float32) - frames[1::-1]
    s = np.clip(x * frames[5] - y * frames[4], -0.5, 0.5) * smooth
    t = np.clip(y * frames[2] - x * frames[3], -0.5, 0.5) * smooth
    p, q, r, u = values.take(quads.T, axis=1).swapaxes(0, 1)
    mean, by_s, by_t = np.stack([(p + q + r + u) / 4, (q + r - p - u) / 2, (r + u - p - q) / 2]).take(owner, axis=2)
    pixels = mean + by_s * s + by_t * t
    size = len(texture())
    column, row = pixels[3:5].astype(np.intp) % size
    palm, back, blotch = texture().reshape(-1, 3).take(row * size + column, axis=0).T
    crease = np.where(pixels[5] > 0, palm, -back) * pixels[5]
    colours = pixels[:3] * (1 - _CREASE[:, None] * crease + blotch * pixels[6])
    image.reshape(-1, 3)[covered] = np.clip(colours, 0, 255).astype(np.uint8).T
    return owners >= 0


@dataclass(frozen=True)
class Lens:
    blur_px: float
    backdrop_blur_px: float
    noise: float
    gamma: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Lens":
        blur_px = 0.55 + min(rng.exponential(0.45), 1.8)
        return cls(blur_px, rng.exponential(0.6) + 0.1, rng.exponential(2.2), float(np.exp(rng.normal(0.05, 0.16))))

    def backdrop(self, image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), self.backdrop_blur_px)

    def record(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        curve = (255 * np.linspace(0, 1, 256) ** self.gamma).astype(np.uint8)
        image = cv2.LUT(cv2.GaussianBlur(image, (0, 0), self.blur_px), curve)
        grain = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
        strength = self.noise / 74  # a uniform byte's deviation
        return cv2.addWeighted(image, 1, grain, strength, -127.5 * strength)
