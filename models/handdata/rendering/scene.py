"""One person's hand before one camera. A scene, and each of its frames, follows from its key alone."""

from collections.abc import Collection
from dataclasses import replace

import cv2
import numpy as np

from handcore.camera import Camera
from handcore.rig import Rig, forearm_of, rotation
from handcore.skeleton import MIRROR, Side
from handdata.rendering import staging
from handdata.rendering.backgrounds import add_person, background, from_photo
from handdata.rendering.grasps import Grasp
from handdata.rendering.mesh import Mesh
from handdata.rendering.painter import Lens, Light, paint
from handdata.rendering.poses import random_pose
from handdata.rendering.skin import GLOVES, Skin, skin_tone

SIZE = 224
FPS = 30.0
STAGINGS = ("first-person", "second-hand", "edge")  # a scene has only those that it is asked for
# Each can be left out, to see what it is worth.
INGREDIENTS = ("shading", "texture", "clothes", "gloves", "objects", "clutter", *STAGINGS)
_GLOVED, _HOLDING = 0.06, 0.25
_FRAMES_PER_MOVE = 24
_WALL_MM, _EDGE_MM = (130, 600), 20
_DEPTH_NOISE = 0.007  # of the depth: once for each pixel, and once in ripples


class Scene:
    """Frame 0 is a still; later frames move on from it, quickly and with rests."""

    def __init__(self, *key: int, without: Collection[str] = (), staged: Collection[str] = ()) -> None:
        self._key, self._without, self._staged = key, without, set(staged) - set(without)
        self._keyframes: dict[int, tuple[np.ndarray, str]] = {}
        rng = self._rng(0)
        self.side: Side = "left" if rng.random() < 0.5 else "right"
        self._rig = Rig.random(rng)
        self.skin_tone = float(rng.random())  # from 0, the darkest, to 1
        glove = GLOVES[rng.integers(len(GLOVES))]
        self._glove = glove if rng.random() < _GLOVED and "gloves" not in without else None
        self.gloved = self._glove is not None
        self._grasp = Grasp.random(rng, self._rig) if rng.random() < _HOLDING else None

        own, (pose, kind) = "first-person" in self._staged, self._keyframe(0)
        distance_mm = rng.uniform(250, 500) if own else rng.uniform(350, 900)
        focal, off_axis = distance_mm * SIZE / rng.uniform(260, 345), 0.45 if own else 0.25
        self.camera = Camera(focal, focal, *((SIZE - 1) / 2 + rng.uniform(-1, 1, 2) * off_axis * SIZE).tolist())
        ray = self.camera.rays(SIZE * rng.uniform(0.46, 0.54, (1, 2)))[0]
        self._centre_mm = ray / np.linalg.norm(ray) * distance_mm
        palm_on = kind == "pinch" and rng.random() < 0.35  # as people show a pinch to a camera
        view = staging.own_view(pose, rng) if own else staging.any_view(pose, rng, palm_on=palm_on)
        self._facing = staging.facing(ray) @ (view * MIRROR[:, None] if self.side == "left" else view)
        if "edge" in self._staged:
            x, y = staging.past_an_edge(self.camera.project(self.joints_mm()), SIZE, rng).tolist()
            self.camera = replace(self.camera, cx=self.camera.cx + x, cy=self.camera.cy + y)

    def joints_mm(self, frame: int = 0) -> np.ndarray:
        pose, axes, origin = self._moment(frame)
        return self._rig.posed_joints(pose) @ axes.T + origin

    def pose(self, frame: int = 0) -> np.ndarray:
        """The rig's 22 angles."""
        return self._moment(frame)[0]

    def render(self, frame: int = 0, photo: np.ndarray | None = None, face: np.ndarray | None = None) -> np.ndarray:
        """Over part of `photo`, or over clutter; and before the person in the portrait `face`."""
        return self.cut_out(frame, photo, face)[0]

    def cut_out(
        self, frame: int = 0, photo: np.ndarray | None = None, face: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The picture, and a mask that is 255 on the hand, its arm, what it holds and any second hand."""
        picture, depths_mm = self._painted(frame, photo, face)
        return picture, (depths_mm > 0) * np.uint8(255)

    def depth_picture(self, frame: int = 0) -> np.ndarray:
        """uint16 millimetres, as a stereo depth camera gives them: noisy, and with holes. A wall is behind."""
        rng, depths_mm = self._rng(7, frame), self._painted(frame, None, None)[1]
        depths_mm[depths_mm == 0] = self._centre_mm[2] + self._rng(8).uniform(*_WALL_MM)
        ripples, holes = (cv2.resize(rng.normal(size=(cells, cells)), (SIZE, SIZE)) for cells in (24, 48))
        edges = cv2.morphologyEx(depths_mm, cv2.MORPH_GRADIENT, np.ones((3, 3))) > _EDGE_MM
        noisy_mm = depths_mm * (1 + _DEPTH_NOISE * (ripples + rng.normal(size=depths_mm.shape)))
        return np.where((holes > 1) | (edges & (holes > -0.3)), 0, noisy_mm).round().astype(np.uint16)

    def _painted(self, frame: int, photo: np.ndarray | None, face: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        rng, shaded = self._rng(1), "shading" not in self._without
        lens, colour = Lens.random(rng), skin_tone(rng, self.skin_tone)
        pose, axes, origin = self._moment(frame)
        skin = self._skin(rng, colour, self._glove)
        meshes = [skin.on(self._rig, pose).moved(axes, origin)]
        if (grasp := self._grasp) and "objects" not in self._without:
            meshes.append(
                grasp.solid.mesh(self._rng(5), photo).moved(axes @ grasp.axes, axes @ grasp.centre_mm + origin)
            )
        if "second-hand" in self._staged:
            meshes.append(self._second_hand(skin))
        if photo is not None:
            behind = from_photo(photo, rng, SIZE)
        elif "clutter" in self._without:
            behind = np.full((SIZE, SIZE, 3), rng.integers(256, size=3), np.uint8)
        else:
            behind = background(rng, SIZE)
        if face is not None:
            behind = add_person(behind, face, self.camera.fx / (self._centre_mm[2] + rng.uniform(60, 350)), colour, rng)
        image = lens.backdrop(behind)
        depths = paint(image, meshes, self.camera, Light.random(rng, image, colour, shadows=shaded), smooth=shaded)
        return lens.record(image, self._rng(2, frame) if frame else rng), depths

    def _skin(self, rng: np.random.Generator, colour: np.ndarray, glove: str | None) -> Skin:
        textured, dressed = (name not in self._without for name in ("texture", "clothes"))
        return Skin.random(rng, colour, glove, textured=textured, dressed=dressed)

    def _second_hand(self, skin: Skin) -> Mesh:
        """Usually the same person's other hand. It keeps still."""
        rng, (first_pose, first_axes, origin) = self._rng(6), self._moment(0)
        pose, stranger = random_pose(rng, self._rig)[0], rng.random() < 0.15
        view = staging.own_view(pose, rng) if "first-person" in self._staged else staging.any_view(pose, rng)
        left = rng.random() < 0.5 if stranger else self.side == "right"
        axes = staging.facing(self._centre_mm) @ (view * MIRROR[:, None] if left else view)
        first, second = (
            np.r_[self._rig.posed_joints(one), np.outer(np.arange(-20, -200, -20), forearm_of(one)[:, 1])]
            for one in (first_pose, pose)
        )
        shift = staging.beside(first @ first_axes.T + origin, second @ axes.T, rng)
        return (self._skin(rng, skin_tone(rng), None) if stranger else skin).on(self._rig, pose).moved(axes, shift)

    def _rng(self, purpose: int, index: int = 0) -> np.random.Generator:
        return np.random.default_rng([purpose, index, *self._key])

    def _keyframe(self, index: int) -> tuple[np.ndarray, str]:
        """A pose, then three small turns in degrees and a small move in millimetres; and the pose's kind."""
        if index not in self._keyframes:
            rng = self._rng(3, index)
            pose, kind = (self._grasp.pose, "holding") if self._grasp else random_pose(rng, self._rig)
            turns = rng.normal(0, 18 if index else 6, 3)
            self._keyframes[index] = np.concatenate([pose, turns, rng.uniform(-15, 15, 3)]), kind
        return self._keyframes[index]

    def _moment(self, frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pose, and the axes and origin of the hand's frame in the camera's."""
        move, within = divmod(frame, _FRAMES_PER_MOVE)
        state = self._keyframe(move)[0]
        if within:
            rng = self._rng(4, move)
            frames = rng.uniform(8, 16)
            way = np.clip((within - rng.uniform(0, _FRAMES_PER_MOVE - frames)) / frames, 0, 1)
            state = state + (self._keyframe(move + 1)[0] - state) * way**3 * (10 - 15 * way + 6 * way**2)
        pose, (pitch, yaw, roll), shift = state[:22], state[22:25], state[25:]
        axes = self._facing @ rotation((1, 0, 0), pitch) @ rotation((0, 1, 0), yaw) @ rotation((0, 0, 1), roll)
        return pose, axes, self._centre_mm + shift - axes @ (0, 82, 20)
