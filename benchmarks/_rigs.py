"""Rigs with known answers, laid out as users' are: MHP's four cameras, and rendered studios."""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from handcore.calibration import Calibration
from handdata.rendering.studio import Studio
from handspan.media.calibrations import to_toml
from handspan.media.video import VideoWriter
from handspan.readers import mhp

RATE = 30


@dataclass(frozen=True)
class KnownRig:
    folder: Path
    cameras: list[Calibration]
    joints_mm: np.ndarray  # [moments, hands, 21, 3], in the world

    def calibration(self, cameras: Sequence[int] | None = None) -> Path:
        """A file with these cameras, or with all."""
        chosen = [self.cameras[at] for at in cameras or range(len(self.cameras))]
        path = self.folder.with_name("-".join([self.folder.name, *(one.name for one in chosen)]) + ".toml")
        path.write_text(to_toml(chosen))
        return path


def mhp_rig(source: Path, folder: Path, step: int = 1) -> KnownRig:
    """Links to the pictures of its first sequence. The sensor's joints stay out of the folder."""
    items = [item for item in mhp.read(source.resolve()) if hasattr(item, "sample") and item.sample.frame % step == 0]
    cameras, joints = {}, {}
    for item in (item for item in items if item.sample.capture == items[0].sample.capture):
        sample, link = item.sample, folder / item.sample.camera_name / Path(item.picture).name
        cameras[sample.camera_name] = Calibration(sample.camera_name, sample.camera, (640, 480), sample.world_to_camera)
        joints[sample.frame] = cameras[sample.camera_name].to_world(sample.joints_mm)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(item.picture)
    return KnownRig(folder, list(cameras.values()), np.array([joints[frame] for frame in sorted(joints)])[:, None])


def rendered_rig(seed: int, folder: Path, moments: int, late: Sequence[float] = (0, 0, 0, 0)) -> KnownRig:
    """A video for each camera, which starts `late` frames after the first moment."""
    studio = Studio(seed, len(late))
    folder.mkdir(parents=True, exist_ok=True)
    for at, camera in enumerate(studio.cameras):
        with closing(VideoWriter(folder / f"{camera.name}.mp4", Fraction(RATE))) as video:
            for frame in range(int(moments - late[at])):
                video.write(studio.render(at, (frame + late[at]) / RATE), frame / RATE)
    return KnownRig(folder, studio.cameras, np.array([studio.joints_mm(at / RATE) for at in range(moments)]))


def printed(*arguments: object) -> str:
    """Runs the `handspan` command."""
    done = subprocess.run([sys.executable, "-m", "handspan", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    return done.stdout


def json_lines(*arguments: object) -> list[dict]:
    return [json.loads(line) for line in printed(*arguments, "--json").splitlines()]
