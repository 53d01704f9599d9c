"""The public datasets: on real samples where there are some, and on trees in the publishers' layouts."""

import json
import pickle

import numpy as np
import pytest

import trees
from handcore.crop import CropSettings
from handcore.errors import InputError
from handcore.skeleton import TIPS, known, tight_box
from handdata.batches import Augmentation, make_batch
from handdata.metrics import consecutive_triples
from handspan.readers import ho3d, mhp
from handspan.store.reading import read_rows
from helpers import ingested, right_hand, rows_of, samples_of, write

POINT = np.array([10.0, 20, 500])


def with_point(joint=8):
    joints = right_hand()
    joints[joint] = POINT
    return joints


def test_mhp_projects_onto_the_publishers_projections(real):
    samples = {sample.source: sample for sample in samples_of(ingested("mhp", real / "mhp-val"))}
    files = sorted((real / "mhp-val/projections_2d/data_1").iterdir())
    assert (len(samples), len(files)) == (400, 12)
    for path in files:
        sample = samples[f"annotated_frames/data_1/{path.stem.replace('jointsCam', 'webcam')}.jpg"]
        lines = [line.split() for line in path.read_text().splitlines()]
        pixels = np.array([line[1:] for line in lines[:21]], float)
        expected = pixels[[20, 17, 16, 18, 19, 1, 0, 2, 3, 5, 4, 6, 7, 13, 12, 14, 15, 9, 8, 10, 11]]
        np.testing.assert_allclose(sample.joints_px[1:], expected[1:], atol=0.01)
        palm = sample.joints_mm[9] + (sample.joints_mm[0] - sample.joints_mm[9]) / 3.6
        np.testing.assert_allclose(mhp.CAMERA.project(palm), expected[0], atol=0.01)


@pytest.mark.parametrize(
    ("kind", "folder", "counts", "skipped"),
    [
        ("rhd", "rhd", 60, {"missing picture": 2668}),
        ("freihand", "freihand", 70, {}),
        ("stb", "stb", 2, {"missing picture": 2998}),
        ("interhand", "interhand", 6, {}),
        ("coco", "coco-hands", 8, {}),
        ("mhp", "mhp-val", 400, {}),
    ],
)
def test_real_samples_ingest_and_pass_the_check(real, cli, kind, folder, counts, skipped):
    dataset = ingested(kind, real / folder)
    assert (dataset.rows, dataset.manifest.skipped) == (counts, skipped)
    code, out, _ = cli("data", "check", "data", "--json")
    assert code == 0, out


def test_mhp_skips_what_is_missing_and_is_found_below_the_source(tmp_path):
    root = trees.mhp(tmp_path / "downloads/mhp_v2", 4)
    (root / "annotated_frames/data_1/1_joints.txt").unlink()
    write(root / "annotated_frames/data_1/2_webcam_1.jpg", b"")
    write(root / "augmented_samples/data_1/0_webcam_1.jpg", b"")
    dataset = ingested("mhp", tmp_path / "downloads")
    assert dataset.manifest.skipped == {"missing joints file": 1, "unreadable picture": 1}
    np.testing.assert_allclose(samples_of(dataset)[1].joints_mm, right_hand(3), atol=1e-3)
    trees.mhp(tmp_path / "downloads/other", 1)
    with pytest.raises(InputError, match="several datasets"):
        ingested("mhp", tmp_path / "downloads")


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    root, marker = trees.mhp(tmp_path / "mhp", 1), tmp_path / "ran"
    write(root / "calibrations/data_1/webcam_1/rvec.pkl", f"cos\nmkdir\n(S'{marker}'\ntR.")
    with pytest.raises(InputError, match=r"rvec\.pkl.*os\.mkdir"):
        ingested("mhp", root)
    assert not marker.exists()


def test_rhd_takes_the_left_hand_only_when_it_has_more_mask_pixels(tmp_path):
    masks = [{17: 10, 18: 11}, {17: 10, 18: 10}, {2: 6, 17: 5, 33: 10, 1: 500}]
    samples = samples_of(ingested("rhd", trees.rhd(tmp_path / "RHD_published_v2", masks).parent))
    assert [sample.side for sample in samples] == ["right", "right", "left"]
    for sample, expected in zip(samples, [right_hand(0), right_hand(1), trees.left_hand(2)], strict=True):
        np.testing.assert_allclose(sample.joints_mm, expected, atol=1e-3)
        np.testing.assert_allclose(sample.joints_px, trees.project(expected), atol=1e-3)


def test_freihand_copies_share_labels_and_a_split(tmp_path):
    samples = samples_of(ingested("freihand", trees.freihand(tmp_path / "f", [0, 1, 32560, 32561], 2)))
    for sample, entry in zip(samples, [0, 1, 0, 1], strict=True):
        np.testing.assert_allclose(sample.joints_mm, right_hand(entry), atol=1e-3)
    splits = [sample.split for sample in samples]
    assert splits[:2] == splits[2:]
    assert set(splits) == {"train", "val"}


@pytest.mark.parametrize("labelled", [False, True])
def test_freihand_evaluation_with_and_without_labels(tmp_path, labelled):
    trees.freihand(tmp_path / "all/FreiHAND_pub_v2", [0, 1], 3, "evaluation", labelled=False)
    if labelled:
        write(tmp_path / "all/FreiHAND_pub_v2_eval/evaluation_xyz.json", [right_hand() / 1000] * 3)
    dataset = ingested("freihand", tmp_path / "all")
    assert (dataset.manifest.counts, dataset.manifest.skipped) == ({"test": 2}, {"missing picture": 1})
    assert known(samples_of(dataset)[0].joints_mm).sum() == 21 * labelled


@pytest.mark.parametrize("source", ["", "FreiHAND_pub_v2"])
def test_freihands_two_archives_side_by_side(tmp_path, source):
    trees.freihand(tmp_path / "all/FreiHAND_pub_v2", [0], 1)
    trees.freihand(tmp_path / "all/FreiHAND_pub_v2", [0, 1], 2, "evaluation", labelled=False)
    trees.freihand(tmp_path / "all/FreiHAND_pub_v2_eval", [0, 1], 2, "evaluation")
    dataset = ingested("freihand", tmp_path / "all" / source)
    assert dataset.manifest.counts == {"train": 1, "test": 2}
    np.testing.assert_allclose(samples_of(dataset)[2].joints_mm, right_hand(1), atol=1e-3)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_ho3d_round_trips_and_counts_failed_fits(tmp_path, suffix):
    native = np.array([(joint, 0, -500) for joint in range(21)]) / 1000
    metas = {
        "ABF10/0000": {"handJoints3D": native, "camMat": trees.K},
        "ABF10/0001": {"handJoints3D": None, "camMat": None},
        "ABF11/0000": trees.ho3d_meta(right_hand()),
        "MC1/0000": trees.ho3d_meta(right_hand()),
    }
    dataset = ingested("ho3d", trees.ho3d(tmp_path / "ho3d", metas, suffix=suffix))
    line, hand, _ = samples = samples_of(dataset)
    assert dataset.manifest.skipped == {"the publisher's fit failed": 1}
    np.testing.assert_allclose(line.joints_mm[:9, 0], [0, 13, 14, 15, 16, 1, 2, 3, 17], atol=1e-4)
    np.testing.assert_allclose(ho3d.to_native(line.joints_mm), native, atol=1e-7)
    np.testing.assert_allclose(hand.joints_mm, right_hand(), atol=1e-3)
    assert [sample.group for sample in samples] == ["ho3d/ABF1", "ho3d/ABF1", "ho3d/MC1"]


def test_ho3d_evaluation_has_only_the_wrist_until_the_later_labels_are_there(tmp_path):
    meta = {"handJoints3D": np.array([0.01, -0.02, -0.5]), "camMat": trees.K, "handBoundingBox": [250, 150, 400, 330]}
    root = trees.ho3d(tmp_path / "ho3d", {"SM1/0001": meta, "AP10/0000": meta}, "evaluation")
    sample = samples_of(ingested("ho3d", root))[0]
    assert (known(sample.joints_mm).sum(), sample.box_px.tolist(), sample.split) == (1, [250, 150, 400, 330], "test")
    np.testing.assert_allclose(sample.joints_mm[0], POINT)
    write(root / "evaluation_xyz.json", [trees.ho3d_meta(right_hand(seed))["handJoints3D"] for seed in (1, 2)])
    by_name = {sample.source: sample.joints_mm for sample in samples_of(ingested("ho3d", root))}
    np.testing.assert_allclose(by_name["evaluation/SM1/rgb/0001.jpg"], right_hand(1), atol=1e-3)
    write(root / "evaluation_xyz.json", [])
    with pytest.raises(InputError, match="different versions"):
        ingested("ho3d", root)


def test_stb_views_and_wrist(tmp_path):
    trees.stb(tmp_path / "stb", "B1Random", "SK", [with_point()], ["SK_color"])
    root = trees.stb(tmp_path / "stb", "B2Random", "BB", [with_point()] * 2, ["BB_left", "BB_right"])
    colour, left, _, right, _ = samples_of(ingested("stb", root))
    np.testing.assert_allclose(colour.joints_mm[8], (40.095, 23.005, 500.674), atol=2e-3)
    np.testing.assert_allclose(colour.joints_px[8], (363.47, 264.36), atol=0.01)
    np.testing.assert_allclose(left.joints_mm[1:], with_point()[1:], atol=1e-3)
    np.testing.assert_allclose(left.joints_mm[0], 2 * with_point()[0] - with_point()[13], atol=1e-3)
    np.testing.assert_allclose(right.joints_mm[8], (10 - 120.054, 20, 500), atol=1e-3)
    assert (colour.split, left.split, left.side) == ("test", "train", "left")


def test_interhand_invalid_joints_reach_no_box_loss_or_score(tmp_path, cli, model_folder):
    [row] = rows_of(ingested("interhand", trees.interhand(tmp_path / "ih", "test", [7], invalid=(4, 20))))
    valid = np.delete(np.arange(21), [4, 20])
    np.testing.assert_allclose(row.sample.joints_mm[valid], right_hand()[valid], atol=1e-3)
    np.testing.assert_allclose(row.box_px, tight_box(trees.project(right_hand()[valid])), atol=1e-3)
    batch = make_batch([[row]], CropSettings(96, 1.4), Augmentation(wrong_side=0), np.random.default_rng(0))
    for mask in ("valid_3d", "valid_2d"):
        assert np.flatnonzero(batch[mask]).tolist() == valid.tolist()
    scores = json.loads(cli("evaluate", model_folder, "--data", "data", "--protocol", "interhand", "--json")[1])
    assert len(scores["per_joint"]) == 19
    assert scores["mpjpe_mm"] == pytest.approx(np.mean(list(scores["per_joint"].values())))


def test_interhand_splits_sides_gaps_and_black_pictures(tmp_path, cli):
    trees.interhand(tmp_path / "ih", "train", [1054, 1000, 1018], black=[1018])
    trees.interhand(tmp_path / "ih", "val", [1000], hand_type="left")
    dataset = ingested("interhand", trees.interhand(tmp_path / "ih", "test", [1], invalid=(0,)))
    assert (dataset.manifest.counts, dataset.manifest.skipped) == ({"train": 3, "val": 1}, {"invalid wrist": 1})
    runs = [[row.sample.frame for row in read_rows([group])] for group in dataset.row_groups]
    assert runs == [[1000, 1018], [1054], [1000]]
    samples = samples_of(dataset)
    assert (samples[0].frame_step, len(consecutive_triples(samples))) == (18, 0)
    np.testing.assert_allclose(samples[3].joints_mm, trees.left_hand(), atol=1e-3)
    worst = json.loads(cli("data", "check", "data", "--json")[1])["worst"]
    assert worst == [{"check": "pictures", "source": "images/train/Capture0/seq/cam400002/image1018.jpg"}]


@pytest.mark.parametrize("suffix", ["bmp", "PNG"])
def test_dexter_vector_invalid_tips_and_gaps(tmp_path, suffix):
    tips = [POINT, (0, 0, 32001), (30, 20, 500), (40, 20, 500), (50, 20, 500)]
    root = trees.dexter(tmp_path, [tips, [(0, 0, 32001)] * 5, [POINT + 50] * 5, tips], suffix=suffix)
    (root / f"dexter+object/data/Grasp1/color/Color_0003.{suffix}").unlink()
    write(root / "dexter+object/data/Grasp1/color/Thumbs.db", "")
    dataset = ingested("dexter", root)
    assert dataset.manifest.skipped == {"no valid fingertip": 1, "missing picture": 1}
    for sample in samples_of(dataset):
        np.testing.assert_allclose(sample.joints_mm[4], (17.030, -25.768, 495.154), atol=2e-3)
        np.testing.assert_allclose(sample.joints_px[4], (345.20, 217.74), atol=0.01)
        assert np.flatnonzero(known(sample.joints_mm)).tolist() == [tip for tip in TIPS if tip != 8]


@pytest.mark.parametrize("version", ["v1", "v1_1"])
def test_fpha_vector_with_empty_and_one_line_files(tmp_path, version):
    trees.fpha(tmp_path / "fpha", "Subject_1/pour_milk/1", [], 2, version)
    trees.fpha(tmp_path / "fpha", "Subject_2/close_milk/4", [with_point()], 1, version)
    dataset = ingested("fpha", trees.fpha(tmp_path / "fpha", "Subject_2/pour_milk/1", [with_point(7)], 1, version))
    [sample] = samples_of(dataset)
    assert dataset.manifest.skipped == {"missing labels": 2, "withdrawn by the publisher": 1}
    np.testing.assert_allclose(sample.joints_mm[7], (36.097, 19.897, 503.945), atol=2e-3)
    np.testing.assert_allclose(sample.joints_px[7], (1035.71, 595.79), atol=0.01)
    np.testing.assert_allclose(sample.joints_mm - (25.7, 1.22, 3.902), with_point(7), atol=2)
    assert sample.split == "test"


def test_labels_of_the_wrong_shape_name_their_file(tmp_path):
    root = trees.ho3d(tmp_path / "ho3d", {"MC1/0000": {"handJoints3D": np.zeros((20, 3)), "camMat": trees.K}})
    with pytest.raises(InputError, match=r"0000\.pkl: handJoints3D has shape \(20, 3\)"):
        ingested("ho3d", root)
    write(root / "train/MC1/meta/0000.pkl", pickle.dumps({"camMat": trees.K})[:-9])
    with pytest.raises(InputError, match=r"0000\.pkl"):
        ingested("ho3d", root)
