"""Other tools' hands, whose errors the tests choose."""

import csv
import json
import runpy
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from handcore.camera import Camera
from handdata.items import Item, Origin
from handdata.sample import Sample
from helpers import ROOT, ingest_here, ingested, picture, right_hand, rows_of, write

CAMERA = Camera(300, 300, 160, 120)
HAND = right_hand()
OFF = np.r_[[[0, 0, 0]], [[0, 1.05, 0]] * 20]  # raises MPJPE by 1 mm


def stored(tmp_path, count=8, name="data", origin=Origin("table", "MIT"), **columns):  # noqa: B008
    path = picture(tmp_path / "photo.jpg", (320, 240))
    plain = [{"source": f"images/{at}.jpg", "group": f"g{at}", "joints_mm": HAND.copy()} for at in range(count)]
    fields = [one | {key: values[at] for key, values in columns.items()} for at, one in enumerate(plain)]
    items = [Item(Sample(camera=CAMERA, **{"side": "right"} | one), str(path)) for one in fields]
    return ingest_here(items, origin, name, "test")


def hand(off_mm=0.0, joints=HAND, **fields):
    return {"joints_mm": (joints + off_mm * OFF).tolist(), "joints_px": CAMERA.project(joints).tolist(), **fields}


def lines(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def off_by(path, errors, **fields):
    return lines(path, [{"id": at, **fields, "hands": [hand(mm)]} for at, mm in enumerate(errors) if mm is not None])


@pytest.fixture
def scored(cli):
    def run(*arguments, data="data"):
        code, out, err = cli("evaluate", *arguments, "--data", data, "--json")
        assert code == 0, err
        return json.loads(out)

    return run


def test_joints_alone_from_any_origin_and_of_any_side_are_scored(scored, tmp_path):
    stored(tmp_path)
    records = [{"id": at, "hands": [{"joints_mm": (HAND + at * OFF - 77).tolist(), "side": "Left"}]} for at in range(8)]
    result = scored(lines(tmp_path / "p.jsonl", records[::-1]))
    assert (result["samples"], result["missed"], result["mpjpe_mm"]) == (8, 0, pytest.approx(3.5, abs=1e-3))
    half = 2.365 * np.std(range(8), ddof=1) / np.sqrt(8)
    assert result["intervals"]["mpjpe_mm"] == pytest.approx([3.5 - half, 3.5 + half], abs=0.01)
    assert not {"wrist_error_mm", "error_2d_px"} & result.keys()


def test_a_miss_is_a_hand_at_the_origin_and_within_no_threshold(scored, tmp_path):
    stored(tmp_path, 4)
    broken = hand() | {"joints_mm": [*HAND[:20].tolist(), None]}
    path = lines(tmp_path / "p.jsonl", [{"id": at, "hands": one} for at, one in enumerate([[hand()], [], [broken]])])
    result, collapsed = scored(path), np.linalg.norm(HAND - HAND[0], axis=1).mean()
    assert (result["samples"], result["missed"]) == (4, 3)
    assert (result["mpjpe_mm"], result["answered_mpjpe_mm"]) == pytest.approx((collapsed * 3 / 4, 0), abs=1e-3)
    assert (result["pck"]["share"][-1], result["auc"]) == pytest.approx((1 / 4, 1 / 4), abs=2e-3)
    shared = scored(path, off_by(tmp_path / "q.jsonl", [2, 9, 9, 9]), "--shared-rows")
    assert [one["samples"] for one in shared["results"]] == [1, 1]
    assert shared["differences"][0]["mpjpe_mm"] == pytest.approx(2, abs=1e-3)


def test_camera_space_needs_a_place(scored, tmp_path):
    stored(tmp_path, 2)
    relative = (HAND - HAND[0]).tolist()
    for given, error in (
        ({"joints_mm": (HAND + 3).tolist()}, pytest.approx(27**0.5, abs=1e-3)),
        ({"joints_mm": relative, "wrist_mm": (HAND[0] + (0, 0, 7)).tolist()}, pytest.approx(7, abs=1e-3)),
        ({"joints_mm": relative}, None),
    ):
        path = lines(tmp_path / "p.jsonl", [{"id": at, "hands": [given]} for at in range(2)])
        result = scored(path, "--protocol", "freihand")
        assert (result["mpjpe_mm"], result["pa_mpjpe_mm"]) == (error, pytest.approx(0, abs=1e-3))


def test_a_pictures_hands_go_to_the_nearest_rows_by_its_path_from_any_folder(scored, tmp_path):
    left, right = HAND - (120, 0, 0), HAND + np.array([120, 0, 0])
    stored(tmp_path, 4, source=["images/a.jpg"] * 2 + ["images/b.jpg"] * 2, joints_mm=[left, right] * 2)
    records = [
        {"image": "C:\\work\\images\\a.jpg", "hands": [hand(2, right), hand(1, left)]},
        {"image": "b.jpg", "hands": [hand(4, right)]},
        {"image": "other/images/c.jpg", "hands": []},
    ]
    scored(lines(tmp_path / "p.jsonl", records), "--errors", tmp_path / "e.parquet")
    table = pq.read_table(tmp_path / "e.parquet").to_pydict()
    assert table["missed"] == [False, False, True, False]
    assert np.array(table["mpjpe_mm"])[[0, 1, 3]] == pytest.approx([1, 2, 4], abs=1e-3)


def test_a_file_as_editors_save_it_reads_the_same(scored, tmp_path):
    stored(tmp_path, 2)
    flat = {"Joints_MM": (HAND + 3 * OFF).ravel().tolist(), "side": None}
    text = "\r\n\r\n".join(json.dumps({"ID": key, "hands": [flat]}) for key in ("0", 1.0))
    assert scored(write(tmp_path / "P.JSONL", f"\ufeff{text}"))["mpjpe_mm"] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(
    ("records", "options", "cause"),
    [
        ([], [], "is empty"),
        ([[1]], [], "line 1: it is not one whole JSON object"),
        ([{"id": 0}], [], "`hands` must be a list"),
        ([{"hands": []}], [], "no `id`"),
        ([{"id": 0, "hands": []}, {"image": "0.jpg", "hands": []}], [], "lines 1 and 2 both answer for row 0"),
        ([{"id": 0, "hands": []}, {"id": 99, "hands": []}], [], "line 2: data@1:test has no row 99"),
        ([{"id": 0, "data": "data@2", "hands": []}], [], "is for 0 of data@2"),
        ([{"image": "z.jpg", "hands": []}], [], "no line of"),
        ([{"id": 0, "hands": [{"joints_mm": HAND[:20].tolist()}]}], [], "21 lists of 3 numbers"),
        ([{"id": 0, "hands": [{"joints_mm": HAND.T.tolist()}]}], [], "21 lists of 3 numbers"),
        ([{"id": 0, "hands": [{"joints_mm": (HAND / 1000).tolist()}]}], [], "look like metres"),
        ([{"id": 0, "hands": [hand() | {"joints_px": [[0.5, 0.5]] * 21}]}], [], "look like shares"),
        ([{"id": 0, "hands": [hand(side=1)]}], [], "side must be"),
        ([{"id": 0, "hands": [hand() | {"joints_mm": None}]}], [], "try --protocol 2d"),
        ([{"id": 0, "hands": []}], ["--protocol", "occluded"], "needs a model"),
        ([{"id": 0, "hands": []}], ["--data", "other"], "which dataset each id is from"),
        ([{"id": 0, "hands": []}], ["--by", "subjet"], "Did you mean 'subject'"),
        ([{"id": 0, "hands": []}], ["--score", "mpjpe"], "Did you mean 'mpjpe_mm'"),
    ],
)
def test_a_file_that_would_be_scored_wrongly_is_refused(refused, tmp_path, records, options, cause):
    for name in ("data", "other"):
        stored(tmp_path, 2, name)
    assert cause in refused("evaluate", lines(tmp_path / "p.jsonl", records), "--data", "data", *options)


def test_a_models_written_predictions_score_as_the_model_did(scored, model_folder, hands, tmp_path):
    stored(tmp_path, 3)
    path, both = tmp_path / "own.jsonl", ("--data", "hands", "--protocol", "default,freihand")
    direct, again = scored(model_folder, *both, "--predictions", path)["results"], scored(path, *both)["results"]
    assert [(one["data"], one["protocol"]["name"]) for one in again] == [
        (data, protocol) for data in ("hands@1:val", "data@1:test") for protocol in ("default", "freihand")
    ]
    for key in ("mpjpe_mm", "pa_mpjpe_mm", "auc", "wrist_error_mm", "error_2d_px", "missed"):
        assert [one[key] for one in again] == pytest.approx([one[key] for one in direct], abs=1e-3)


def test_pairing_shows_a_small_steady_gain_in_every_format(scored, tmp_path):
    stored(tmp_path, 8)
    errors = 5.0 * np.arange(8)
    first, second = off_by(tmp_path / "a.jsonl", errors + 1), off_by(tmp_path / "b.jsonl", errors + [0.2, -0.2] * 4)
    reports = [word for suffix in ("html", "md", "tex", "csv") for word in ("--report", tmp_path / f"r.{suffix}")]
    result = scored(first, f"@ours_<i>={second}", "--score", "mpjpe_mm", *reports)
    [gap] = result["differences"]
    assert (gap["model"], gap["against"]) == (str(second), str(first))
    assert gap["intervals"]["mpjpe_mm"] == pytest.approx([-1.18, -0.82], abs=0.01)
    assert np.ptp(result["results"][0]["intervals"]["mpjpe_mm"]) > 20
    assert "| @ours_\\<i\\> minus a | 8 | -1.0 [-1.2, -0.8] |" in (tmp_path / "r.md").read_text()
    assert "minus a & 8 & $-$1.0 [$-$1.2, $-$0.8]" in (tmp_path / "r.tex").read_text()
    page = (tmp_path / "r.html").read_text()
    assert "-1.0 <small>[-1.2, -0.8]" in page and "<i>" not in page
    *_, last = csv.DictReader((tmp_path / "r.csv").open())
    assert (last["Model"], float(last["MPJPE (mm) high"])) == ("'@ours_<i> minus a", gap["intervals"]["mpjpe_mm"][1])


def test_scores_by_a_column_of_the_users_table(scored, tmp_path):
    picture(tmp_path / "mine/a.jpg", (320, 240))
    rows = [
        {
            "image": "a.jpg",
            "intrinsics": CAMERA.intrinsics,
            "joints_mm": (HAND + np.array([0, 0, 700 * (at > 15)])).tolist(),
        }
        | {"Glove Colour": ["=red", "blue", None, "BLUE "][at % 4], "lux": at + 0.5, "label": "fist", "user_id": at % 2}
        for at in range(20)
    ]
    ingested("table", lines(tmp_path / "mine/labels.jsonl", rows), split="test")
    path, columns = off_by(tmp_path / "p.jsonl", range(20)), "glove colour,lux,label,subject,size"
    by = scored(path, "--by", columns, "--errors", tmp_path / "e.csv")["by"]
    means = {key: {value: round(one["mpjpe_mm"], 1) for value, one in lots.items()} for key, lots in by.items()}
    assert means["glove_colour"] == {"=red": 8, "blue": 10, "unknown": 10}
    assert (means["label"], means["subject"]) == ({"fist": 9.5}, {"0": 9, "1": 10})
    assert (list(means["lux"].values()), list(means["size"].values())) == ([2, 7, 12, 17], [17.5, 7.5])
    first = next(csv.DictReader((tmp_path / "e.csv").open()))
    assert (first["id"], first["glove_colour"], float(first["wrist_mm"])) == ("0", "'=red", 0)


def test_a_tools_own_labels_are_agreement_and_corrected_rows_are_accuracy(cli, scored, tmp_path):
    origin = Origin("table", "MIT", labelled_by="MediaPipe")
    stored(tmp_path, 4, origin=origin)
    own, other = (
        off_by(tmp_path / "a.jsonl", range(4), model="mediapipe 0.10.21"),
        off_by(tmp_path / "b.jsonl", range(4)),
    )
    result = scored(own, other, "--by", "side")
    mine, theirs = result["results"]
    assert (mine["mpjpe_mm"], mine["intervals"], result["differences"]) == (None, None, [])
    assert mine["agreement"]["by"]["side"]["right"]["mpjpe_mm"] == theirs["mpjpe_mm"] == pytest.approx(1.5, abs=1e-3)
    assert "agreement, not accuracy" in cli("evaluate", own, "--data", "data")[1]
    assert "model-labelled, by MediaPipe" in cli("evaluate", other, "--data", "data")[2]

    stored(tmp_path, 4, origin=origin, labeller=[None, None, "people", "MediaPipe, corrected by people"])
    for one in scored(own, other)["results"]:
        assert (one["samples"], one["mpjpe_mm"]) == (2, pytest.approx(2.5, abs=1e-3))


def test_the_mediapipe_example_undoes_its_crop(cli, scored, tmp_path, monkeypatch, capfd):
    """Its stand-in finds 21 dots by their colours, and gives 3D joints as a camera that faces them sees them."""
    joints = HAND + np.array([170, 90, 0])
    camera, image = replace(CAMERA, fx=900, fy=900, cx=480, cy=360), np.zeros((720, 960, 3), np.uint8)
    for at, point in enumerate(camera.project(joints)):
        cv2.circle(image, (point * 16).round().astype(int).tolist(), 48, (255, 10 * at + 20, 0), -1, shift=4)
    cv2.imwrite(str(tmp_path / "dots.png"), image[..., ::-1])
    sample = Sample(source="dots.png", group="g", camera=camera, joints_mm=joints, side="right")
    [row] = rows_of(ingest_here([Item(sample, str(tmp_path / "dots.png"))], Origin("table", "MIT"), split="test"))
    ray = camera.rays(row.box_px.reshape(2, 2).mean(axis=0)[None])[0]
    faced = joints @ Rotation.align_vectors([[0, 0, 1]], [ray])[0].as_matrix().T / 1000

    def process(rgb):
        dots = [np.argwhere((rgb == (255, 10 * at + 20, 0)).all(axis=2)).mean(axis=0) for at in range(21)]
        flat = [SimpleNamespace(x=(x + 0.5) / rgb.shape[1], y=(y + 0.5) / rgb.shape[0]) for y, x in dots]
        return SimpleNamespace(
            multi_hand_landmarks=[SimpleNamespace(landmark=flat)],
            multi_hand_world_landmarks=[
                SimpleNamespace(landmark=[SimpleNamespace(x=x, y=y, z=z) for x, y, z in faced])
            ],
            multi_handedness=[SimpleNamespace(classification=[SimpleNamespace(label="Left")])],
        )

    solution = SimpleNamespace(Hands=lambda **_: nullcontext(SimpleNamespace(process=process)))
    monkeypatch.setitem(
        sys.modules, "mediapipe", SimpleNamespace(solutions=SimpleNamespace(hands=solution), __version__="0")
    )
    rows = write(tmp_path / "rows.jsonl", cli("data", "dump", "data", "--pictures", tmp_path / "pictures")[1])
    np.testing.assert_array_equal(cv2.imread(json.loads(rows.read_text())["image"])[..., ::-1], image)
    for flags, protocol in ((["--margin", "1.3"], "unsided"), (["--whole"], "whole")):
        monkeypatch.setattr(sys, "argv", ["example", str(rows), *flags])
        runpy.run_path(str(ROOT / "examples/mediapipe_predictions.py"), run_name="__main__")
        result = scored(write(tmp_path / "found.jsonl", capfd.readouterr().out), "--protocol", protocol)
        assert result["mpjpe_mm"] < 5 and result["error_2d_px"] < 1 and result["side_accuracy"] == 1
