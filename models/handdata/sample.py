"""One labelled hand in one picture: as a reader finds it, and as the store returns it."""

from dataclasses import dataclass, field

import numpy as np

from handcore.camera import Camera
from handcore.crop import Crop
from handcore.errors import InputError, choices
from handcore.images import decode
from handcore.skeleton import Side, known, unknown_joints

NO_HAND = "no hand"  # the `box_from` of a picture that shows none
OTHER_HAND = "+other"  # ends the `source` of a rendered row that shows a second hand, which has no label
SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **{split: split for split in SPLITS},
    **{"training": "train", "valid": "val", "validation": "val", "testing": "test", "evaluation": "test"},
}


def split_named(text: str) -> str:
    if text.strip().lower() not in SPLIT_NAMES:
        raise InputError(f"there is no split '{text}'. {choices(text, SPLITS)}")
    return SPLIT_NAMES[text.strip().lower()]


@dataclass(slots=True, kw_only=True)
class Sample:
    """Labels, in the source picture's pixels and its camera's frame. Unknown joints are NaN."""

    source: str  # the picture's path within the download
    group: str  # rows that must never straddle two splits share a group
    split: str = "train"
    side: Side = "unknown"
    joints_px: np.ndarray = field(default_factory=lambda: unknown_joints(2))
    joints_mm: np.ndarray = field(default_factory=lambda: unknown_joints(3))
    camera: Camera | None = None
    box_px: np.ndarray | None = None  # tight; ingest takes it from the joints when they span the hand
    box_from: str = "joints"
    wrist_from: str = "label"
    subject: str | None = None
    track: str | None = None  # one hand, one camera, one recording
    frame: int = 0
    frame_step: int = 1  # the difference in `frame` between consecutive pictures
    fps: float | None = None
    position: int | None = None  # place in the publisher's list, for submission files
    capture: str | None = None  # one recording; its cameras share a world, and a `frame` is one moment in all of them
    camera_name: str | None = None  # within the capture
    world_to_camera: np.ndarray | None = None  # [3, 4]: a rotation, then a translation in millimetres
    time_s: float | None = None  # since the capture began
    confidence: np.ndarray | None = None  # [21], from 0 to 1: how far each joint's label can be trusted
    labeller: str | None = None  # "people", "sensor", "renderer", or the name of the model that made the label
    columns: dict[str, str] | None = None  # the label file's other columns, by which scores can be grouped

    @property
    def has_hand(self) -> bool:
        return self.box_from != NO_HAND

    @property
    def is_box_alone(self) -> bool:
        """Whether somebody boxed this hand, and gave no joint."""
        return self.box_from == "label" and not (known(self.joints_px).any() or known(self.joints_mm).any())

    def continues_track(self, before: "Sample") -> bool:
        """Whether this is the next frame of the same track."""
        return bool(self.track) and self.track == before.track and self.frame == before.frame + self.frame_step


@dataclass(slots=True)
class Row:
    """A stored sample, with the encoded region of the picture round the hand."""

    id: int
    sample: Sample
    box_px: np.ndarray
    size: tuple[int, int]  # the source picture's width and height
    region: bytes
    to_region: np.ndarray  # 2x3, source pixels to region pixels
    picture_crc: int | None = None  # of the source file, since two label files may each name their own 0001.jpg
    picture: bytes | None = None  # the whole picture, on its first row, if that is held out and its region is less

    @property
    def picture_key(self) -> tuple[str, str, int | None]:
        """The same for the hands of one picture."""
        return self.sample.split, self.sample.source, self.picture_crc

    @property
    def camera(self) -> Camera:
        return self.sample.camera or Camera.assumed(*self.size)

    def image(self) -> np.ndarray:
        try:
            return decode(self.region)
        except InputError as error:
            raise InputError(
                f"the stored row {self.id}, from {self.sample.source}, is {error}. Ingest again."
            ) from None

    def pixels(self, crop: Crop) -> np.ndarray:
        return crop.pixels(self.image(), self.to_region)
