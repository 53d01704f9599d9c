"""A lit mesh drawn over a picture, and what a camera then does to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from handcore.camera import Camera
from handcore.skeleton import unit
from handdata.rendering.mesh import Mesh

_SUBPIXEL_BITS = 4
_NEAREST_MM = 40
_SCATTER = np.array([0.72, 0.86, 0.92], np.float32)  # light goes on under the skin, so shade is redder
_FAR_MM = 1e4
_BESIDE = np.ones((3, 3), np.uint8)
_GRAINS = 1 << 20


@dataclass(frozen=True)
class Light:
    lamps: np.ndarray  # [2, 3] unit vectors towards them, in the camera's frame; the first casts shadows
    colours: np.ndarray  # [3, 3] of the two lamps, and of the light from all round
    shadow: float
    sharpness: float  # of highlights
    sheen: np.ndarray  # the colour that surfaces mirror where they turn away
    drop: tuple[float, float, float]  # the shadow on what is behind: its depth, distance in pixels and softness

    @classmethod
    def random(cls, rng: np.random.Generator, behind: np.ndarray, skin: np.ndarray, *, shadows: bool = True) -> "Light":
        """It takes some of its colour and strength from the picture `behind`, and is partly exposed for `skin`."""
        lamps, room = unit(rng.normal([(0, -0.3, -0.65), (0, 0, -0.1)], 0.65)), behind[::16, ::16].mean((0, 1)) + 30
        shares = rng.dirichlet((2.8, 1, 2.8))[:, None] * [[1.45], [1.45], [1]]
        cast = (room / room.mean()) ** (rng.uniform(0, 0.5) * np.array([[0.4], [1], [1]]))
        strength = 1.25 * np.exp(rng.normal(0, 0.18)) * (room.mean() / 150) ** 0.2 * (150 / skin.mean()) ** 0.17
        warmth = 1 + rng.normal(0, 0.05, (3, 1)) * (1, 0, -1.3)
        colours = shares * strength * cast * warmth * rng.normal(1, 0.02, 3)
        drop = (rng.uniform(0.15, 0.55) * (rng.random() < 0.3), rng.uniform(3, 28), rng.uniform(0.4, 2))
        shadow, sharpness, sheen = rng.uniform(0.6, 1) * shadows, rng.uniform(6, 40), room * rng.uniform(0, 0.45)
        return cls(lamps.astype("f4"), colours.astype("f4"), shadow, sharpness, sheen.astype("f4"), drop)

    def on(self, mesh: Mesh, seen: np.ndarray, balls: np.ndarray) -> np.ndarray:
        """The [3, V] colours of the vertices `seen`, in the shade of `balls`."""
        centre = balls[0, :3].astype(np.float32)
        points, normals = mesh.vertices_mm.take(seen, axis=0), mesh.normals.take(seen, axis=0)
        to_eye = -unit(points)
        square_on = np.clip(np.einsum("vi,vi->v", normals, to_eye), 0, 1)
        shares = np.empty((3, len(seen)), np.float32)
        shares[:2] = np.maximum(self.lamps @ normals.T + 0.15, 0) / 1.15
        # Light from all round is more from above, and dims where the surface turns away.
        shares[2] = 0.72 + 0.28 * square_on - 0.12 * normals[:, 1]
        mirrored = (1 - square_on) ** 2 * (0.2 + shares[1])
        if self.shadow:
            lit, open_ = _shade(points - centre, normals, (balls - (*centre, 0)).astype(np.float32), self.lamps[0])
            shares[0] *= 1 - self.shadow * (1 - lit)
            shares[1:] *= open_
            mirrored *= open_ * open_
        shine = np.maximum(np.einsum("vi,vi->v", normals, unit(to_eye + self.lamps[0])), 0.2) ** self.sharpness
        light = np.maximum(self.colours.T @ shares, 1e-4) ** _SCATTER[:, None]
        glints = shine * mesh.gloss[seen] * shares[0] + self.sheen[:, None] * mirrored
        return mesh.albedo.take(seen, axis=0).T * light + glints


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


def paint(
    image: np.ndarray, meshes: Sequence[Mesh], camera: Camera, light: Light, *, smooth: bool = True
) -> np.ndarray:
    """Draws meshes that are in the camera's frame over `image`, in place. Returns each pixel's depth, or 0."""
    depths, balls = np.full(image.shape[:2], _FAR_MM, np.float32), np.concatenate([mesh.balls for mesh in meshes])
    for mesh in meshes:
        _draw(image, depths, mesh, camera, light, balls, smooth)
    covered = depths < _FAR_MM
    if light.shadow:
        # Only pixels whose neighbours are all covered count as steps, or the outline would be drawn in dark.
        mask = covered.view(np.uint8)
        steps = cv2.addWeighted(depths, 8, cv2.erode(depths, _BESIDE), -8, -24, dtype=cv2.CV_8U)
        inside = cv2.erode(mask, _BESIDE)
        cv2.multiply(image, cv2.cvtColor(_dimming(steps * inside, mask, light), cv2.COLOR_GRAY2RGB), image, 1 / 255)
        cv2.copyTo(_blurred(image, 0.7), cv2.dilate(mask, _BESIDE) - inside, image)  # hides the outline's stairs
    return depths * covered


def _dimming(steps: np.ndarray, mask: np.ndarray, light: Light) -> np.ndarray:
    """The light that is left, of 255, just behind a nearer edge and in the shadow on the backdrop."""
    dark = cv2.blur(cv2.threshold(steps, 105 * light.shadow, 0, cv2.THRESH_TRUNC)[1], (3, 3))
    strength, reach_px, softness = light.drop
    if strength:
        move = np.column_stack([np.eye(2) / 4, -light.lamps[0, :2] * reach_px / 4])
        small = cv2.warpAffine(mask * np.uint8(255 * strength), move, (len(mask.T) // 4, len(mask) // 4))
        cv2.copyTo(cv2.resize(cv2.GaussianBlur(small, (0, 0), softness + 0.4), mask.shape[::-1]), 1 - mask, dark)
    return 255 - dark


def _draw(
    image: np.ndarray, depths: np.ndarray, mesh: Mesh, camera: Camera, light: Light, balls: np.ndarray, smooth: bool
) -> None:
    depth = np.maximum(mesh.vertices_mm[:, 2:], _NEAREST_MM)
    focal, middle = np.array([(camera.fx, camera.fy), (camera.cx, camera.cy)], np.float32)
    flat = mesh.vertices_mm[:, :2] / depth * focal + middle
    a, b, c, d = flat.take(mesh.quads.T, axis=0)
    along, across = (b + c - a - d) / 2, (c + d - a - b) / 2
    area = along[:, 0] * across[:, 1] - along[:, 1] * across[:, 0]
    [front] = np.nonzero(area < -1e-3)
    front = front[np.argsort(-depth[:, 0].take(mesh.quads.take(front, axis=0).T).sum(axis=0))]
    quads = mesh.quads.take(front, axis=0)

    owners = np.full(image.shape[:2], -1, np.int32)  # far to near, so the last to draw a pixel owns it
    fill, line = cv2.fillConvexPoly, cv2.LINE_8
    for number, outline in enumerate(np.round(flat * 2**_SUBPIXEL_BITS).astype(np.int32).take(quads, axis=0)):
        fill(owners, outline, number, line, _SUBPIXEL_BITS)
    [covered] = np.nonzero(owners.ravel() >= 0)
    if not len(covered):
        return
    owner = owners.take(covered).astype(np.intp)
    visible = np.zeros(len(flat), bool)
    visible[quads[np.bincount(owner, minlength=len(quads)) > 0]] = True
    seen, values = np.flatnonzero(visible), np.zeros((8, len(flat)), np.float32)
    values[:3, seen] = light.on(mesh, seen, balls)
    values[3:5], values[5:7], values[7:] = mesh.texels.T, mesh.marks.T, depth.T

    # Each pixel's place within its quad, from -0.5 to 0.5 along and across it.
    frames = np.concatenate([(a + b + c + d).T / 4, along.T, across.T]).take(front, axis=1)
    frames[2:] /= area[front]
    frames = frames.take(owner, axis=1)
    row = covered // image.shape[1]
    x, y = (covered - row * image.shape[1]).astype(np.float32) - frames[0], row.astype(np.float32) - frames[1]
    p, q, r, u = values.take(quads.T, axis=1).swapaxes(0, 1)
    pixels = ((p + q + r + u) / 4).take(owner, axis=1)
    if smooth:
        pixels += ((q + r - p - u) / 2).take(owner, axis=1) * np.clip(x * frames[5] - y * frames[4], -0.5, 0.5)
        pixels += ((r + u - p - q) / 2).take(owner, axis=1) * np.clip(y * frames[2] - x * frames[3], -0.5, 0.5)
    colours = pixels[:3] * mesh.finish(pixels[3:5], pixels[5:7]) if mesh.finish else pixels[:3]
    nearer = pixels[7] < depths.take(covered)
    covered = covered[nearer]
    depths.ravel()[covered] = pixels[7][nearer]
    for channel, shown in zip(image.reshape(-1, 3).T, np.clip(colours, 0, 255).astype(np.uint8), strict=True):
        channel[covered] = shown[nearer]


@dataclass(frozen=True)
class Lens:
    blur_px: float
    backdrop_blur_px: float
    noise: float
    gamma: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Lens":
        blur_px = 0.5 + min(rng.exponential(0.25), 1.5)
        return cls(blur_px, rng.exponential(0.6) + 0.1, rng.exponential(1.8), float(np.exp(rng.normal(0.05, 0.16))))

    def backdrop(self, image: np.ndarray) -> np.ndarray:
        return _blurred(image, self.backdrop_blur_px)

    def record(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        curve = (255 * (np.arange(256) / 255) ** self.gamma).astype(np.uint8)
        image, start = cv2.LUT(_blurred(image, self.blur_px), curve), rng.integers(_GRAINS - image.size)
        strength = self.noise / 74  # a uniform byte's deviation
        return cv2.addWeighted(
            image, 1, _grain()[start:][: image.size].reshape(image.shape), strength, -127.5 * strength
        )


def _blurred(image: np.ndarray, px: float) -> np.ndarray:
    width = 2 * int(2 * px + 0.3) + 1
    return cv2.GaussianBlur(image, (width, width), px)


@cache
def _grain() -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=_GRAINS, dtype=np.uint8)
