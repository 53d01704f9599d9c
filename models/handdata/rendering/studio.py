"""One person's two hands, waving before a rig of cameras. The world's origin lies between them."""

import numpy as np

from handcore.calibration import Calibration
from handcore.camera import Camera
from handcore.rig import Rig, rotation
from handcore.skeleton import Side
from handdata.rendering.backgrounds import background
from handdata.rendering.painter import Lens, Light, paint
from handdata.rendering.poses import random_pose
from handdata.rendering.skin import Skin, skin_tone

SIDES: tuple[Side, ...] = ("right", "left")
SIZE = (640, 480)
_POSE_S = 0.8  # from one pose to the next
_APART_MM, _SWING_MM = 230, (35, 70, 80)
_ARC_DEG = 150  # between the outermost of four or more cameras


class Studio:
    """Everything follows from the seed."""

    def __init__(self, seed: int, cameras: int = 4) -> None:
        self._seed = seed
        rng = self._rng(0)
        self._rig, self._colour = Rig.random(rng), skin_tone(rng)
        self._skin = Skin.random(rng, self._colour, None, textured=True, dressed=True)
        self._rates, self._phases = rng.uniform(1.5, 4, (2, 6)), rng.uniform(0, 2 * np.pi, (2, 6))
        self.cameras = []
        for number, yaw_deg in enumerate(np.linspace(-0.5, 0.5, cameras) * min(_ARC_DEG, 50 * (cameras - 1))):
            axes = rotation((1, 0, 0), (35, -10)[number % 2] + rng.normal(0, 5)) @ rotation((0, 1, 0), yaw_deg)
            focal, pose = rng.uniform(520, 640), np.column_stack([axes, (0, 0, rng.uniform(620, 800))])
            self.cameras.append(Calibration(f"cam{number}", Camera(focal, focal, 319.5, 239.5), SIZE, pose))

    def joints_mm(self, time_s: float) -> np.ndarray:
        """[2, 21, 3] in the world, in the order of `SIDES`."""
        return np.array([self._rig.posed_joints(pose) @ axes.T + origin for pose, axes, origin in self._hands(time_s)])

    def render(self, number: int, time_s: float) -> np.ndarray:
        """What that camera sees."""
        rng, view = self._rng(1, number), self.cameras[number]
        meshes = [
            self._skin.on(self._rig, pose).moved(view.pose[:, :3] @ axes, view.to_camera(origin))
            for pose, axes, origin in self._hands(time_s)
        ]
        lens = Lens.random(rng)
        image = lens.backdrop(np.ascontiguousarray(background(rng, SIZE[0])[: SIZE[1]]))
        paint(image, meshes, view.camera, Light.random(rng, image, self._colour))
        return lens.record(image, self._rng(2, number, round(1000 * time_s)))

    def _hands(self, time_s: float) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each one's pose, and the axes and origin of its frame."""
        step, way = divmod(time_s / _POSE_S, 1)
        hands = []
        for hand, waves in enumerate(np.sin(self._rates * time_s + self._phases)):
            first, second = (random_pose(self._rng(3, hand, int(step) + n), self._rig)[0] for n in (0, 1))
            roll, tilt, turn = (180, 0, 180) + waves[3:] * (20, 25, 50)
            axes = rotation((0, 0, 1), roll) @ rotation((1, 0, 0), tilt) @ rotation((0, 1, 0), turn)
            origin = waves[:3] * _SWING_MM - (_APART_MM / 2, 0, 0) - axes @ (0, 82, 20)
            mirror = np.array([-1 if hand else 1, 1, 1])
            hands.append((first + (second - first) * way**2 * (3 - 2 * way), axes * mirror[:, None], origin * mirror))
        return hands

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([*key, self._seed])
