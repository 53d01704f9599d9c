"""Rendered hands: stills, and clips that mix rest with fast motion. They need no download."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from handcore.errors import InputError, choices
from handcore.images import encode_jpeg
from handcore.rendering.scene import FPS, INGREDIENTS, Scene
from handcore.sample import Sample
from handspan.photos import decode_photo
from handspan.source import Item, Origin

ORIGIN = Origin("synthetic", "CC0-1.0", "Rendered by Handspan from MakeHuman's CC0 hand mesh", synthetic=True)
DEFAULT_ROWS = 50_000
CLIP_FRAMES = 32
_SCENES_PER_PHOTO = 4  # in a row, since decoding a large photo takes longer than rendering


@dataclass(frozen=True, slots=True)
class _Frame:
    seed: int
    scene: int
    frame: int
    without: frozenset[str]
    photo: Path | None

    def __call__(self, sample: Sample) -> bytes:
        try:
            photo = _photo(self.photo) if self.photo else None
        except (InputError, OSError):
            sample.source = str(self.photo)  # the row is skipped under this name
            raise
        scene = Scene(self.seed, self.scene, without=self.without)
        sample.side, sample.camera, sample.joints_mm = scene.side, scene.camera, scene.joints_mm(self.frame)
        return encode_jpeg(scene.render(self.frame, photo), 90)


@lru_cache(maxsize=1)
def _photo(path: Path) -> np.ndarray:
    return decode_photo(path.read_bytes())


def read(
    rows: int = DEFAULT_ROWS,
    seed: int = 0,
    clip_share: float = 0.1,
    clip_frames: int = CLIP_FRAMES,
    without: Collection[str] = (),
    backgrounds: Sequence[Path] = (),
) -> Iterator[Item]:
    """The first `rows` of the endless sequence that `seed` names. Clips come first, as far as their share allows."""
    if unknown := [name for name in without if name not in INGREDIENTS]:
        raise InputError(f"--without: there is no ingredient '{unknown[0]}'. {choices(unknown[0], INGREDIENTS)}")
    index = clip_rows = scenes = 0
    while index < rows:
        clip, name = clip_share > 0 and clip_rows <= clip_share * index, f"synthetic/{seed}/{index}"
        frames, photo = clip_frames if clip else 1, None
        if backgrounds:
            rng = np.random.default_rng([seed, scenes // _SCENES_PER_PHOTO])
            photo = backgrounds[int(rng.integers(len(backgrounds)))]
        for frame in range(min(frames, rows - index)):
            track, fps = (name, FPS) if clip else (None, None)
            sample = Sample(source=f"{name}/{frame}", group=name, subject=name, track=track, frame=frame, fps=fps)
            yield Item(sample, _Frame(seed, index, frame, frozenset(without), photo))
        index, clip_rows, scenes = index + frames, clip_rows + clip * frames, scenes + 1


def read_for_a_run(rows: int) -> Iterator[Item]:
    """A small set has more of its rows in clips, or its validation split would have none to score acceleration on."""
    return read(rows, clip_share=0.2) if rows < DEFAULT_ROWS else read(rows)
