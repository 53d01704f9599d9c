"""The cameras of rows that name a calibration file."""

from pathlib import Path

from handcore.calibration import Calibration
from handcore.camera import Camera
from handspan.media.calibrations import one_camera, read_calibrations
from handspan.media.photos import photo_size


class Calibrations:
    """Reads each file once."""

    def __init__(self) -> None:
        self._files: dict[Path, list[Calibration]] = {}

    def camera(self, file: Path, name: str | None, picture: Path) -> Camera:
        """Scaled to the picture. With no `name`, a rig's camera is the one that the picture or its folder names."""
        if file not in self._files:
            self._files[file] = read_calibrations(file)
        return one_camera(self._files[file], name, [str(picture)]).for_size(photo_size(picture)).camera
