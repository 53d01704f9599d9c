"""The work of `handspan calibrate`. Each way gives the cameras, and a line of facts about each."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from handcore.calibration import Calibration
from handcore.errors import InputError
from handcore.multiview import RigTracker
from handcore.predictor import Predictor
from handcore.skeleton import hand_length_of
from handspan.env.console import say
from handspan.inference.sightings import watch
from handspan.inference.syncing import followed
from handspan.labelling.bundle import calibrated
from handspan.labelling.chessboard import corners_in, from_chessboard
from handspan.labelling.lenses import lenses_for
from handspan.media.footage import Recording, footage_of, recording_of, rig_footage
from handspan.media.inputs import find_sources

_MOMENTS = 600  # with a hand in two cameras
_MEASURED_HANDS = 90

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
    cameras = found.cameras
    if hand_length_mm and (measured_mm := _hand_length_mm(predictor, replace(recording, cameras=tuple(cameras)))):
        cameras = [one.scaled(hand_length_mm / measured_mm) for one in cameras]
    if not hand_length_mm:
        say(f"the scale is that of a hand of {found.hand_length_mm:.0f} mm, as the model sees it. Give --hand-length")
    if not found.synced:
        say("the hand moved too little to show clearly when each camera started. Wave it further, and faster")
    facts = [
        {
            **{"camera": one.name, "hands": hands, "miss_mm": miss_mm},
            **{"distance_mm": float(np.linalg.norm(one.centre)), "time_offset_s": one.time_offset_s},
        }
        for one, hands, miss_mm in zip(cameras, found.hands, found.misses_mm, strict=True)
    ]
    return cameras, facts


def _hand_length_mm(predictor: Predictor, recording: Recording) -> float | None:
    """As `predict` will triangulate it, which is truer than each camera's own joints are. The surer half counts."""
    with closing(followed(RigTracker(predictor, recording.cameras), recording, sync=False)) as moments:
        seen = (hand for _, hands in moments for hand in hands if len(hand.cameras) > 1)
        hands = sorted(islice(seen, _MEASURED_HANDS), key=lambda hand: hand.score)
    return (
        float(np.median([hand_length_of(one.joints_world_mm) for one in hands[len(hands) // 2 :]])) if hands else None
    )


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
