"""One person's hand before one camera. A scene, and each of its frames, follows from its key alone."""

from collections.abc import Collection

import numpy as np

from handcore.camera import Camera
from handcore.rig import SHAPE_DIRECTIONS, Rig, rotation
from handcore.skeleton import Side
from handdata.rendering.backgrounds import add_person, background, from_photo
from handdata.rendering.objects import Held
from handdata.rendering.painter import Lens, Light, paint
from handdata.rendering.poses import random_pose
from handdata.rendering.skin import GLOVES, Skin, skin_tone

SIZE = 224
FPS = 30.0
# Each can be left out, to see what it is worth.
INGREDIENTS = ("shading", "texture", "clothes", "gloves", "objects", "clutter")
_GLOVED = 0.06
_FRAMES_PER_MOVE = 24
_MOST_ARM_IN_FRONT = 0.72  # a cosine; beyond it the forearm hides the hand
_HOLDING = {"grasp": 0.75, "pinch": 0.08, "free": 0.1}  # how often each kind of pose holds something


class Scene:
    """Frame 0 is a still; later frames move on from it, quickly and with rests."""

    def __init__(self, *key: int, without: Collection[str] = ()) -> None:
        self._key, self._without = key, without
        self._keyframes: dict[int, tuple[np.ndarray, str]] = {}
        rng = self._rng(0)
        self.side: Side = "left" if rng.random() < 0.5 else "right"
        shape, length_mm = rng.uniform(-0.8, 0.8, SHAPE_DIRECTIONS), np.clip(rng.normal(187, 11), 150, 220)
        self._rig = Rig.shaped(shape, length_mm, *rng.uniform((0.92, 0.88, 0.92), (1.12, 1.16, 1.1)))
        self.skin_tone = float(rng.random())  # from 0, the darkest, to 1
        glove = GLOVES[rng.integers(len(GLOVES))]
        self._glove = glove if rng.random() < _GLOVED and "gloves" not in without else None
        self.gloved = self._glove is not None
        distance_mm = rng.uniform(350, 900)
        focal = distance_mm * SIZE / rng.uniform(245, 335)
        self.camera = Camera(focal, focal, *((SIZE - 1) / 2 + rng.uniform(-0.25, 0.25, 2) * SIZE).tolist())
        self._distance_mm = distance_mm
        self._centre_mm = self.camera.rays(SIZE * rng.uniform(0.46, 0.54, (1, 2)))[0] * distance_mm
        # Any roll, and palm, edge or back to the camera; fingers point at it a little less often than by chance.
        forearm = rotation((-1, 0, 0), self._keyframe(0)[0][20])[:, 1]
        palm_on = self._keyframe(0)[1] == "pinch" and rng.random() < 0.35  # as people show a pinch to a camera
        while True:
            roll, tilt, turn = rng.uniform(0, 360), rng.normal(-5, 35), rng.uniform(0, 360)
            turn = rng.normal(180, 30) if palm_on else turn
            self._facing = rotation((0, 0, 1), roll) @ rotation((1, 0, 0), tilt) @ rotation((0, 1, 0), turn)
            if self._facing[2] @ forearm < _MOST_ARM_IN_FRONT:
                break

    def joints_mm(self, frame: int = 0) -> np.ndarray:
        pose, axes, origin = self._moment(frame)
        return self._rig.posed_joints(pose) @ axes.T + origin

    def render(self, frame: int = 0, photo: np.ndarray | None = None, face: np.ndarray | None = None) -> np.ndarray:
        """Over part of `photo`, or over clutter; and before the person in the portrait `face`."""
        return self.cut_out(frame, photo, face)[0]

    def cut_out(
        self, frame: int = 0, photo: np.ndarray | None = None, face: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The picture, and a mask that is 255 on the hand, its arm and what it holds."""
        rng, has = self._rng(1), {name: name not in self._without for name in INGREDIENTS}
        lens, light = Lens.random(rng), Light.random(rng, shadows=has["shading"])
        pose, axes, origin = self._moment(frame)
        colour = skin_tone(rng, self.skin_tone)
        skin = Skin.random(self._rng(6), colour, self._glove, textured=has["texture"], dressed=has["clothes"])
        joints, mesh = skin.on(self._rig, pose)
        if rng.random() < _HOLDING.get(self._keyframe(0)[1], 0) and has["objects"]:
            mesh = mesh.joined(Held.random(self._rng(5)).within(joints))
        if photo is not None:
            behind = from_photo(photo, rng, SIZE)
        else:
            behind = (
                background(rng, SIZE)
                if has["clutter"]
                else np.full((SIZE, SIZE, 3), rng.integers(256, size=3), np.uint8)
            )
        if face is not None:
            behind = add_person(behind, face, self.camera.fx / (self._distance_mm + rng.uniform(60, 350)), colour, rng)
        image = lens.backdrop(behind)
        covered = paint(image, mesh.moved(axes, origin), self.camera, light, smooth=has["shading"])
        return lens.record(image, self._rng(2, frame)), covered * np.uint8(255)

    def _rng(self, purpose: int, index: int = 0) -> np.random.Generator:
        return np.random.default_rng([purpose, index, *self._key])

    def _keyframe(self, index: int) -> tuple[np.ndarray, str]:
        """A pose, then three small turns in degrees and a small move in millimetres; and the pose's kind."""
        if index not in self._keyframes:
            rng = self._rng(3, index)
            pose, kind = random_pose(rng, self._rig)
            self._keyframes[index] = np.concatenate([pose, rng.normal(0, 15, 3), rng.uniform(-15, 15, 3)]), kind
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
        if self.side == "left":
            axes = axes * (-1, 1, 1)
        return pose, axes, self._centre_mm + shift - axes @ (0, 75, 20)
