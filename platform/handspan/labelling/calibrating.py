"""The work of `handspan calibrate`. Each way gives the cameras, and a line of facts about each."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from handcore.calibration import Calibration
from handcore.errors import InputError
from handcore.predictor import Predictor
from handspan.env.console import say
from handspan.inference.sightings import watch
from handspan.labelling.bundle import calibrated
from handspan.labelling.chessboard import corners_in, from_chessboard
from handspan.labelling.lenses import lenses_for
from handspan.media.footage import Recording, footage_of, recording_of, rig_footage
from handspan.media.inputs import find_sources

_MOMENTS = 600  # with a hand in two cameras

Result = tuple[list[Calibration], list[dict[str, Any]]]


def rig_at(folder: str, intrinsics: Sequence[str]) -> Recording:
    if len(found := rig_footage(folder)) < 2:
        raise InputError(
            f"{folder} is not a rig: give a folder with a video, or a folder of pictures, for each of two cameras or "
            "more. For one camera's intrinsics, add --chessboard"
        )
    return recording_of(folder, list(found.values()), lenses_for(list(found), intrinsics, folder))


def poses(predictor: Predictor, recording: Recording, hand_length_mm: float | None, sync: bool) -> Result:
    [sightings] = watch(predictor, recording, _MOMENTS, _MOMENTS)
    found = calibrated(recording.cameras, sightings, float(recording.rate), hand_length_mm, sync)
    if not hand_length_mm:
        say(f"the scale is that of a hand of {found.hand_length_mm:.0f} mm, as the model sees it. Give --hand-length")
    if not found.synced:
        say("the hand moved too little to show clearly when each camera started. Wave it further, and faster")
    facts = [
        {
            **{"camera": one.name, "hands": hands, "miss_mm": miss_mm},
            **{"distance_mm": float(np.linalg.norm(one.centre)), "time_offset_s": one.time_offset_s},
        }
        for one, hands, miss_mm in zip(found.cameras, found.hands, found.misses_mm, strict=True)
    ]
    return found.cameras, facts


def lenses(source: str, chessboard: str, fisheye: bool, several: bool) -> Result:
    """Of a rig's cameras, or of the one whose video or pictures `source` is."""
    corners, found = corners_in(chessboard), rig_footage(source) or {PurePosixPath(source).stem: find_sources([source])}
    if len(found) > 1 and not several:
        raise InputError(f"{source} has {len(found)} cameras, and OpenCV's files hold one: give --out a .toml file")
    footage = footage_of(source, list(found.values()))
    results = [from_chessboard(name, own, corners, fisheye) for name, own in zip(found, footage, strict=True)]
    facts = [
        {"camera": one.name, "views": views, "error_px": error_px}
        | dict(zip(("fx", "fy", "cx", "cy"), one.camera.intrinsics, strict=True))
        for one, error_px, views in results
    ]
    return [one for one, _, _ in results], facts
