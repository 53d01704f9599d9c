"""The validation split that ingest carves, and what `data check` sees across splits."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from handspan.readers import reader_for
from handspan.store.splits import Carver
from helpers import ingested, picture, right_hand, store, write
from trees import project

PX = project(right_hand()).round(2).tolist()


def table(folder, records):
    return write(folder / "labels.jsonl", "\n".join(json.dumps({"joints_px": PX} | record) for record in records))


def carved(folder, records):
    """The samples, without opening a picture."""
    for record in records:
        write(folder / record["image"], b"")
    items, carver = list(reader_for("table").read(table(folder, records))), Carver()
    for item in items:
        carver.see(item)
    validation = carver.validation()
    for item in items:
        validation.place(item)
    groups = [{item.sample.group for item in items if item.sample.split == split} for split in ("train", "val")]
    assert not groups[0] & groups[1]
    return [item.sample for item in items]


def held_out(folder, records):
    return {sample.source for sample in carved(folder, records) if sample.split == "val"}


@pytest.mark.parametrize(
    "name",
    [
        "frame{}.jpg".format,
        "clip/{:04d}_1920x1080.png".format,
        lambda frame: f"{1700000000 + frame * 0.033:.3f}.jpg",
        lambda frame: f"{frame * 2654435761 % 2**32:08x}-frame_{frame}.jpg",
        lambda frame: f"clip_mp4-{frame}_jpg.rf.{frame * 2654435761 % 2**32:08x}.jpg",
    ],
)
@pytest.mark.parametrize("fields", [{}, {"subject": "ann"}, {"track": 1}])
def test_a_single_clip_gives_its_last_frames(tmp_path, name, fields):
    numbered = [{"frame": frame} if "track" in fields else {} for frame in range(100)]
    records = [{"image": name(frame), **fields, **numbered[frame]} for frame in range(100)]
    held = held_out(tmp_path, records[::-1])
    assert 5 <= len(held) <= 35
    assert held == {record["image"] for record in records[-len(held) :]}


@pytest.mark.parametrize("name", ["take{}/{}.jpg", "take{}_{}.jpg"])
@pytest.mark.parametrize("takes", [3, 20])
def test_several_clips_stay_whole(tmp_path, name, takes):
    clips = [{name.format(take, frame) for frame in range(15)} for take in range(takes)]
    held = held_out(tmp_path, [{"image": image} for clip in clips for image in clip])
    assert 0.05 <= len(held) / (15 * takes) <= 0.35
    assert all(clip <= held or not clip & held for clip in clips)


def test_a_long_clip_beside_a_short_one_is_not_held_out_whole(tmp_path):
    records = [{"image": f"{clip}/{n}.jpg"} for clip, frames in (("long", 100), ("short", 2)) for n in range(frames)]
    assert {name for name in held_out(tmp_path, records) if "long" in name} == {f"long/{n}.jpg" for n in range(90, 100)}


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("takes", [1, 4])
def test_cameras_and_hands_of_one_moment_stay_together(tmp_path, tracked, takes):
    records = [
        {"image": f"take{take}/cam{camera}/{frame}.jpg", "frame": frame}
        | ({"track": f"{take}{camera}{hand}"} if tracked else {})
        for take, camera, hand, frame in np.ndindex(takes, 2, 2, 20)
    ]
    samples = carved(tmp_path, records)
    moments = [{(s.source[:5], s.frame) for s in samples if s.split == split} for split in ("train", "val")]
    assert all(moments)
    assert not moments[0] & moments[1]


def test_unrelated_photos_are_drawn_from_all_over(tmp_path):
    names = sorted(f"{a}{b}.jpg" for a in "ghijklmnop" for b in "ghijklmnopqrstuvwxyz")
    held = held_out(tmp_path, [{"image": name} for name in names])
    assert 10 <= len(held) <= 35
    assert len({name[0] for name in held}) >= 5


def test_a_stated_split_is_kept_and_its_near_duplicates_are_reported(tmp_path, cli):
    rng, scene = np.random.default_rng(0), np.array(Image.open(picture(tmp_path / "scene.png")))

    def check(frame_of):
        for number in range(12):
            Image.fromarray(frame_of(number)).save(tmp_path / f"{number}.jpg")
        records = [{"image": f"{number}.jpg", "split": ("train", "val")[number % 2]} for number in range(12)]
        assert ingested("table", table(tmp_path, records)).manifest.counts == {"train": 6, "val": 6}
        code, out, _ = cli("data", "check", "data", "--json")
        return code, next(one for one in json.loads(out)["checks"] if one["check"] == "near_duplicates")

    code, found = check(lambda number: np.roll(scene, number, axis=1))
    assert (code, found["flagged"]) == (1, 6)
    assert "1.jpg (val) and " in found["message"]
    _, found = check(lambda number: np.roll(scene, rng.integers(480, size=2), axis=(0, 1)))
    assert (found["verdict"], found["judged"]) == ("passed", 6)


def test_ingest_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    picture(tmp_path / "a.jpg")
    first = ingested("table", table(tmp_path, [{"image": "a.jpg"}]))
    assert not first.folder.create("versions/1.json", b"other")
    assert store().open("data").manifest == first.manifest
