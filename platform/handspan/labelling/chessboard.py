"""One camera's intrinsics from footage of a chessboard, through OpenCV."""

import re
from contextlib import closing
from typing import Any

import cv2
import numpy as np

from handcore.calibration import Calibration
from handcore.camera import Camera
from handcore.errors import InputError
from handspan.env.console import progress
from handspan.media.footage import Footage

_TRIED, _LEAST, _MOST = 150, 6, 40  # frames that are searched, and views that are used
_MOVED = 0.02  # of the picture's longer side, between two views
_LEAST_TILT_DEG = 12.0  # between the two boards that differ most
_MOST_ERROR = 0.003  # of the longer side
_SEARCH_PX = 1280


def corners_in(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,2})\s*[x*,\u00d7]\s*([0-9]{1,2})\s*", text.lower())
    if not match or min(int(match[1]), int(match[2])) < 3:
        raise InputError(f"--chessboard is the inner corners across and down, as 9x6, not {text!r:.80}")
    return int(match[1]), int(match[2])


def from_chessboard(
    name: str, footage: Footage, corners: tuple[int, int], fisheye: bool
) -> tuple[Calibration, float, int]:
    """The calibration, its root mean square error in pixels, and how many views it is from."""
    views, size = _views(name, footage, corners)
    if len(views) < _LEAST:
        raise InputError(
            f"{name} shows a chessboard of {corners[0]}x{corners[1]} inner corners in {len(views)} distinct views, and "
            f"{_LEAST} are needed. Count the corners where four squares meet, and move the board about the picture"
        )
    views = [views[at] for at in np.linspace(0, len(views) - 1, min(len(views), _MOST)).round().astype(int)]
    board = np.zeros((1, corners[0] * corners[1], 3), np.float32)
    board[0, :, :2] = np.mgrid[: corners[0], : corners[1]].T.reshape(-1, 2)
    boards, unknown = [board] * len(views), np.empty(0)
    try:
        if fisheye:
            model: Any = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2  # OpenCV 5 moved the flags
            flags = model.CALIB_RECOMPUTE_EXTRINSIC | model.CALIB_FIX_SKEW
            error_px, matrix, lens, turns, _ = cv2.fisheye.calibrate(boards, views, size, unknown, unknown, flags=flags)
        else:
            error_px, matrix, lens, turns, _ = cv2.calibrateCamera(boards, views, size, unknown, unknown)
    except cv2.error:
        raise InputError(
            f"{name}: OpenCV finds no lens for these views. Tilt the board, and show it near the edges"
        ) from None
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    if np.degrees(np.arccos(min(np.abs(normals @ normals.T).min(), 1))) < _LEAST_TILT_DEG:
        raise InputError(f"{name} shows the board at one angle, which leaves the focal length open: tilt it each way")
    if not error_px < _MOST_ERROR * max(size):
        advice = "Keep the board flat and sharp" + ("" if fisheye else ", or give --fisheye")
        raise InputError(f"{name}: the best lens misses the corners by {error_px:.1f} pixels. {advice}")
    return Calibration(name, Camera.of(matrix).with_lens(lens, fisheye), size), error_px, len(views)


def _views(name: str, footage: Footage, corners: tuple[int, int]) -> tuple[list[np.ndarray], tuple[int, int]]:
    total = round(footage.duration_s * footage.rate)
    views: list[np.ndarray] = []
    sizes = set()
    with closing(footage.frames()) as frames, progress(f"chessboard in {name}", total or None) as bar:
        for frame in frames:
            bar.update(frame.number + 1)
            if frame.number % (total // _TRIED + 1):
                continue
            sizes.add(size := (frame.rgb.shape[1], frame.rgb.shape[0]))
            points = _corners(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), corners)
            if points is not None and all(np.abs(points - one).max() > _MOVED * max(size) for one in views[-_MOST:]):
                views.append(points)
    if len(sizes) != 1:
        raise InputError(f"{name} has pictures of {len(sizes)} sizes: give those of one camera, held one way up")
    return views, sizes.pop()


def _corners(grey: np.ndarray, corners: tuple[int, int]) -> np.ndarray | None:
    """[1, N, 2]. They are found in a smaller copy, and refined in the picture."""
    scale = min(_SEARCH_PX / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, points = cv2.findChessboardCorners(small, corners, flags=flags)
    if not found:
        return None
    points = ((points.reshape(-1, 1, 2) + 0.5) / scale - 0.5).astype(np.float32)
    reach = max(int(np.linalg.norm(np.diff(points, axis=0), axis=-1).min() / 3), 2)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.001)
    return cv2.cornerSubPix(grey, points, (reach, reach), (-1, -1), until).reshape(1, -1, 2)
