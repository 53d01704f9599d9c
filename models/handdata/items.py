"""What a reader hands to ingest."""

from collections.abc import Callable
from dataclasses import dataclass

from handdata.sample import Sample


@dataclass(slots=True)
class Item:
    """A sample whose picture has not been opened yet. Workers do that, in parallel."""

    sample: Sample
    picture: str | Callable[[Sample], bytes]  # an absolute path, or a renderer that also fills in the labels
    normalised: bool = False  # joints_px and box_px are shares of the picture's width and height
    labelled_size: tuple[int, int] | None = None  # the width and height that the labels were made for
    apply_exif: bool = True  # the labels follow the EXIF orientation, as viewers do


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
