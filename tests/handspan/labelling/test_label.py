"""Footage to a dataset, and corrections to it, with the built-in model."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import handspan
from handcore.calibration import Calibration
from handcore.images import decode, encode_jpeg
from handcore.skeleton import JOINT_NAMES
from handspan.labelling.labels import fits_neighbours, from_one_camera
from handspan.labelling.reviewing import ANNOTATIONS, IMAGES
from handspan.readers import synthetic
from handspan.registry.models import fetched
from helpers import ingest_here, rows_of, samples_of, store, write
from rigs import CAMERAS, FPS, calibration_file, film, joints_at, photograph, shot, view_of


def labelled(cli, *arguments):
    code, out, err = cli("label", *arguments, "--name", "mine", "--threads", 1, "--json")
    assert code == 0, err
    return json.loads(out), samples_of(store().open("mine"))


def error_mm(sample, camera, rooted=False):
    truth = camera.to_camera(joints_at(sample.frame / FPS)[int(sample.side == "left")])
    misses = sample.joints_mm - truth
    return np.nanmean(np.linalg.norm(misses - rooted * misses[0], axis=1))


def test_a_rig_gives_triangulated_rows_that_name_their_model(cli, tmp_path):
    rig, file = photograph(tmp_path / "rig", range(3)), calibration_file(tmp_path / "rig.toml", mm_per_unit=10)
    result, samples = labelled(cli, rig, "--calibration", file, "--unit", "cm", "--no-sync", "--split", "val")
    model, origin = handspan.load(), store().open("mine").manifest.origin
    assert result["rows"] >= 15
    assert {sample.labeller for sample in samples} == {origin.labelled_by} == {model.lineage.labeller("builtin")}
    assert origin.labeller_licence == "; ".join(model.lineage.licences)
    for sample in samples:
        camera = CAMERAS[int(sample.camera_name[-1])]
        assert error_mm(sample, camera) < 12
        assert sample.world_to_camera == pytest.approx(camera.world_to_camera, abs=1e-3)
        assert 0.4 < sample.confidence.mean() < 1
    with fetched("builtin") as (_, folder):
        copy = shutil.copytree(folder, tmp_path / "another-name")
    assert handspan.load(copy).lineage.generations_since(samples[0].labeller) == 0


def test_one_camera_skips_still_and_empty_frames_and_gives_the_same_rows_in_stretches(cli, tmp_path, monkeypatch):
    frames = [shot(1, frame) for frame in (0, 1, 2, 2, 2, 2, 2, 2)] + [np.zeros((480, 640, 3), np.uint8)] * 2
    video, file = film(tmp_path / "cam1.mp4", frames), calibration_file(tmp_path / "rig.toml")
    result, samples = labelled(cli, video, "--calibration", file)
    assert result["skipped"]["near-duplicate"] >= 6
    assert result["skipped"]["with no hand"] >= 2
    still = [sample.side for sample in samples if sample.frame >= 2]
    assert len(still) == len(set(still)) > 0  # each hand once, from the frame in which it is first sure
    assert all(sample.source.endswith(f"cam1.mp4#{sample.frame}") for sample in samples)
    errors = [error_mm(replace(one, frame=min(one.frame, 2)), CAMERAS[1], rooted=True) for one in samples]
    assert np.median(errors) < 40  # an arm hides half of the left hand
    assert all(sample.confidence.max() <= 0.5 and sample.world_to_camera is None for sample in samples)
    monkeypatch.setattr("handspan.labelling.run.STRETCH_MOMENTS", 5)
    again = labelled(cli, video, "--calibration", file)[1]
    assert {(one.frame, one.side) for one in again} == {(one.frame, one.side) for one in samples}


@pytest.mark.cluster
def test_photos_are_labelled_on_ray_without_copies_or_broken_files(cli, tmp_path, monkeypatch):
    for name, data in {"a": encode_jpeg(shot(1, 0)), "b": encode_jpeg(shot(1, 0)) + b"\0", "c": b"no"}.items():
        write(tmp_path / f"photos/{name}.jpg", data)
    monkeypatch.setattr("handspan.inference.bulk.FEW_PICTURES", 1)
    monkeypatch.setattr("handspan.labelling.run._PHOTOS", 1)
    monkeypatch.setattr("handspan.labelling.work._Run", None)  # so only Ray's workers can answer
    result, samples = labelled(cli, tmp_path / "photos")
    assert sorted((sample.source[-5:], sample.side) for sample in samples) == [("a.jpg", "left"), ("a.jpg", "right")]
    assert result["skipped"] == {"near-duplicate": 2, "unreadable picture": 1}


def test_a_label_needs_its_augmentations_and_its_neighbours_to_agree():
    pose, camera = handspan.load(threads=1).pose, Calibration("", CAMERAS[1].camera)
    hand, other = (replace(view_of(CAMERAS[1], joints).hand, track_id=1) for joints in joints_at(0.0))
    assert from_one_camera(pose, shot(1, 0), camera, hand)
    assert not from_one_camera(pose, shot(1, 0), camera, replace(hand, joints_px=hand.joints_px - (0, 170)))
    assert fits_neighbours(hand, [[hand], [hand]])
    assert not fits_neighbours(hand, [[hand], []])
    assert not fits_neighbours(hand, [[other], [other]])


@pytest.fixture
def review(cli, tmp_path):
    """Of eight rendered rows in two files, the four least certain: 7, 6, 5 and 4."""
    items = list(synthetic.read(8, clip_share=0))
    for at, item in enumerate(items):
        item.sample.confidence, item.sample.labeller = np.full(21, 0.9 - at / 10), "builtin #0123456789ab"
        item.sample.split = "train" if at else "val"
    before = rows_of(ingest_here(items, synthetic.ORIGIN, "mine"))
    code, out, err = cli("review", "mine", "--out", tmp_path / "review", "--count", 4, "--json")
    assert (code, json.loads(out)["ids"]) == (0, [7, 6, 5, 4]), err
    return before, json.loads((tmp_path / "review" / ANNOTATIONS).read_text())


def corrected(cli, path):
    code, out, err = cli("correct", "mine", path, "--json")
    assert code == 0, err
    return json.loads(out), {row.id: row for row in rows_of(store().open("mine"))}


def test_cvats_export_comes_back_as_a_new_version(review, cli, tmp_path):
    before, coco = review
    picture = decode((tmp_path / "review" / IMAGES / coco["images"][0]["file_name"]).read_bytes())
    across, down = before[7].to_region[:, 2].astype(int)
    x, y = before[7].sample.joints_px.astype(int).T
    assert np.abs(picture[y, x].astype(int) - before[7].image()[y + down, x + across]).mean() < 4
    assert corrected(cli, tmp_path / "review/cvat.zip")[0]["version"] == 1

    moved, flipped, _, _ = coco["annotations"]
    moved["keypoints"][3 * 8] += 5
    moved["keypoints"][3 * 12 + 1] += 40
    moved["keypoints"][3 * 4 + 2] = 0  # "outside"
    flipped["category_id"] = 3 - flipped["category_id"]
    del coco["annotations"][2]
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("annotations/person_keypoints_Train.json", json.dumps(coco))
    result, after = corrected(cli, tmp_path / "export.zip")
    assert [result[key] for key in ("version", "corrected", "removed", "unchanged")] == [2, 2, 1, 1]
    assert sorted(after) == [0, 1, 2, 3, 4, 6, 7]
    old, new = before[7].sample, after[7].sample
    assert new.joints_px[[8, 12]] - old.joints_px[[8, 12]] == pytest.approx(np.array([[5, 0], [0, 40]]), abs=0.01)
    assert new.camera.project(new.joints_mm[8]) == pytest.approx(new.joints_px[8], abs=0.01)
    assert np.flatnonzero(np.isnan(new.joints_mm[:, 0])).tolist() == [4, 12]
    assert new.labeller == "builtin #0123456789ab, corrected by people"
    assert after[6].sample.side != before[6].sample.side
    assert (after[4].sample.labeller, after[7].region) == (old.labeller, before[7].region)
    assert len(rows_of(store().open("mine@1"))) == 8
    assert json.loads(cli("review", "mine", "--out", tmp_path / "next", "--count", 1, "--json")[1])["ids"] == [4]


def test_label_studios_export_comes_back_though_it_rounds_and_renames(review, cli, tmp_path):
    before, _ = review
    images, annotations = [], []
    for at, task in enumerate(json.loads((tmp_path / "review/label-studio.json").read_text())):
        keypoints = np.zeros((21, 3), int)
        for point in task["annotations"][0]["result"]:
            value = point["value"]
            place = JOINT_NAMES.index(value["keypointlabels"][0])
            keypoints[place] = round(value["x"] * 2.24), round(value["y"] * 2.24), 2
        keypoints[0, 0] += 9 * (at == 0)
        name = f"images/3f2a9c1b__{task['data']['image'].rpartition('/')[2]}"
        images.append({"id": at, "file_name": name, "width": 224, "height": 224})
        annotations.append({"id": at, "image_id": at, "category_id": 0, "keypoints": keypoints.ravel()})
    categories = [{"id": 0, "name": "default", "keypoints": JOINT_NAMES}]
    file = write(tmp_path / "result.json", {"images": images, "categories": categories, "annotations": annotations})
    result, after = corrected(cli, file)
    assert [result[key] for key in ("corrected", "removed", "unchanged")] == [1, 0, 3]
    assert after[7].sample.side == before[7].sample.side
    assert after[7].sample.joints_px[0] == pytest.approx(before[7].sample.joints_px[0] + (9, 0), abs=0.51)


def test_a_wrong_or_faulty_file_changes_nothing(review, refused, tmp_path):
    _, coco = review
    assert "no corrections are lost" in refused("review", "mine", "--out", tmp_path / "review")
    assert "Export 'COCO Keypoints'" in refused("correct", "mine", tmp_path / "review/label-studio.json")
    ingest_here(synthetic.read(8, seed=1, clip_share=0), synthetic.ORIGIN, "other")
    assert "is a row of other@1" in refused("correct", "other", tmp_path / "review")
    coco["annotations"][0]["keypoints"].pop()
    assert "62 numbers" in refused("correct", "mine", write(tmp_path / "short.json", coco))
    assert store().versions("mine") == [1]
