"""`handspan predict` on video files."""

import csv
import json
import struct
from contextlib import nullcontext
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import handspan
import puppets
from handcore.drawing import FINGER_COLOURS
from handcore.errors import InputError
from handcore.images import encode_png
from handspan.env.location import Location
from handspan.inference.writers import JsonLines
from handspan.media.inputs import find_sources
from handspan.media.video import open_video
from helpers import write
from limits import files_up_to
from puppets import RED, frame

FRAMES = [frame((RED, 100 + 4 * at, 120)) for at in range(45)]


@pytest.fixture(autouse=True)
def model(monkeypatch):
    monkeypatch.setattr(handspan, "load", lambda *_, **__: puppets.predictor())
    monkeypatch.setattr("handspan.inference.predicting.on_onnx", lambda predictor, _: predictor)


def filmed(path, frames=FRAMES, times_ms=None, codec="libx264", sound_s=0, aspect=None, rate=25, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, options={"g": "10"}, bit_rate=2_000_000)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000 if times_ms else 25)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        sound = container.add_stream("aac", 8000, layout="mono") if sound_s else None
        for at, rgb in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            picture.pts = times_ms[at] if times_ms else at
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode(None))
    return path


def frames_of(path):
    with open_video(str(path)) as video:
        return list(video)


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_video_gives_a_line_for_each_frame_an_overlay_and_a_bvh_file(cli, tmp_path):
    times_ms = np.cumsum([0, *[20, 70, 33, 41] * 11]).tolist()
    clip, out = filmed(tmp_path / "a: b.MP4", times_ms=times_ms), tmp_path / "out"
    code, text, log = cli("predict", "m", clip, "--json", "--out", out / "a.csv", "--overlays", out, "--bvh", out)
    lines = lines_of(text)
    assert code == 0, log
    assert "45/45" in log
    assert [(line["frame"], round(1000 * line["time_s"])) for line in lines] == list(enumerate(times_ms))
    assert {(hand["track_id"], hand["side"]) for line in lines for hand in line["hands"]} == {(1, "right")}

    rows = list(csv.DictReader((out / "a.csv").read_text().splitlines()))
    assert [(row["frame"], row["track_id"]) for row in rows] == [(str(at), "1") for at in range(45)]
    assert float(rows[9]["ring_pip_flexion_deg"]) == lines[9]["hands"][0]["angles_deg"]["ring_pip_flexion"]
    assert float(rows[9]["rotation_13"]) == lines[9]["hands"][0]["wrist_rotation"][0][2]

    drawn = frames_of(out / "a: b.MP4.overlay.mp4")
    assert [round(1000 * one.time_s) for one in drawn] == times_ms
    x, y = np.round(lines[30]["hands"][0]["joints_px"][20]).astype(int)
    assert np.abs(drawn[30].rgb[y, x].astype(int) - FINGER_COLOURS[4]).max() < 60
    assert (out / "a: b.MP4.1-right.bvh").read_text().startswith("HIERARCHY")


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mov", {"sound_s": 4}),
        ("a.mkv", {"sound_s": 4}),
        ("a.webm", {"codec": "libvpx"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.ts", {}),
        ("a.flv", {}),
        ("a.h264", {}),
        ("a.m2v", {"codec": "mpeg2video"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("narrow.mp4", {"frames": [one[:, ::2] for one in FRAMES], "aspect": Fraction(2)}),
    ],
)
def test_every_kind_of_file_gives_the_same_frames(name, how, tmp_path):
    frames = frames_of(filmed(tmp_path / name, **how))
    assert [one.time_s for one in frames] == pytest.approx(np.arange(45) / 25)
    assert np.abs(frames[30].rgb.astype(int) - FRAMES[30]).mean() < 3


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("matrix", "turns"), [((1, 0, 0, 1), 0), ((0, 1, -1, 0), 1), ((-1, 0, 0, -1), 2), ((0, -1, 1, 0), 3)]
)
def test_a_phones_video_is_turned_and_mirrored_as_it_says(matrix, turns, mirrored, tmp_path):
    shown = FRAMES[0].copy()
    shown[:40] = 255
    data = filmed(tmp_path / "a.mp4", [np.rot90(shown[:, ::-1] if mirrored else shown, turns)] * 2).read_bytes()
    at, (a, b, c, d) = data.index(b"tkhd") + 44, (value << 16 for value in matrix)
    a, c = (-a, -c) if mirrored else (a, c)
    path = write(tmp_path / "b.mp4", data[:at] + struct.pack(">5i", a, b, 0, c, d) + data[at + 20 :])
    assert np.abs(frames_of(path)[0].rgb.astype(int) - shown).mean() < 3


def test_hdr_skin_has_the_colour_that_it_has_in_a_photo(tmp_path):
    skin = np.array([225, 170, 140])
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    power = (to_bt2020 @ ((skin / 255 + 0.055) / 1.055) ** 2.4 * 203 / 10_000) ** 0.1593017578125
    red, green, blue = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375  # PQ
    luma = 0.2627 * red + 0.6780 * green + 0.0593 * blue
    levels = (64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746)
    with av.open(str(tmp_path / "pq.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=64, pix_fmt="yuv420p10le")
        codec, picture = stream.codec_context, av.VideoFrame(64, 64, "yuv420p10le")
        codec.color_trc, codec.color_primaries, codec.colorspace, codec.color_range = 16, 9, 9, 1
        for plane, level in zip(picture.planes, levels, strict=True):
            plane.update(np.full(plane.buffer_size // 2, round(level), "<u2"))
        container.mux(stream.encode(picture) + stream.encode(None))
    assert frames_of(tmp_path / "pq.mkv")[0].rgb[32, 32].tolist() == pytest.approx(skin, abs=12)


def test_the_rate_of_a_browsers_recording_is_not_its_clocks(tmp_path):
    times_ms = np.cumsum([0, *[30, 39, 33, 34] * 11]).tolist()
    with open_video(str(filmed(tmp_path / "a.webm", times_ms=times_ms, codec="libvpx", rate=1000))) as video:
        assert 1 / video.rate == pytest.approx(0.034, abs=0.001)
        assert [round(1000 * one.time_s) for one in video] == times_ms


@pytest.mark.parametrize(("start_ms", "step"), [(0, 1), (0, 2), (3_600_000, 1)])
def test_streams_joined_end_to_end_play_through(tmp_path, start_ms, step):
    later = [one[::step, ::step] for one in FRAMES]
    second = filmed(tmp_path / "b.ts", later, [start_ms + 40 * at for at in range(45)]).read_bytes()
    frames = frames_of(write(tmp_path / "ab.ts", filmed(tmp_path / "a.ts").read_bytes() + second))
    assert [one.time_s for one in frames] == pytest.approx(np.arange(90) / 25)
    assert np.abs(frames[-1].rgb.astype(int) - later[-1]).mean() < 3


def test_a_gif_or_a_file_without_a_suffix_is_a_video_if_it_moves(tmp_path, cli):
    first, *rest = map(Image.fromarray, FRAMES[:10])
    first.save(tmp_path / "moving.gif", save_all=True, append_images=rest, duration=100)
    first.save(tmp_path / "still.gif")
    first.save(tmp_path / "photo", "MPO", save_all=True, append_images=rest[:1])
    filmed(tmp_path / "a.mp4").rename(tmp_path / "download")
    names = ("moving.gif", "still.gif", "photo", "download")
    assert [one.video for one in find_sources([str(tmp_path / name) for name in names])] == [True, False, False, True]
    lines = lines_of(cli("predict", "m", tmp_path / "moving.gif", "--json")[1])
    assert [line["time_s"] for line in lines] == pytest.approx(np.arange(10) / 10)


@pytest.mark.parametrize("kept", [0.5, 0.9])
@pytest.mark.parametrize(
    ("name", "how"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mpeg4"})]
)
def test_a_truncated_video_keeps_its_frames_and_says_where_it_broke(name, how, kept, cli, tmp_path):
    data, out = filmed(tmp_path / name, **how).read_bytes(), tmp_path / "out"
    cut, picture = (
        write(tmp_path / name, data[: int(kept * len(data))]),
        write(tmp_path / "b.png", encode_png(FRAMES[0])),
    )
    code, _, error = cli("predict", "m", cut, picture, "--out", out / "a.jsonl", "--overlays", out, "--bvh", out)
    *whole, broken, after = lines_of((out / "a.jsonl").read_text())
    assert code == 2
    assert 10 < len(whole) < 45
    assert len(after["hands"]) == 1
    assert f"after frame {len(whole) - 1}, at {(len(whole) - 1) / 25:.2f} s" in broken["error"]
    assert broken["error"] in error
    assert len(frames_of(out / f"{name}.overlay.mp4")) == len(whole)
    assert f"Frames: {len(whole)}\n" in (out / f"{name}.1-right.bvh").read_text()


def test_frames_after_a_damaged_one_are_still_read(tmp_path):
    path = filmed(tmp_path / "a.mp4")
    with av.open(str(path)) as container:
        start = list(container.demux(video=0))[19].pos
    data, frames = path.read_bytes(), []
    write(path, data[:start] + b"\xff" * 8 + data[start + 8 :])
    with open_video(str(path)) as video, pytest.raises(InputError, match="1 of its frames could not be decoded"):
        frames.extend(video)
    assert (len(frames), frames[-1].time_s) == (44, pytest.approx(44 / 25))


def test_what_is_no_video_is_named(cli, tmp_path):
    whole = filmed(tmp_path / "whole.mp4")
    for data in (b"", b"words", whole.read_bytes()[:3000], b"ffconcat version 1.0\nfile whole.mp4\n"):
        code, _, error = cli("predict", "m", write(tmp_path / "a.mp4", data))
        assert code == 2, error
        assert "a.mp4: not a video" in error
    code, _, error = cli("predict", "m", "webcam:9999")
    assert code == 2, error
    assert "webcam cannot be opened" in error


def test_a_summary_names_each_track_and_a_video_on_s3_is_read(s3, cli, tmp_path):
    Location("s3://hands/clips").write("a.mp4", filmed(tmp_path / "a.mp4").read_bytes())
    code, text, _ = cli("predict", "m", "s3://hands/clips", "--mirrored")
    assert (code, text) == (0, "s3://hands/clips/a.mp4: 45 frames; track 1, a left hand, in 45\n")


def test_only_a_short_clip_under_a_photos_name_is_left_out(tmp_path):
    for name in ("photos/a.jpg", "photos/long.jpg", "photos/c.mov", "clips/b.mov", "clips/b.mov.overlay.mp4"):
        write(tmp_path / name, b"")
    filmed(tmp_path / "photos/a.mov", FRAMES[:2])
    filmed(tmp_path / "photos/long.mov", FRAMES[:3], [0, 5000, 10_000])
    sources = find_sources([str(tmp_path / "photos"), str(tmp_path / "clips"), "WebCam", "/dev/video2"])
    assert [source.uri.removeprefix(f"{tmp_path}/") for source in sources] == [
        "photos/a.jpg",
        "photos/c.mov",
        "photos/long.jpg",
        "photos/long.mov",
        "clips/b.mov",
        "webcam:0",
        "webcam:2",
    ]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def stop_at(monkeypatch, number):
    """Ctrl-C, as that frame is written."""
    real = JsonLines.write

    def stopping(self, outcome):
        if outcome.frame == number:
            raise KeyboardInterrupt
        real(self, outcome)

    monkeypatch.setattr(JsonLines, "write", stopping)


@pytest.mark.parametrize(("fault", "exit_code"), [("Ctrl-C", 130), ("full disk", 1), ("damaged", 2), ("no video", 2)])
def test_earlier_results_stay_until_new_ones_are_complete(fault, exit_code, cli, tmp_path, monkeypatch):
    clip, out = filmed(tmp_path / "a.mkv", FRAMES[:20]), tmp_path / "out"
    command = ("predict", "m", clip, "--out", out / "a.jsonl", "--overlays", out, "--bvh", out)
    assert cli(*command)[0] == 0
    earlier, whole = files_in(out), clip.read_bytes()
    with monkeypatch.context() as patch, files_up_to(15_000) if fault == "full disk" else nullcontext():
        if fault == "Ctrl-C":
            stop_at(patch, 8)
        elif fault != "full disk":
            write(clip, whole[: len(whole) * 2 // 3] if fault == "damaged" else b"words")
        code, _, log = cli(*command)
    now = files_in(out)
    assert (code, {name: now[name] for name in earlier}) == (exit_code, earlier), log
    partials = now.keys() - earlier.keys()
    assert partials == {f"{name}.partial" for name in (["a.jsonl"] if fault == "no video" else earlier)}
    assert all(f"so far are in {out / name}" in log for name in partials), log
    assert 0 < len(lines_of(now["a.jsonl.partial"].decode())) < 20
    write(clip, whole)
    assert (cli(*command)[0], files_in(out).keys()) == (0, earlier.keys())


def test_ctrl_c_completes_a_webcams_files(cli, tmp_path, monkeypatch):
    clip, out = filmed(tmp_path / "a.mkv", FRAMES[:9]), tmp_path / "out"
    monkeypatch.setattr("handspan.inference.predicting.open_video", lambda _: open_video(str(clip)))
    stop_at(monkeypatch, 5)
    assert cli("predict", "m", "webcam:0", "--out", out / "a.jsonl", "--overlays", out)[0] == 0
    assert sorted(path.suffix for path in out.iterdir()) == [".jsonl", ".mp4"]
    assert len(lines_of((out / "a.jsonl").read_text())) == 5


def test_pictures_replace_earlier_results_unless_all_fail(cli, tmp_path):
    two = write(tmp_path / "a\x1b[2J.png", encode_png(frame((RED, 100, 120), (puppets.GREEN, 350, 120))))
    bad, out = write(tmp_path / "bad.png", b"words"), write(tmp_path / "a.jsonl", b"earlier")
    code, _, log = cli("predict", "m", two, bad, "--out", out, "--intrinsics", "0.8,1.6,0.5,0.5")
    assert (code, out.read_text(), "normalised" in log, "\x1b" in log) == (2, "earlier", True, False), log
    assert cli("predict", "m", two, bad, "--out", out, "--max-hands", 1)[0] == 2
    assert [len(line["hands"]) for line in lines_of(out.read_text())] == [1, 0]
    text = cli("predict", "m", two)[1]
    assert (text.count("wrist at"), r"a\x1b[2J.png" in text) == (2, True), text
