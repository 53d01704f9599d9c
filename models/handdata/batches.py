"""Stored rows to augmented training batches. Plain and seeded: Ray Data only decides where it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings, rolled_box, upright_deg
from handcore.errors import InputError
from handcore.skeleton import WRIST, known
from handdata import negatives, photometric
from handdata.sample import NO_HAND, Row, Sample

# B rows by T pictures. Joints are in the crop's frame, zero where their mask is false.
#   crops [B,T,H,W,3] uint8      axes [B,T,3,3] source camera to crop
#   joints_mm [B,T,21,3], wrist-relative, with valid_3d [B,T,21]
#   joints_px [B,T,21,2] with valid_2d [B,T,21]; valid_2d_any_side also counts hands shown the wrong way round
#   is_right [B,T] with valid_side [B,T]
#   present [B,T]: the crop shows a hand; if not, nothing else is known
#   continues_track [B,T]: the same hand as in the picture before
Batch = dict[str, np.ndarray]
MAX_FRAMES = 16  # a clip comes from one stored row group
# An upright model sees this share of its hands pointing up, give or take this angle. The rest train its first look.
_UPRIGHT_SHARE, _UPRIGHT_DEG = 0.72, 25
_MOST_ZOOM = 0.6
_FIRST_LOOK_JITTER = 1.6  # a detector's box is looser than the last pose's
# Crops beside a hand often reach past the picture. Filling the black in, with and without a hand, hides that cue.
_FILLED_SHARE = {True: 0.4, False: 0.85}
_THINGS_WITHOUT_A_HAND = 3  # times as often as with one: a crop that has lost its hand mostly shows some object
_NOTHING = Sample(source="", group="", box_from=NO_HAND)


@dataclass(frozen=True)
class Augmentation:
    rotation_deg: float = 30.0
    refit: bool = False  # frame the joints as they lie after the rotation, as a box at inference does
    scale: float = 0.15  # the view widens or narrows by up to this share
    shift: float = 0.08  # in box sides
    colour: float = 0.25
    motion_blur: float = 0.25  # share of pictures
    occlusion: float = 0.0  # share of pictures with a shape pasted over part of the hand
    things: float = 0.0  # the same, with a shaded and patterned thing
    backdrop: float = 0.0  # share of the photos on a white ground that get clutter instead
    restyle: float = 0.0  # share of pictures under other light, as from another camera
    wrong_side: float = 0.1  # share of known-side rows shown as left hands, with no 3D loss
    first_look: float = 0.0  # share of rows at any roll and as either side; the others then all point up
    no_hand: float = 0.0  # share of rows cropped beside their hand, to learn presence from
    views: int = 1  # augmentations of each row, along T
    frames: int = 1  # consecutive frames in each of them
    shake: float = 0.15  # how far the framing moves from frame to frame, as a share of rotation, scale and shift

    def __post_init__(self) -> None:
        for name in ("scale", "shift", "colour", "wrong_side", "shake", "first_look", "no_hand"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 0 and below 1")
        for name in ("motion_blur", "occlusion", "things", "backdrop", "restyle"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be within 0-1")
        if not (0 <= self.rotation_deg <= 180 and self.views >= 1):
            raise InputError("rotation_deg must be within 0-180, and views at least 1")
        if not 1 <= self.frames <= MAX_FRAMES:
            raise InputError(f"frames must be from 1 to {MAX_FRAMES}")


def clip_at(run: Sequence[Row], index: int, frames: int) -> list[Row]:
    """`frames` consecutive rows, from `run[index]` on where they fit. A short run's last row repeats.

    `run` is a stored row group: consecutive frames of one track, or rows that have none. A still brings other stills,
    since repeating it would cost the batch its variety.
    """
    if run[index].sample.track is None:
        return [run[(index + at * len(run) // frames) % len(run)] for at in range(frames)]
    start = max(min(index, len(run) - frames), 0)
    return [run[min(at, len(run) - 1)] for at in range(start, start + frames)]


def make_batch(
    clips: Sequence[Sequence[Row]], settings: CropSettings, augmentation: Augmentation, rng: np.random.Generator
) -> Batch:
    """Each clip draws from its own child of `rng`, so a share of a batch can be made without the rest."""
    pictures = [
        picture | {"continues_track": np.array(at > 0)}
        for clip, own in zip(clips, rng.spawn(len(clips)), strict=True)
        for shot in ([clip] if clip[0].sample.track else [[row] for row in clip])
        for at, picture in enumerate(_augmented(shot, settings, augmentation, own))
    ]
    return {
        key: np.stack([picture[key] for picture in pictures]).reshape(len(clips), -1, *first.shape)
        for key, first in pictures[0].items()
    }


def _augmented(
    clip: Sequence[Row], settings: CropSettings, how: Augmentation, rng: np.random.Generator
) -> Iterator[Batch]:
    """Each view of the clip in turn. A view's frames share one augmentation, but for the shake."""
    side, images = clip[0].sample.side, [row.image() for row in clip]
    first_look = bool(how.first_look) and rng.random() < how.first_look
    upright_share = float(not first_look) if how.first_look else _UPRIGHT_SHARE
    miss_seed = _seed(how.no_hand if clip[0].sample.has_hand else 1, rng)
    wrong_side = side != "unknown" and rng.random() < (0.5 if first_look else how.wrong_side)
    mirrored = (side == "left") != wrong_side if side != "unknown" else rng.random() < 0.5
    for _ in range(how.views):
        framing = rng.uniform(-1, 1, 4)  # roll, scale, and the shift right and down, as shares of their limits
        framing[1:] *= _FIRST_LOOK_JITTER if first_look else 1
        upright = settings.upright and rng.random() < upright_share
        appearance = _Appearance.random(images[0], settings.size, how, not miss_seed, rng)
        for row, image in zip(clip, images, strict=True):
            shaken = framing + how.shake * rng.uniform(-1, 1, 4) if len(clip) > 1 else framing
            miss_px = negatives.box_without_hand(row, image, np.random.default_rng(miss_seed)) if miss_seed else None
            crop = _framed(row, miss_px, shaken, settings, how, upright=upright, mirrored=mirrored)
            labels = _labels(row.sample if miss_px is None else _NOTHING, crop, wrong_side)
            yield {"crops": appearance.of(crop.pixels(image, row.to_region)), **labels}


def _framed(
    row: Row,
    box_px: np.ndarray | None,
    framing: np.ndarray,
    settings: CropSettings,
    how: Augmentation,
    *,
    upright: bool,
    mirrored: bool,
) -> Crop:
    """Round `box_px`, or else round the row's hand."""
    roll, scale, right, down = framing
    up_deg = upright_deg(row.sample.joints_px) if upright else None
    roll_deg = roll * how.rotation_deg if up_deg is None else up_deg + roll * abs(roll) ** 0.5 * _UPRIGHT_DEG
    if box_px is None:
        refit = (how.refit or upright) and row.sample.box_from == "joints"
        box_px = rolled_box(row.sample.joints_px, roll_deg) if refit else row.box_px
    return Crop.around(
        box_px,
        row.camera,
        settings,
        mirrored=mirrored,
        roll_deg=roll_deg,
        scale=1 + np.clip(scale * how.scale, -_MOST_ZOOM, _MOST_ZOOM),
        shift=(right * how.shift, down * how.shift),
    )


@dataclass(frozen=True)
class _Appearance:
    """One view's photometric changes. A change with a seed is made from it, so that all the view's frames share it."""

    colours: np.ndarray
    blur: np.ndarray | None
    ellipse: np.ndarray | None
    backdrop_seed: int | None
    style_seed: int | None
    distractor_seed: int | None
    fill_seed: int | None
    has_hand: bool

    @classmethod
    def random(
        cls, image: np.ndarray, size: int, how: Augmentation, has_hand: bool, rng: np.random.Generator
    ) -> "_Appearance":
        return cls(
            colours=photometric.colour_matrix(how.colour, rng),
            blur=photometric.motion_blur_kernel(size, rng) if rng.random() < how.motion_blur else None,
            ellipse=rng.random(9) if how.occlusion and rng.random() < how.occlusion else None,
            backdrop_seed=_seed(how.backdrop if how.backdrop and photometric.on_white(image) else 0, rng),
            style_seed=_seed(how.restyle, rng),
            distractor_seed=_seed(how.things * (1 if has_hand else _THINGS_WITHOUT_A_HAND), rng),
            fill_seed=_seed(_FILLED_SHARE[has_hand] if how.no_hand else 0, rng),
            has_hand=has_hand,
        )

    def of(self, pixels: np.ndarray) -> np.ndarray:
        if self.backdrop_seed:
            pixels = photometric.with_backdrop(pixels, np.random.default_rng(self.backdrop_seed))
        if self.fill_seed:
            photometric.fill_black(pixels, np.random.default_rng(self.fill_seed))
        if self.distractor_seed:
            photometric.paste_distractor(pixels, np.random.default_rng(self.distractor_seed), held=self.has_hand)
        if self.ellipse is not None:
            photometric.paste_ellipse(pixels, self.ellipse)
        pixels = cv2.transform(pixels, self.colours)
        if self.style_seed:
            pixels = photometric.restyled(pixels, np.random.default_rng(self.style_seed))
        return pixels if self.blur is None else cv2.filter2D(pixels, -1, self.blur)


def _seed(share: float, rng: np.random.Generator) -> int | None:
    """For a change that this share of views get, and that is the same in all their frames."""
    return int(rng.integers(1, 2**62)) if share and rng.random() < share else None


def _labels(sample: Sample, crop: Crop, wrong_side: bool) -> Batch:
    joints_mm = crop.to_crop_mm(sample.joints_mm - sample.joints_mm[WRIST])
    joints_px = crop.to_crop_px(sample.joints_px)
    valid_3d, valid_2d = known(joints_mm) & (not wrong_side), known(joints_px) & (not wrong_side)
    return {
        "axes": crop.axes.astype(np.float32),
        "joints_mm": np.where(valid_3d[:, None], joints_mm, 0).astype(np.float32),
        "valid_3d": valid_3d,
        "joints_px": np.where(known(joints_px)[:, None], joints_px, 0).astype(np.float32),
        "valid_2d_any_side": known(joints_px),
        "valid_2d": valid_2d,
        "is_right": np.array(not wrong_side),
        "valid_side": np.array(sample.side != "unknown"),
        "present": np.array(sample.has_hand),
    }
