"""One person's hand before one camera. A scene, and each of its frames, follows from its key alone."""

import numpy as np

from handcore.camera import Camera
from handcore.rendering.painter import Look, background, paint
from handcore.rendering.poses import random_pose
from handcore.rendering.rig import SHAPE_DIRECTIONS, Rig, rotation
from handcore.skeleton import Side

SIZE = 224
FPS = 30.0
_FRAMES_PER_MOVE = 24
_NEAREST_MM = 300  # the forearm must stay in front of the camera


class Scene:
    """Frame 0 is a still; later frames move on from it smoothly, with rests."""

    def __init__(self, *key: int) -> None:
        self._key = key
        rng = self._rng(0)
        self.side: Side = "left" if rng.random() < 0.5 else "right"
        self._rig = Rig.shaped(rng.uniform(-0.7, 0.7, SHAPE_DIRECTIONS), rng.uniform(0.92, 1.06))
        self._look = Look.random(rng)
        distance_mm = rng.uniform(_NEAREST_MM + 50, 900)
        focal = distance_mm * SIZE / rng.uniform(280, 400)
        self.camera = Camera(focal, focal, *((SIZE - 1) / 2 + rng.uniform(-0.25, 0.25, 2) * SIZE).tolist())
        self._centre_mm = self.camera.rays(SIZE * rng.uniform(0.44, 0.56, (1, 2)))[0] * distance_mm
        # Any roll, and palm, edge or back to the camera; fingers point at it less often than across it.
        roll, tilt, turn = rng.uniform(0, 360), rng.normal(0, 30), rng.uniform(0, 360)
        self._facing = rotation((0, 0, 1), roll) @ rotation((1, 0, 0), tilt) @ rotation((0, 1, 0), turn)

    def joints_mm(self, frame: int = 0) -> np.ndarray:
        pose, axes, origin = self._moment(frame)
        return self._rig.posed_joints(pose) @ axes.T + origin

    def render(self, frame: int = 0) -> np.ndarray:
        pose, axes, origin = self._moment(frame)
        vertices = self._rig.posed_vertices(pose) @ axes.T + origin
        quads = self._rig.quads[:, ::-1] if self.side == "left" else self._rig.quads
        canvas = background(self._rng(1), SIZE)
        return paint(canvas, vertices, quads, self._rig.vertices_mm, self.camera, self._look, self._rng(2, frame))

    def _rng(self, purpose: int, index: int = 0) -> np.random.Generator:
        return np.random.default_rng([purpose, index, *self._key])

    def _keyframe(self, index: int) -> np.ndarray:
        """A pose, then three small turns in degrees and a small move in millimetres."""
        rng = self._rng(3, index)
        return np.concatenate([random_pose(rng), rng.normal(0, 15, 3), rng.uniform(-15, 15, 3)])

    def _moment(self, frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pose, and the axes and origin of the hand's frame in the camera's."""
        move, within = divmod(frame, _FRAMES_PER_MOVE)
        state = self._keyframe(move)
        if within:
            way = min(within / self._rng(4, move).uniform(8, _FRAMES_PER_MOVE), 1)
            state = state + (self._keyframe(move + 1) - state) * way**3 * (10 - 15 * way + 6 * way**2)
        pose, (pitch, yaw, roll), shift = state[:22], state[22:25], state[25:]
        axes = self._facing @ rotation((1, 0, 0), pitch) @ rotation((0, 1, 0), yaw) @ rotation((0, 0, 1), roll)
        if self.side == "left":
            axes = axes * (-1, 1, 1)
        return pose, axes, self._centre_mm + shift - axes @ (0, 85, 15)
