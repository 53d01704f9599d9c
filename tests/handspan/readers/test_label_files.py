"""Label files as other tools write them."""

import io
import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from handcore.errors import InputError
from handcore.skeleton import FINGERS, JOINT_NAMES, known
from handdata.items import Item
from handspan.readers import reader_for
from helpers import ROOT, ingested, picture, right_hand, rows_of, samples_of, write
from trees import TIP_FIRST, project

SIZE = (640, 480)
MM = right_hand().round(2)
PX = project(MM).round(2)
OTHER = PX + 40
SEEN = np.c_[PX, np.full(21, 2)]
IN_ORDER = list(range(21))


def read(kind, source):
    """The items, and the skips as (reason, source)."""
    found = list(reader_for(kind).read(Path(source)))
    skips = [(one.reason, one.source) for one in found if not isinstance(one, Item)]
    return [one for one in found if isinstance(one, Item)], skips


@pytest.fixture
def folder(tmp_path):
    return picture(tmp_path / "mine/a.jpg").parent


def sheet(folder, *rows):
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    return write(folder / "labels.csv", "\n".join(lines))


def columns(points, names=JOINT_NAMES, axes="xy", pattern="{name}_{axis}"):
    return {
        pattern.format(name=name, axis=axis): value
        for name, point in zip(names, points, strict=True)
        for axis, value in zip(axes, point, strict=True)
    }


def coco(path, pictures=("a.jpg",), points=SEEN, names=(), **fields):
    images = [{"id": at, "file_name": name} for at, name in enumerate(pictures)]
    labels = [{"image_id": i["id"], "category_id": 1, "keypoints": np.ravel(points), **fields} for i in images]
    return write(path, {"images": images, "annotations": labels, "categories": [{"id": 1, "keypoints": names}]})


def yolo_line(points=SEEN, kind=0):
    return " ".join(map(str, [kind, 0.5, 0.5, 0.4, 0.4, *(points / (*SIZE, 1)).ravel()])) + "\n"


def yolo_pair(root, name, text=None, images="images", labels="labels"):
    picture(root / images / name)
    write((root / labels / name).with_suffix(".txt"), text or yolo_line())


def named(thumb, finger, wrist="wrist", pattern="{}_{}", fingers=FINGERS):
    return [wrist, *(pattern.format(f, part) for f in fingers for part in (finger if fingers.index(f) else thumb))]


NAMINGS = {
    "apple": named(("CMC", "MP", "IP", "Tip"), ("MCP", "PIP", "DIP", "Tip"), pattern="{}{}"),
    "thumb like a finger": named(*[("mcp", "pip", "dip", "tip")] * 2),
    "from zero": named("0123", "0123", pattern="{}{}"),
    "unity": named(*[("Proximal", "Intermediate", "Distal", "Tip")] * 2, "Root", "{} {}"),
    "webxr": named(
        ("metacarpal", "phalanx-proximal", "phalanx-distal", "tip"),
        ("phalanx-proximal", "phalanx-intermediate", "phalanx-distal", "tip"),
        pattern="{}-finger-{}",
    ),
    "joined capitals": [name.replace("_", "").upper() for name in JOINT_NAMES],
    "from one": [str(number) for number in range(1, 22)],
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_joint_names_set_the_order(folder, naming):
    order = np.random.default_rng(0).permutation(21)
    names = [NAMINGS[naming][joint] for joint in order]
    sheet(folder, {"image": "a.jpg"} | columns(PX[order], names))
    coco(folder / "labels.json", points=SEEN[order], names=names)
    for kind in ("table", "coco"):
        [item], _ = read(kind, folder)
        np.testing.assert_allclose(item.sample.joints_px, PX, err_msg=kind)


def test_names_that_are_not_recognised_are_named(folder, capsys):
    names = [*JOINT_NAMES[:3], "daumen", *JOINT_NAMES[4:]]
    [item], _ = read("coco", coco(folder / "labels.json", names=names))
    np.testing.assert_allclose(item.sample.joints_px, PX)
    assert "'daumen' taken by position" in capsys.readouterr().err
    with pytest.raises(InputError, match="'daumen' name no joint"):
        read("coco", coco(folder / "labels.json", names=names[::-1]))
    with pytest.raises(InputError, match="'daumen_x' names no joint"):
        read("table", sheet(folder, {"image": "a.jpg"} | columns(PX, names)))
    read("table", sheet(folder, {"image": "a.jpg", "elbow_x": 1, "elbow_y": 2, "mood": "ok"} | columns(PX)))
    assert "not used, in 1 of its rows: 'elbow_x', 'elbow_y', 'mood'" in capsys.readouterr().err


@pytest.mark.parametrize(("word", "seen", "hidden"), [("visibility", 2, 0), ("v", 1, 0), ("likelihood", 0.9, 0.01)])
def test_a_joint_that_was_not_seen_is_unknown(folder, word, seen, hidden):
    points = np.c_[PX, np.full(21, seen, float)]
    points[8] = (600, 5, hidden)
    sheet(folder, {"image": "a.jpg"} | columns(points, axes=("x", "y", word)))
    coco(folder / "labels.json", points=points)
    write(folder / "a.txt", yolo_line(points))
    for kind in ("table", "coco", "yolo"):
        [row] = rows_of(ingested(kind, folder))
        assert np.flatnonzero(~known(row.sample.joints_px)).tolist() == [8], kind
        assert row.box_px[2] < 500, kind
        np.testing.assert_allclose(row.sample.confidence[7:9], [min(seen, 1), 0], err_msg=kind)


@pytest.mark.parametrize("extra", [{}, {"fx": 600, "fy": 600, "cx": 320, "cy": 240}])
def test_mediapipes_shares_become_pixels(folder, extra, capsys):
    points = np.c_[PX / SIZE, np.linspace(1e-7, -0.1, 21), np.zeros(21)]
    cells = columns(points, IN_ORDER, ("x", "y", "z", "visibility"), "{axis}{name}")
    sheet(folder, {"label": "A", "image_path": "a.jpg"} | extra | cells)
    landmarks = [dict(zip(("x", "y", "z", "visibility"), point, strict=True)) for point in points.tolist()]
    write(folder / "more.jsonl", {"image": "a.jpg", "landmarks": landmarks} | extra)
    samples = samples_of(ingested("table", folder))
    np.testing.assert_allclose([sample.joints_px for sample in samples], [PX, PX], atol=1e-3)
    assert not any(known(sample.joints_mm).any() for sample in samples)
    assert "z, which is not a distance from the camera" in capsys.readouterr().err


def test_joints_relative_to_the_hand_are_not_taken_for_shares(folder):
    cells = columns((MM - MM.mean(axis=0)) / 1000, IN_ORDER, "xyz", "{axis}{name}")
    with pytest.raises(InputError, match="relative to the hand"):
        ingested("table", sheet(folder, {"image": "a.jpg"} | cells))


@pytest.mark.parametrize(
    ("cells", "side"),
    [
        ({"Handedness": "Left"}, "left"),
        ({"hand": "R"}, "right"),
        ({"is_right": "False"}, "left"),
        ({"label": "left_hand"}, "left"),
        ({"label": "swipe_left"}, "unknown"),
        ({"hand": "0"}, "unknown"),
    ],
)
def test_the_side_under_other_names(folder, cells, side):
    [item], _ = read("table", sheet(folder, {"image": "a.jpg"} | cells | columns(PX)))
    assert item.sample.side == side


@pytest.mark.parametrize("absent", ["", 0])
def test_two_hands_in_a_row(folder, absent):
    left, right = columns(PX, pattern="left_{name}_{axis}"), columns(OTHER, pattern="R_{name}_{axis}")
    rows = [{"image": "a.jpg"} | left | other for other in (right, dict.fromkeys(right, absent))]
    items, skips = read("table", sheet(folder, *rows))
    assert ([item.sample.side for item in items], skips) == (["left", "right", "left"], [])
    np.testing.assert_allclose([item.sample.joints_px for item in items], [PX, OTHER, PX])


def test_two_hands_numbered_on_from_each_other_and_a_box_that_is_no_joint(folder):
    items, _ = read("table", sheet(folder, {"image": "a.jpg"} | columns([*PX, *OTHER], range(42))))
    np.testing.assert_allclose([item.sample.joints_px for item in items], [PX, OTHER])
    [item], _ = read("table", sheet(folder, {"image": "a.jpg", "x1": 1, "y1": 2, "x2": 3, "y2": 4} | columns(PX)))
    np.testing.assert_allclose(item.sample.joints_px, PX)


def test_a_folders_splits_are_read_and_its_backups_are_named(folder, capsys):
    for name in ("labels.jsonl", "val/labels.jsonl", "backup/labels.jsonl"):
        write(folder / name, {"image": str(folder / "a.jpg"), "joints_px": PX})
    assert [item.sample.split for item in read("table", folder)[0]] == ["train", "val"]
    assert "'backup/labels.jsonl'" in capsys.readouterr().err


def test_a_yolo_dataset_below_a_folder_with_a_readme(tmp_path):
    yolo_pair(tmp_path / "set", "a.jpg")
    write(tmp_path / "set/classes.txt", "left_hand"), write(tmp_path / "README.txt", "hands")
    assert [item.sample.side for item in read("yolo", tmp_path)[0]] == ["left"]


def test_check_gives_its_findings_when_storage_cannot_be_written(folder, cli):
    dataset = ingested("coco", coco(folder / "l.json", joints_mm=MM / 1000, intrinsics=[600, 600, 320, 240]))
    dataset.folder.write("checks", b"a file where its folder would be")
    code, out, error = cli("data", "check", "data")
    assert code == 1, error
    assert "look like metres" in out
    assert "not drawn" in error


def test_numbered_hands_keep_their_own_sides(folder):
    cells = {"image": "a.jpg", "hand1_side": "right", "hand2_side": "left"}
    for number, points in ((1, PX), (2, OTHER)):
        cells |= columns(points, IN_ORDER, pattern=f"hand{number}_{{axis}}{{name}}")
    items, _ = read("table", sheet(folder, cells))
    assert [item.sample.side for item in items] == ["right", "left"]
    np.testing.assert_allclose([item.sample.joints_px for item in items], [PX, OTHER])


@pytest.mark.parametrize("path", [["labeled-data", "clip", "img1.png"], ["labeled-data\\clip\\img1.png"]])
@pytest.mark.parametrize("individuals", [[], ["ann", "bob"]])
def test_deeplabcut(tmp_path, path, individuals):
    clip, hands = picture(tmp_path / "project/labeled-data/clip/img1.png").parent, [PX, OTHER][: len(individuals) or 1]
    heads = {"scorer": ["me"] * 42 * len(hands), "individuals": np.repeat(individuals, 42)}
    heads |= {"bodyparts": [*np.repeat(JOINT_NAMES, 2)] * len(hands), "coords": ["x", "y"] * 21 * len(hands)}
    rows = [[name, *[""] * (len(path) - 1), *cells] for name, cells in heads.items() if len(cells)]
    write(clip / "CollectedData_me.csv", "\n".join(",".join(map(str, r)) for r in [*rows, [*path, *np.ravel(hands)]]))
    items, _ = read("table", tmp_path / "project")
    np.testing.assert_allclose([item.sample.joints_px for item in items], hands)


def test_hagrid(tmp_path):
    picture(tmp_path / "hagrid/images/like/0a1b.jpg")
    boxes = {"bboxes": [[0.2, 0.2, 0.5, 0.5], [0.5, 0.25, 0.25, 0.5]], "labels": ["like", "no_gesture"]}
    labels = {"0a1b": {**boxes, "user_id": "u1", "hand_landmarks": [PX / SIZE, []]}}
    first, second = rows_of(ingested("table", write(tmp_path / "hagrid/annotations/test/like.json", labels)))
    assert (first.sample.source, first.sample.subject, first.sample.split) == ("images/like/0a1b.jpg", "u1", "test")
    np.testing.assert_allclose(first.sample.joints_px, PX, atol=1e-3)
    assert second.box_px.tolist() == [320, 120, 480, 360]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_predicts_own_output(tmp_path, model_folder, cli, monkeypatch, suffix):
    picture(tmp_path / "photos/a.jpg")
    monkeypatch.chdir(tmp_path)
    command = ("predict", model_folder, "photos", "--box", "200,100,400,300", "--side", "left")
    assert cli(*command, "--out", f"out/found.{suffix}")[0] == 0
    [hand] = json.loads(cli(*command, "--json")[1])["hands"]
    [item], skips = read("table", tmp_path / f"out/found.{suffix}")
    assert (item.picture, item.sample.side, skips) == (str(tmp_path / "photos/a.jpg"), "left", [])
    np.testing.assert_allclose(item.sample.joints_px, hand["joints_px"])
    origin = ingested("table", tmp_path / f"out/found.{suffix}").manifest.origin
    assert item.sample.labeller == origin.labelled_by == Path(model_folder).name


@pytest.mark.parametrize(("count", "start"), [(136, 94), (133, 91)])
def test_hands_among_a_whole_bodys_keypoints(folder, count, start):
    points = np.zeros((count, 3))
    points[:start], points[start + 21 :] = (9, 9, 2), SEEN
    coco(folder / "labels.json", points=points)
    write(folder / "a.txt", yolo_line(points))
    write(folder / "data.yaml", f"kpt_shape: [{count}, 3]\nnames: [person]")
    for kind in ("coco", "yolo"):
        [sample] = samples_of(ingested(kind, folder))
        assert sample.side == "right"
        np.testing.assert_allclose(sample.joints_px, PX, atol=1e-3)


@pytest.mark.parametrize("terms", [4, 8, 12, 14])
def test_each_of_opencvs_lens_models(folder, terms):
    lens = np.array([0.4, -0.6, 0.01, 0.02, 0.5, -0.9, 0.3, 0.2, 0.05, 0.02, -0.04, 0.01, 0.03, 0.05])[:terms]
    joints = MM + np.array([120, 60, 0])
    record = {"image": "a.jpg", "joints_mm": joints, "intrinsics": [600, 600, 320, 240], "distortion": lens}
    [sample] = samples_of(ingested("table", write(folder / "l.jsonl", record)))
    camera = sample.camera
    pixels = cv2.projectPoints(joints, np.zeros(3), np.zeros(3), camera.matrix, lens)[0][:, 0]
    np.testing.assert_allclose([sample.joints_px, camera.project(joints)], [pixels, pixels], atol=1e-3)
    np.testing.assert_allclose(camera.rays(pixels), joints / joints[:, 2:], atol=1e-5)
    assert np.isnan(camera.project(-joints)).all()


def test_cvats_attributes(folder):
    [item], _ = read("coco", coco(folder / "labels.json", attributes={"Side": "left", "subject": "ann"}))
    assert (item.sample.side, item.sample.subject) == ("left", "ann")


@pytest.mark.parametrize(
    ("labels", "written", "actual"),
    [
        ("annotations/person_keypoints_default.json", "a.jpg", "images/default/a.jpg"),
        ("annotations/coco_wholebody_val_v1.0.json", "a.jpg", "val2017/a.jpg"),
        ("result.json", "..\\..\\label-studio\\media\\upload\\4\\1a2b-a.jpg", "images/1a2b-a.jpg"),
        ("result.json", "/data/upload/4/0c1d2e3f-a.jpg", "photos/a.jpg"),
        ("result.json", "/data/local-files/?d=day1/a%20b.jpg", "day1/a b.jpg"),
        ("labels.json", "C:\\Users\\ann\\set\\day2\\A.JPG", "day2/a.jpg"),
        ("labels.json", "/home/ann/set/day2/a.png", "day2/a.jpg"),
        ("coco/labels.json", "a.jpg", "images/a.jpg"),
    ],
)
def test_pictures_are_found_by_one_rule(tmp_path, labels, written, actual):
    root = tmp_path / "set"
    picture(root / actual), picture(root / "train2017/a.jpg") if "val" in labels else picture(root / "day3/z.jpg")
    if "day2" in actual:
        picture(root / "day3/a.jpg")
    table = write((root / labels).with_suffix(".jsonl"), {"image": written, "joints_px": PX})
    for kind, path in (("coco", coco(root / labels, [written])), ("table", table)):
        assert [item.picture for item in read(kind, path)[0]] == [str(root / actual)], kind


@pytest.mark.parametrize(
    ("labels", "written", "actual", "found", "reason"),
    [
        ("l.json", ["/x/day1/1.jpg", "/x/day2/1.jpg"], ["day1/1.jpg"], ["day1/1.jpg"], "missing picture"),
        ("l.json", ["day1/1.jpg", "day2/2.jpg"], ["day1/1.jpg", "day1/2.jpg"], ["day1/1.jpg"], "missing picture"),
        ("l.json", ["day2/1.jpg"], ["day1/1.jpg", "day2/5.jpg"], [], "missing picture"),
        ("train.json", ["1.jpg"], ["val/1.jpg"], [], "missing picture"),
        ("l.json", ["1.jpg", "2.jpg"], ["rgb/1.jpg", "masks/1.png", "masks/2.png"], ["rgb/1.jpg"], "missing picture"),
        ("l.json", ["1.jpg", "2.jpg", "3.jpg"], ["1.jpg", "2.jpg", "old/3.jpg"], ["1.jpg", "2.jpg"], "missing picture"),
        ("l.json", ["1.jpg"], ["../neighbour/1.jpg"], [], "missing picture"),
        ("l.json", ["1.jpg"], ["ann/1.jpg", "bob/1.jpg"], [], "picture that is in several folders"),
        ("l.json", ["/x/ann/1.jpg", "/x/bob/1.jpg"], ["all/1.jpg"], [], "picture that several paths could mean"),
    ],
)
def test_another_picture_of_the_same_name_is_not_taken(tmp_path, labels, written, actual, found, reason):
    root = tmp_path / "set"
    root.mkdir()
    for name in actual:
        picture(root / name, (8, 8))
    items, skips = read("coco", coco(root / labels, written))
    assert [item.picture for item in items] == [str(root / name) for name in found]
    assert [skip[0] for skip in skips] == [reason] * (len(written) - len(found))


@pytest.mark.parametrize("line", ["data/images/train/a.jpg", "D:\\work\\images\\train\\a.jpg", "./images/train/a.jpg"])
def test_a_yolo_list_with_other_paths(tmp_path, line):
    yolo_pair(tmp_path, "train/a.jpg")
    write(tmp_path / "train.txt", line)
    write(tmp_path / "data.yaml", "path: .\ntrain: train.txt")
    [item], skips = read("yolo", tmp_path)
    assert (item.sample.source, skips) == ("images/train/a.jpg", [])


def test_roboflows_entries_mean_its_own_folder(tmp_path):
    yolo_pair(tmp_path / "mine/train", "mine.jpg"), yolo_pair(tmp_path / "train", "other.jpg")
    write(tmp_path / "mine/data.yaml", "train: ../train/images")
    assert [item.sample.source for item in read("yolo", tmp_path / "mine")[0]] == ["train/images/mine.jpg"]


def test_no_yolo_label_file_goes_uncounted(tmp_path):
    yolo_pair(tmp_path, "train/a.jpg", labels="images"), yolo_pair(tmp_path, "val2017/b.jpg")
    yolo_pair(tmp_path, "test/c.jpg"), yolo_pair(tmp_path, "extra/d.jpg")
    write(tmp_path / "labels/train/gone.txt", yolo_line())
    write(tmp_path / "README.txt", "1 of 2 sets, made in 2024 by us")
    write(tmp_path / "data.yaml", "train: images/train\nval: /gone/valid")
    items, skips = read("yolo", tmp_path)
    assert [item.sample.split for item in items] == ["train", "val", "test"]
    assert skips == [("picture in no split", "labels/extra/d.txt"), ("missing picture", "labels/train/gone.txt")]


@pytest.mark.parametrize(
    ("classes", "sides"),
    [
        ("left_hand\nright_hand", ["left", "right"]),
        ("left\nright\ncup", ["left", "right"]),
        ("left\nright\nup\ndown", ["unknown", "unknown"]),
        ("swipe_left\nright_fist", ["unknown", "right"]),
    ],
)
def test_classes_are_sides_unless_they_are_gestures(tmp_path, classes, sides):
    yolo_pair(tmp_path, "a.jpg", yolo_line() + yolo_line(kind=1))
    write(tmp_path / "classes.txt", classes)
    assert [item.sample.side for item in read("yolo", tmp_path)[0]] == sides


def test_an_object_without_keypoints_is_no_hand(tmp_path):
    yolo_pair(tmp_path, "a.jpg", yolo_line() + yolo_line(0 * SEEN, 1) + yolo_line(0 * SEEN))
    write(tmp_path / "data.yaml", "names: [hand, cup]")
    dataset = ingested("yolo", tmp_path)
    assert [known(sample.joints_px).sum() for sample in samples_of(dataset)] == [21, 0]
    assert dataset.manifest.skipped == {"no hand keypoints": 1}


def test_pictures_of_every_type_are_stored_so_that_training_reads_them(tmp_path):
    yolo_pair(tmp_path, "a.avif"), yolo_pair(tmp_path, "b.jfif")
    shutil.copy(ROOT / "tests/support/files/red-top-turned.heic", tmp_path / "images/c.HEIC")
    write(tmp_path / "labels/c.txt", yolo_line(SEEN * (2, 2, 1) - (320, 240, 0)))
    *others, phone = rows_of(ingested("yolo", tmp_path, split="test"))
    assert [row.image().ndim for row in others] == [3, 3]
    assert phone.image()[0, 0].argmax() == 0  # red at the top, as a viewer shows it


def test_a_picture_of_400_megapixels_is_not_decoded(folder):
    small = io.BytesIO()
    Image.new("L", (8, 8)).save(small, "BMP")
    write(folder / "huge.bmp", small.getvalue()[:18] + (20_000).to_bytes(4, "little") * 2 + small.getvalue()[26:])
    skipped = ingested("coco", coco(folder / "labels.json", ["a.jpg", "huge.bmp"])).manifest.skipped
    assert skipped == {"picture over 80 MB or 210 megapixels": 1}


def test_bad_lines_are_counted_and_named_and_stop_nothing(folder, capsys):
    good = json.dumps({"image": "a.jpg", "joints_px": PX.tolist()})
    bad = [good[:99], good.replace("a.jpg", "x" * 999), good[:-1] + ', "frame": 1e99}', '{"a": ' + "[" * 99_999]
    write(folder / "l.jsonl", "\n".join([good, *bad, good]))
    row = {"image": "a.jpg"} | columns(PX)
    sheet(folder, row, row | {"wrist_x": "?"})
    write(folder / "notes.csv", "day,weather\n1,rain")
    dataset = ingested("table", folder)
    assert (dataset.rows, dataset.manifest.skipped) == (3, {"bad label": 4, "missing picture": 1})
    said = capsys.readouterr().err
    for part in ("l.jsonl, line 2", "l.jsonl, line 4", "l.jsonl, line 5", "labels.csv, line 3", "notes.csv"):
        assert part in said, said

    document = json.loads(coco(folder / "c.json", ["a.jpg"] * 3).read_text())
    document["annotations"][0]["keypoints"].pop()
    document["annotations"][1] = None
    assert ingested("coco", write(folder / "c.json", document)).manifest.skipped == {"bad label": 2}


def test_a_bad_yolo_line_file_or_name_stops_nothing(tmp_path):
    yolo_pair(tmp_path, "a.jpg", "0 0.5 0.5 0.4 0.6\n" + yolo_line())
    yolo_pair(tmp_path, "b.jpg", b"\xff\xfe\x00"), yolo_pair(tmp_path, os.fsdecode(b"caf\xe9.jpg"))
    dataset = ingested("yolo", tmp_path)
    assert (dataset.rows, dataset.manifest.skipped) == (2, {"bad label": 2})


def test_tracks_of_different_tables_stay_apart(folder):
    for name in ("monday", "tuesday"):
        write(folder / f"{name}.jsonl", {"image": "a.jpg", "joints_px": PX, "track": 1, "frame": len(name)})
    first, second = (item.sample for item in read("table", folder)[0])
    assert not second.continues_track(first)


def test_check_flags_fingers_stored_tip_first_and_a_palm_for_a_wrist(folder, cli):
    x, y = np.meshgrid([-55, -25, 0, 22, 42], [-90, -130, -155, -175], indexing="ij")
    y[0] = (-25, -55, -80, -100)
    flat = np.c_[np.r_[0, x.ravel()], np.r_[0, y.ravel()] + 80, np.full(21, 500)].astype(float)
    flat[1, 0] = -25
    palm = np.r_[[(flat[0] + flat[9]) / 2], flat[1:]]

    def flagged(joints, depth):
        labels = {"joints_mm": joints, "intrinsics": [600, 600, 320, 240]} if depth else {"joints_px": project(joints)}
        ingested("table", write(folder / "l.jsonl", {"image": "a.jpg"} | labels))
        return {c["check"] for c in json.loads(cli("data", "check", "data", "--json")[1])["checks"] if c["message"]}

    for depth in (True, False):
        assert flagged(flat, depth) == set()
        assert "joint_order" in flagged(flat[[0, *TIP_FIRST]], depth)
        assert "wrist" in flagged(palm, depth)
