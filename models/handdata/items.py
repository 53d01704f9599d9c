"""What a reader hands to ingest."""

from collections.abc import Callable
from dataclasses import dataclass

from handdata.sample import Sample


@dataclass(frozen=True, slots=True)
class Moment:
    """When a picture was taken, as far as its labels and its name tell. Validation is carved by it."""

    clip: str
    time: tuple[int, ...]
    view: str = ""  # the same for rows of one picture, and for other cameras' pictures of that instant
    grouped: bool = True  # the labels say which rows belong together; if not, the row's group is its picture alone


@dataclass(slots=True)
class Item:
    """A sample whose picture has not been opened yet. Workers do that, in parallel."""

    sample: Sample
    picture: str | Callable[[Sample], bytes]  # an absolute path, or a renderer that also fills in the labels
    normalised: bool = False  # joints_px and box_px are shares of the picture's width and height
    labelled_size: tuple[int, int] | None = None  # the width and height that the labels were made for
    apply_exif: bool = True  # the labels follow the EXIF orientation, as viewers do
    moment: Moment | None = None  # by default, the sample's frame


@dataclass(frozen=True, slots=True)
class Skip:
    reason: str
    source: str = ""


@dataclass(frozen=True)
class Origin:
    format: str
    licence: str
    credit: str = ""
    synthetic: bool = False
    labelled_by: str | None = None  # the model that made the labels
    labeller_licence: str | None = None
