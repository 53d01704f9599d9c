"""Skeletons and meshes over pictures."""

from collections.abc import Sequence

import cv2
import numpy as np

from handcore.hand import Hand
from handcore.skeleton import BONES, known, tight_box, unit
from handcore.surface import face_areas

# Thumb to little finger, told apart with any colour vision.
FINGER_COLOURS = ((213, 94, 0), (240, 228, 66), (0, 178, 125), (86, 180, 233), (204, 121, 167))
SIDE_COLOURS = {"left": (134, 197, 244), "right": (255, 190, 120), "unknown": (220, 220, 220)}  # of meshes
WHITE = (255, 255, 255)
_MESH_OPACITY = 0.85
_SUBPIXEL_BITS = 4


def draw_skeleton(image: np.ndarray, joints_px: np.ndarray, *, faint: bool = False) -> None:
    """Draws the known joints in place: a colour per finger, or thin and white if `faint`."""
    drawn = known(joints_px) & (np.abs(joints_px) < 1e5).all(axis=1)
    if not drawn.any():
        return
    width = 1 if faint else max(2, round(np.ptp(joints_px[drawn], axis=0).max() / 90))
    points = np.round(np.where(drawn[:, None], joints_px, 0) * 2**_SUBPIXEL_BITS).astype(int).tolist()
    for index, (parent, child) in enumerate(BONES):
        colour = WHITE if faint else FINGER_COLOURS[index // 4]
        if drawn[parent] and drawn[child]:
            cv2.line(image, points[parent], points[child], colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        for joint, fill in ((parent, WHITE if parent == 0 else colour), (child, colour)):
            if drawn[joint]:
                radius = (width + 1) << _SUBPIXEL_BITS
                cv2.circle(image, points[joint], radius, fill, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_mesh(image: np.ndarray, hand: Hand) -> None:
    """Draws the fitted surface in place, lit from the camera and a little from above."""
    mesh = hand.mesh()
    points_px, normals = hand.to_px(mesh.vertices_mm), unit(face_areas(mesh))
    low, high = np.clip(np.add(tight_box(points_px), (-2, -2, 3, 3)).reshape(2, 2), 0, image.shape[1::-1]).astype(int)
    region = image[low[1] : high[1], low[0] : high[0]]
    if not (region.size and np.abs(points_px).max() < 1e5):
        return
    corners = mesh.vertices_mm[mesh.faces[:, 0]]
    facing = -np.vecdot(normals, unit(corners))
    [front] = np.nonzero(facing > 0)
    front = front[np.argsort(-corners[front, 2])]
    shades = (255 * np.clip(0.3 + 0.6 * facing - 0.2 * normals[:, 1], 0.1, 1))[front].tolist()
    shaded = np.zeros(region.shape[:2], np.uint8)
    outlines = np.round((points_px - low) * 2**_SUBPIXEL_BITS).astype(np.int32)[mesh.faces[front]]
    for outline, shade in zip(outlines, shades, strict=True):
        cv2.fillConvexPoly(shaded, outline, shade, cv2.LINE_8, _SUBPIXEL_BITS)
    share = cv2.blur((shaded > 0) * np.float32(_MESH_OPACITY), (2, 2))
    colours = cv2.transform(cv2.blur(shaded, (2, 2)), np.array(SIDE_COLOURS[hand.side])[:, None] / 255)
    region[:] = cv2.blendLinear(colours, region, share, 1 - share)


def with_hands(image: np.ndarray, hands: Sequence[Hand], mesh: bool = False) -> np.ndarray:
    """A copy with each hand's skeleton or its mesh, and a tracked hand's number and side."""
    canvas, scale = image.copy(), max(max(image.shape) / 1400, 0.4)
    for hand in sorted(hands, key=lambda hand: -hand.wrist_mm[2]):
        if mesh:
            draw_mesh(canvas, hand)
        else:
            draw_skeleton(canvas, hand.joints_px)
        if hand.track_id is not None:
            corner = np.clip(hand.joints_px.min(axis=0) - (0, 8), (0, 24 * scale), image.shape[1::-1]).astype(int)
            label = (f"{hand.track_id} {hand.side}", corner.tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale)
            cv2.putText(canvas, *label, (0, 0, 0), round(6 * scale), cv2.LINE_AA)
            cv2.putText(canvas, *label, WHITE, max(round(2 * scale), 1), cv2.LINE_AA)
    return canvas
