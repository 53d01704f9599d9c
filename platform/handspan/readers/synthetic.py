"""Rendered hands: stills, and clips that mix rest with fast motion. They need no download."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from uuid import UUID, uuid4

import cv2
import numpy as np

from handcore.errors import InputError, choices
from handcore.images import encode_jpeg
from handdata.items import Item, Origin
from handdata.rendering.scene import FPS, INGREDIENTS, Scene
from handdata.sample import OTHER_HAND, Sample
from handspan.media.photos import decode_photo

ORIGIN = Origin("synthetic", "CC0-1.0", "Rendered by Handspan from MakeHuman's CC0 hand mesh", synthetic=True)
DEFAULT_ROWS = 50_000
CLIP_FRAMES = 32
_SCENES_PER_PHOTO = 4  # in a row, since decoding a large photo takes longer than rendering
_OVER_PHOTOS, _BEFORE_FACES = 0.7, 0.15  # shares of the scenes
_STAGED = {"first-person": 0.15, "second-hand": 0.15, "edge": 0.08}  # the last two only in stills

_PHOTO_PX = 512  # the shorter side, as kept

Photo = Callable[[], np.ndarray]  # gives RGB pixels, and can be pickled


@dataclass(frozen=True, slots=True)
class PhotoFile:
    path: Path

    def __call__(self) -> np.ndarray:
        return decode_photo(self.path.read_bytes())


@dataclass(frozen=True, slots=True)
class _Kept:
    """A photo that a worker knows again, though each task brings it a new copy."""

    load: Photo = field(compare=False)
    key: UUID = field(default_factory=uuid4)

    def pixels(self, sample: Sample) -> np.ndarray:
        try:
            return _shrunk(self)
        except (InputError, OSError):
            if isinstance(self.load, PhotoFile):
                sample.source = str(self.load.path)  # the row is skipped under this name
            raise


@lru_cache(maxsize=256)
def _shrunk(photo: _Kept) -> np.ndarray:
    pixels = photo.load()
    scale = _PHOTO_PX / min(pixels.shape[:2])
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else pixels


@dataclass(frozen=True, slots=True)
class _Frame:
    seed: int
    scene: int
    frame: int
    without: frozenset[str]
    staged: frozenset[str]
    photo: _Kept | None
    face: _Kept | None

    def __call__(self, sample: Sample) -> bytes:
        photo, face = (kept.pixels(sample) if kept else None for kept in (self.photo, self.face))
        scene = Scene(self.seed, self.scene, without=self.without, staged=self.staged)
        sample.side, sample.camera, sample.joints_mm = scene.side, scene.camera, scene.joints_mm(self.frame)
        return encode_jpeg(scene.render(self.frame, photo, face), 90)


def read(
    rows: int = DEFAULT_ROWS,
    seed: int = 0,
    clip_share: float = 0.1,
    clip_frames: int = CLIP_FRAMES,
    without: Collection[str] = (),
    backgrounds: Sequence[Photo] = (),
    faces: Sequence[Photo] = (),
) -> Iterator[Item]:
    """The first `rows` of the endless sequence that `seed` names. Clips come first, as far as their share allows.

    `backgrounds` are photos with no hand, and `faces` are portraits of a head and shoulders before a plain wall.
    """
    if unknown := [name for name in without if name not in INGREDIENTS]:
        raise InputError(f"--without: there is no ingredient '{unknown[0]}'. {choices(unknown[0], INGREDIENTS)}")
    places, people = [_Kept(photo) for photo in backgrounds], [_Kept(photo) for photo in faces]
    index = clip_rows = scenes = 0
    while index < rows:
        clip, name = clip_share > 0 and clip_rows <= clip_share * index, f"synthetic/{seed}/{index}"
        frames, photo, face = clip_frames if clip else 1, None, None
        over, before, *draws = np.random.default_rng([seed, scenes, 2]).random(2 + len(_STAGED))
        drawn = frozenset(one for (one, share), draw in zip(_STAGED.items(), draws, strict=True) if draw < share)
        staged = (drawn & {"first-person"} if clip else drawn).difference(without)
        if places or people:
            place, person = np.random.default_rng([seed, scenes // _SCENES_PER_PHOTO, 1]).random(2)
            photo = places[int(place * len(places))] if places and over < _OVER_PHOTOS else None
            face = people[int(person * len(people))] if people and before < _BEFORE_FACES else None
        for frame in range(min(frames, rows - index)):
            track, fps = (name, FPS) if clip else (None, None)
            source = f"{name}/{frame}{OTHER_HAND if 'second-hand' in staged else ''}"
            sample = Sample(source=source, group=name, subject=name, track=track, frame=frame, fps=fps)
            yield Item(sample, _Frame(seed, index, frame, frozenset(without), staged, photo, face))
        index, clip_rows, scenes = index + frames, clip_rows + clip * frames, scenes + 1


def read_for_a_run(rows: int) -> Iterator[Item]:
    """A small set has more of its rows in clips, or its validation split would have none to score acceleration on."""
    return read(rows, clip_share=0.2) if rows < DEFAULT_ROWS else read(rows)
