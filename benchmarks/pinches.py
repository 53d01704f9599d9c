"""Which fingertip a model puts nearest the thumb's, how near, and its contact flags, in a video's known pinches.

python benchmarks/pinches.py MODEL one-hand.mp4 index:312-331 middle:361-379 ring:411-425 little:452-473
"""

import argparse
import time
from itertools import groupby
from pathlib import Path

import numpy as np

import handspan
from handcore import drawing
from handcore.camera import Camera
from handcore.crop import Crop
from handcore.hand import Hand
from handcore.images import encode_png
from handcore.skeleton import FINGERS, TIPS, tight_box
from handdata import sheets
from handspan.evaluation.tables import Table
from handspan.media.video import open_video

_PICTURED = 6  # frames of each pinch


def pinch(text: str) -> tuple[str, range]:
    finger, _, frames = text.partition(":")
    first, last = map(int, frames.split("-"))
    return FINGERS[FINGERS.index(finger, 1)], range(first, last + 1)


def tile(rgb: np.ndarray, hand: Hand, text: str) -> np.ndarray:
    crop = Crop.around(tight_box(hand.joints_px), Camera.assumed(*rgb.shape[1::-1]), sheets.TILE)
    pixels = crop.pixels(rgb)
    drawing.draw_skeleton(pixels, crop.to_crop_px(hand.joints_px))
    return sheets.caption(pixels, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("video")
    parser.add_argument("pinches", nargs="+", type=pinch, metavar="FINGER:FIRST-LAST")
    parser.add_argument("--sheet", type=Path, help="a PNG of some frames of each pinch")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    tracker = handspan.load(options.model, threads=options.threads).tracker(max_hands=1)
    pictured = {frames[at] for _, frames in options.pinches for at in sheets.evenly(_PICTURED, len(frames))}
    gaps_mm, touching, identities, seconds, tiles = {}, {}, set(), [], []
    with open_video(options.video) as video:
        for frame in video:
            start = time.perf_counter()
            hands = tracker.update(frame.rgb, frame.time_s)
            seconds.append(time.perf_counter() - start)
            for hand in hands:
                identities.add(hand.track_id)
                gaps = np.linalg.norm(hand.joints_mm[list(TIPS[1:])] - hand.joints_mm[TIPS[0]], axis=1)
                gaps_mm[frame.number] = gaps
                touching[frame.number] = next((finger for finger, touches in hand.contact.items() if touches), None)
                if frame.number in pictured:
                    tiles.append(
                        tile(frame.rgb, hand, f"{frame.number}: {FINGERS[1 + gaps.argmin()]} {gaps.min():.0f} mm")
                    )
    lines = []
    for finger, frames in options.pinches:
        gaps, at = np.array([gaps_mm.get(number, np.full(4, np.inf)) for number in frames]), FINGERS.index(finger) - 1
        nearest = int(((gaps.argmin(axis=1) == at) & np.isfinite(gaps[:, at])).sum())
        flags = [touching.get(number) for number in frames]
        contact = [flags.count(finger), len(flags) - flags.count(finger) - flags.count(None)]
        lines.append([finger, len(frames), nearest, float(np.median(gaps[:, at])), float(gaps[:, at].min()), *contact])
    header = ["pinch", "frames", "nearest", "median_gap_mm", "least_gap_mm", "in contact", "another in contact"]
    print(Table(header, lines).markdown())
    runs = ((finger, list(numbers)) for finger, numbers in groupby(touching, touching.get) if finger)
    print("contacts:", ", ".join(f"{finger} {numbers[0]}-{numbers[-1]}" for finger, numbers in runs))
    rate = 1 / np.mean(seconds)
    print(f"{len(gaps_mm)} of {len(seconds)} frames, {len(identities)} identities, {rate:.0f} frames a second")
    if options.sheet:
        options.sheet.write_bytes(encode_png(sheets.sheet(tiles, _PICTURED)))


if __name__ == "__main__":
    main()
