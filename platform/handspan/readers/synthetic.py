"""Rendered hands: stills, and smooth clips. They need no download."""

from collections.abc import Iterator
from dataclasses import dataclass

from handcore.images import encode_jpeg
from handcore.rendering.scene import FPS, Scene
from handcore.sample import Sample
from handspan.source import Item, Origin

ORIGIN = Origin("synthetic", "CC0-1.0", "Rendered by Handspan from MakeHuman's CC0 hand mesh", synthetic=True)
DEFAULT_ROWS = 4000
CLIP_FRAMES = 32
_BLOCK = 160  # rows; each block starts with its clips and is filled up with stills


@dataclass(frozen=True, slots=True)
class _Frame:
    seed: int
    scene: int
    frame: int

    def __call__(self, sample: Sample) -> bytes:
        scene = Scene(self.seed, self.scene)
        sample.side, sample.camera, sample.joints_mm = scene.side, scene.camera, scene.joints_mm(self.frame)
        return encode_jpeg(scene.render(self.frame), 90)


def read(rows: int = DEFAULT_ROWS, seed: int = 0, clip_share: float = 0.2) -> Iterator[Item]:
    """The first `rows` of the endless sequence that `seed` names."""
    clip_rows = round(clip_share * _BLOCK / CLIP_FRAMES) * CLIP_FRAMES
    for index in range(rows):
        within = index % _BLOCK
        in_clip = within < clip_rows
        frame = within % CLIP_FRAMES if in_clip else 0
        name = f"synthetic/{seed}/{index - frame}"
        sample = Sample(
            source=f"{name}/{frame}",
            group=name,
            subject=name,
            track=name if in_clip else None,
            frame=frame,
            fps=FPS if in_clip else None,
        )
        yield Item(sample, _Frame(seed, index - frame, frame))
