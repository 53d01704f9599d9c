"""A rig's footage, moment by moment. Each frame's grey says which instant it shows."""

from dataclasses import replace

import av
import numpy as np
import pytest

from handcore.errors import InputError
from handspan.media.footage import find_rig
from handspan.media.video import open_video
from helpers import picture, write
from rigs import CAMERAS, FPS, film


def greys(instants):
    return [np.full((48, 64, 3), 5 * instant, np.uint8) for instant in instants]


def instants(recording, *stretch):
    moments = recording.moments(*stretch)
    return {one.number: [frame and round(frame.rgb.mean() / 5) for frame in one.frames] for one in moments}


def test_videos_that_start_late_or_drop_frames_stay_in_step(tmp_path):
    kept = [at for at in range(40) if at not in (5, 6, 31)]
    film(tmp_path / "cam0.mp4", greys(kept), [at / FPS for at in kept])
    film(tmp_path / "cam1.mp4", greys(range(3, 44)))
    rig = find_rig(str(tmp_path), [CAMERAS[0], replace(CAMERAS[1], time_offset_s=0.31), CAMERAS[2]])
    wanted = {at: [at if at in kept else None, at if at >= 3 else None] for at in range(44)}
    assert instants(rig) == wanted
    assert instants(rig, 0, 25) | instants(rig, 25, 32) | instants(rig, 32) == wanted
    assert rig.cameras[0].camera.fx == pytest.approx(CAMERAS[0].camera.fx / 10)


def test_pictures_are_matched_by_their_numbers_and_a_bad_one_is_dropped(tmp_path):
    for camera, numbers in enumerate([(5, 10, 15, 20), (5, 15, 20, 25)]):
        for number in numbers:
            picture(tmp_path / f"cam{camera}/take2_{number}_cam{camera}.png", (64, 48), 5 * number)
    write(tmp_path / "cam1/take2_20_cam1.png", b"broken")
    found = list(instants(find_rig(str(tmp_path), CAMERAS)).values())
    assert found == [[5, 5], [10, None], [15, 15], [20, None], [None, 25]]


def test_pictures_with_unrelated_numbers_are_matched_in_order(tmp_path):
    for camera, first in enumerate((100, 8871)):
        for at in range(3):
            picture(tmp_path / f"cam{camera}/IMG_{first + at}.png", (64, 48), 5 * at)
    assert instants(find_rig(str(tmp_path), CAMERAS)) == {at: [at, at] for at in range(3)}


def test_two_takes_in_one_folder_are_refused(tmp_path):
    for name in ("a-cam0", "b-cam0", "a-cam1"):
        film(tmp_path / f"{name}.mp4", greys([0]))
    with pytest.raises(InputError, match="a-cam0 and b-cam0 for the camera cam0"):
        find_rig(str(tmp_path), CAMERAS)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "libx264")]
)
def test_a_seek_gives_the_frames_that_playing_does(tmp_path, name, codec):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, 25, options={"g": "12"})
        stream.height, stream.width = 48, 64
        for rgb in [*greys([*range(50), *range(10)]), None]:
            container.mux(stream.encode(None if rgb is None else av.VideoFrame.from_ndarray(rgb, format="rgb24")))

    def since(start_s):
        with open_video(str(tmp_path / name)) as video:
            return [(one.number, round(one.time_s, 3), one.rgb.mean()) for one in video.since(start_s)]

    assert since(1.5) == since(0)[38:]
    assert since(9) == []
