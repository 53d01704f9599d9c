"""MediaPipe's hands as a predictions file. It needs no Handspan, so it runs in MediaPipe's own environment.

    handspan data dump rhd --pictures pictures/ > rows.jsonl
    python mediapipe_predictions.py rows.jsonl > mediapipe.jsonl
    handspan evaluate mediapipe.jsonl builtin --data rhd

For another tool, change `hands_in`.
"""

import argparse
import json

import cv2
import mediapipe
import numpy as np

CROP_PX = 320


def hands_in(finder, rgb):
    """Each hand's joints in pixels and in millimetres, and its side."""
    result = finder.process(rgb)
    found = (result.multi_hand_landmarks, result.multi_hand_world_landmarks, result.multi_handedness)
    for flat, world, side in zip(*(one or () for one in found), strict=True):
        yield (
            np.array([(point.x, point.y) for point in flat.landmark]) * rgb.shape[1::-1] - 0.5,
            np.array([(point.x, point.y, point.z) for point in world.landmark]) * 1000,
            "right" if side.classification[0].label == "Left" else "left",  # it expects a mirrored picture
        )


def camera_of(row):
    width, height = row["size"]
    focal = max(width, height) / 2 / np.tan(np.radians(30))
    fx, fy, cx, cy = row["intrinsics"] or (focal, focal, (width - 1) / 2, (height - 1) / 2)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def facing(camera, point_px):
    """The rotation that turns the camera towards a pixel. MediaPipe's 3D joints have the turned camera's axes."""
    x, y, _ = np.linalg.solve(camera, [*point_px, 1])
    return cv2.Rodrigues(np.array([y, -x, 0]) * np.arctan(np.hypot(x, y)) / max(np.hypot(x, y), 1e-9))[0]


def in_the_box(finder, rgb, row, margin):
    """The hand nearest the middle of a crop round the row's box, unless it lies outside the box."""
    camera, box = camera_of(row), np.reshape(row["box_px"], (2, 2))
    turn = facing(camera, box.mean(axis=0))
    turned = turn @ np.linalg.inv(camera)
    focal = CROP_PX / margin / np.ptp(cv2.perspectiveTransform(box[None], turned)[0], axis=0).max()
    middle = (CROP_PX - 1) / 2
    to_crop = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]]) @ turned

    def off_centre(hand):
        return np.abs((hand[0].min(axis=0) + hand[0].max(axis=0)) / 2 - middle).max()

    hands = sorted(hands_in(finder, cv2.warpPerspective(rgb, to_crop, (CROP_PX, CROP_PX))), key=off_centre)
    for px, mm, side in hands[:1]:
        if off_centre([px]) <= CROP_PX / margin / 2:
            yield cv2.perspectiveTransform(px[None], np.linalg.inv(to_crop))[0], mm @ turn, side


def in_the_picture(finder, rgb, row):
    for px, mm, side in hands_in(finder, rgb):
        yield px, mm @ facing(camera_of(row), px.mean(axis=0)), side


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=argparse.FileType(), help="what `handspan data dump --pictures` printed")
    parser.add_argument("--margin", type=float, default=3, help="a crop's side, in box sides")
    parser.add_argument("--whole", action="store_true", help="use no boxes, for --protocol whole")
    options, seen = parser.parse_args(), set()
    settings = {"max_num_hands": 8} if options.whole else {"max_num_hands": 2, "min_detection_confidence": 0.3}
    with mediapipe.solutions.hands.Hands(static_image_mode=True, **settings) as finder:
        for row in map(json.loads, options.rows):
            if options.whole and row["image"] in seen:
                continue
            seen.add(row["image"])
            rgb = cv2.cvtColor(cv2.imread(row["image"]), cv2.COLOR_BGR2RGB)
            found = in_the_picture(finder, rgb, row) if options.whole else in_the_box(finder, rgb, row, options.margin)
            hands = [{"joints_px": px.tolist(), "joints_mm": mm.tolist(), "side": side} for px, mm, side in found]
            line = {key: row[key] for key in ("image" if options.whole else "id", "data")}
            print(json.dumps(line | {"model": f"MediaPipe {mediapipe.__version__}", "hands": hands}))


if __name__ == "__main__":
    main()
