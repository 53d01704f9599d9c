import csv
import json
import os

import cv2
import numpy as np
import pytest

import handspan
from handcore.hints import Hints
from handcore.skeleton import hand_length_of
from handdata.rendering.scene import Scene
from handspan.env.location import Location
from helpers import encoded, picture, write


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_folder_gives_ordered_lines_a_table_and_overlays(export_folder, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1/f2.JPG", "=1+1/f2.png", "=1+1/f10.jpg", "=1+1/sub/f2.png"]
    for name in [*names, "=1+1/.hidden/a.jpg", "=1+1/._f2.jpg"]:
        picture(tmp_path / name)
    write(tmp_path / "=1+1/notes.txt", "not a picture")
    for _ in range(2):  # the first run's overlays are not the second's inputs
        code, out, _ = cli("predict", export_folder, "=1+1", "--json", "--out", "o.csv", "--overlays", "=1+1/drawn")
        assert (code, [line["image"] for line in lines_of(out)]) == (0, names)
    rows = list(csv.DictReader((tmp_path / "o.csv").open()))
    [hand] = lines_of(out)[1]["hands"]
    assert [row["image"] for row in rows] == [f"'{name}" for name in names]
    assert float(rows[1]["index_tip_y_px"]) == hand["joints_px"][8][1]
    assert float(rows[1]["little_mcp_z_mm"]) == hand["joints_mm"][17][2]
    assert float(rows[1]["position_z_mm"]) == hand["wrist_mm"][2]
    assert len(list((tmp_path / "=1+1/drawn").rglob("*.overlay.jpg"))) == 4
    change = cv2.absdiff(cv2.imread("=1+1/drawn/f2.png.overlay.jpg"), cv2.imread(names[1])).max(axis=2)
    x, y = np.round(hand["joints_px"][9]).astype(int)
    assert change[y, x] > 30 > np.percentile(change, 80)


def test_an_export_needs_no_storage_or_mlflow_setting(export_folder, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "file:///elsewhere")
    monkeypatch.setenv("HANDSPAN_STORAGE", "ftp://elsewhere")
    code, out, error = cli("predict", export_folder, picture(tmp_path / "a.jpg"), "--json")
    assert code == 0, error
    assert len(json.loads(out)["hands"]) == 1


def test_a_bad_picture_fails_alone(export_folder, tmp_path, cli):
    good = picture(tmp_path / "in/c.jpg")
    write(tmp_path / "in/a.jpg", good.read_bytes()[:3000])
    picture(tmp_path / "in/b.jpg", (50, 50))
    code, out, error = cli("predict", export_folder, tmp_path / "in", "--box=100,100,300,300", "--json")
    cut, small, whole = lines_of(out)
    assert code == 2, error
    assert "2 of 3 pictures failed" in error
    assert "a.jpg" in error
    assert "cut short" in cut["error"]
    assert "outside" in small["error"]
    assert len(whole["hands"]) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "no picture, video or folder 'missing.jpg'"),
        (["empty"], "holds no pictures"),
        (["a.jpg", "--box", "9,9,1,1"], "reversed"),
        (["a.jpg", "--intrinsics", "600"], "fx,fy,cx,cy"),
        (["a.jpg", "--hand-length", "18"], "in millimetres"),
        (["a.jpg", "--out", "a.jpg"], ".jsonl or .csv"),
        (["a.jpg", "--overlays", "a.jpg"], "cannot be written"),
        (["a.jpg", "--out", "kept.csv"], "no model"),
    ],
)
def test_mistakes_are_named_and_overwrite_nothing(tmp_path, cli, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    picture(tmp_path / "a.jpg"), (tmp_path / "empty").mkdir()
    kept = write(tmp_path / "kept.csv", "earlier results")
    code, out, error = cli("predict", "no-such-model", *arguments)
    assert code == 2, error
    assert out == ""
    assert cause in error
    assert kept.read_text() == "earlier results"


@pytest.mark.parametrize("text", ["1.5,2,30,40", " 1.5, 2, 30, 40", "[1.5, 2, 30, 40]", "1.5 2 30 40", "1,5;2;30;40"])
def test_numbers_are_read_as_people_type_them(text):
    hints = Hints.of(text, text, " Left")
    assert (hints.box.tolist(), hints.camera.intrinsics, hints.side) == ([1.5, 2, 30, 40], (1.5, 2, 30, 40), "left")


def test_hand_length_fixes_size_and_depth_and_leaves_pixels(export_folder):
    model, image = handspan.load(export_folder), Scene(2).render()
    [free], [small], [large] = (model.predict(image, hand_length=length) for length in (None, 100, 200))
    assert hand_length_of(large.joints_mm) == pytest.approx(200)
    assert hand_length_of(np.arange(21)[:, None] * [[1, 0, 0]]) == 12  # the wrist, then joints 9 to 12
    np.testing.assert_allclose(large.wrist_mm, 2 * small.wrist_mm)
    np.testing.assert_allclose(large.wrist_mm, 2 * small.wrist_mm)
    np.testing.assert_array_equal(large.joints_px, free.joints_px)
    assert set(free.assumed) - set(large.assumed) == {"hand_length"}


@pytest.mark.cluster
def test_many_pictures_on_s3_go_through_ray_data_and_agree(model_folder, s3, cli, monkeypatch):
    where = Location(os.environ["HANDSPAN_STORAGE"]) / "my photos"
    for number in range(70):
        where.write(f"{number}.jpg", encoded(Scene(number).render(), "JPEG") if number != 40 else b"junk")
    _, here, _ = cli("predict", model_folder, where, "--json")
    monkeypatch.setattr("handspan.inference.bulk.FEW_PICTURES", 10)
    monkeypatch.setattr("handspan.inference.bulk.Work.outcome", None)  # so only Ray's workers can answer
    code, there, error = cli("predict", model_folder, where, "--json")
    assert code == 2, error
    assert "1 of 70 pictures failed" in error
    assert [line["image"] for line in lines_of(there)] == [f"{where}/{number}.jpg" for number in range(70)]
    joints = [[hand["joints_mm"] for line in lines_of(text) for hand in line["hands"]] for text in (here, there)]
    np.testing.assert_allclose(*joints, atol=0.05)


def test_pictures_that_threads_share_keep_their_order_and_fail_alone(cli, export_folder, tmp_path):
    for number in range(12):
        picture(tmp_path / f"in/{number}.png", (100 + 9 * number, 120))
    (tmp_path / "in/5.png").write_bytes(b"cut short")
    alone, shared = (cli("predict", export_folder, tmp_path / "in", "--json", "--threads", n)[:2] for n in (1, 3))
    assert alone == shared
    assert ["error" in json.loads(line) for line in shared[1].splitlines()] == [at == 5 for at in range(12)]
