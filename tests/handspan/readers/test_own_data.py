"""Users' own labels: table, coco and yolo, and `data check` on deliberately wrong copies."""

import json

import numpy as np
import pytest
from PIL import Image

import handspan
from handcore.crop import CropSettings
from handcore.errors import InputError
from handcore.hints import Hints
from handcore.images import decode
from handcore.requests import given_request
from handcore.skeleton import JOINT_NAMES, known
from handdata.batches import Augmentation, make_batch
from handspan.readers import reader_for
from helpers import ingested, phone_jpeg, picture, right_hand, rows_of, samples_of, write
from trees import TIP_FIRST, project

MM = right_hand().round(2)
PX = project(MM).round(2)
CAMERA = [600, 600, 320, 240]
HEADER = ["image", "side", "fx", "fy", "cx", "cy", *(f"{name}_{axis}_mm" for name in JOINT_NAMES for axis in "xyz")]
CELLS = ["a.jpg", "right", *map(str, CAMERA), *map(str, MM.ravel())]
CSV = f"{','.join(HEADER)}\n{','.join(CELLS)}\n"


@pytest.fixture
def folder(tmp_path):
    return picture(tmp_path / "mine/a.jpg").parent


def lines(*records):
    return "".join(json.dumps(record, default=np.ndarray.tolist) + "\n" for record in records)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ";").replace(".", ",").replace("a,jpg", "a.jpg"),
        CSV.replace(",", ", ").replace("right", "RIGHT "),
        f"Hand labels, session 3\n\n{CSV}\n,,,\n",
        f"{','.join(HEADER).upper().replace('_', ' ')}\n,,\n{','.join(CELLS)}",
        f'{",".join(HEADER[::-1])},note\n{",".join(CELLS[::-1])},"a, b"\n',
        f"{','.join(HEADER[:6] + [f'{a}{j}' for j in range(21) for a in 'xyz'])}\n{','.join(CELLS)}",
        f"{','.join(HEADER).replace('_mm', '_m')}\n{','.join(CELLS[:6] + [f'{v / 1000:.5f}' for v in MM.ravel()])}",
        f'image,intrinsics,joints_mm\na.jpg,"600,600,320,240","{MM.tolist()}"',
        lines({"image": "a.jpg", "joints_mm": MM, "intrinsics": CAMERA, "side": "right"}),
        "\n"
        + lines(
            {"Image": ".\\a.jpg", "Joints_MM": MM.ravel(), "Intrinsics": [[600, 0, 320], [0, 600, 240], [0, 0, 1]]}
        ),
        json.dumps([{"image": "a.jpg", "joints_mm": MM.tolist(), "intrinsics": CAMERA}], indent=2),
    ],
    ids=range(14),
)
def test_a_table_as_people_save_it(folder, text):
    [sample] = samples_of(ingested("table", write(folder / "labels.csv", text)))
    np.testing.assert_allclose(sample.joints_mm, MM, atol=1e-3)
    np.testing.assert_allclose(sample.joints_px, PX, atol=0.01)
    assert sample.side == "right"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV.replace("image", "thing"), "no header row with an `image` column"),
        (CSV.replace("wrist_y_mm", "wrist_x_mm"), "'wrist_x_mm' is there twice"),
        (CSV.replace("wrist_y", "wrst_y"), "'wrst_y_mm' names no joint"),
        (CSV.replace("right", "both"), "line 2: side must be left, right or blank"),
        (CSV.replace("600", "six", 1), "line 2: 'six' under fx is not a number"),
        (CSV.replace("600,600,320,240", ",,,"), "line 2: 3D joints need intrinsics"),
        (CSV.replace("a.jpg", "a,b.jpg"), "line 2: 70 cells under 69 columns"),
        ("image;x0;y0;x1;y1\na.jpg;1,234;200;300;400", "decimal mark or a thousands separator"),
        (CSV.replace("a.jpg", "b.jpg"), r"1 missing picture \(first: b\.jpg\)"),
        (CSV.replace("a.jpg", "ä.jpg").encode("latin1"), "not UTF-8"),
        (lines({"image": "a.jpg", "joints_px": PX[:20]}), "line 1: joints_px must"),
        (lines({"image": "a.jpg", "joints_px": PX})[:-9], "line 1"),
    ],
    ids=range(12),
)
def test_a_table_that_cannot_be_read_says_why(folder, storage, text, cause):
    with pytest.raises(InputError, match=cause):
        ingested("table", write(folder / "labels.csv", text))
    assert not list(storage.rglob("*.json"))


def test_3d_2d_and_partly_labelled_rows_stand_together(folder, cli):
    partial = [None if joint in (3, 4) else point for joint, point in enumerate(PX.tolist())]
    records = [{"joints_mm": MM, "intrinsics": CAMERA}, {"joints_px": PX}, {"joints_px": partial, "side": "L"}, {}]
    dataset = ingested("table", write(folder / "labels.jsonl", lines(*({"image": "a.jpg", **r} for r in records))))
    assert dataset.manifest.skipped == {"no joints_px or joints_mm": 1}
    dumped = [json.loads(line) for line in cli("data", "dump", "data")[1].splitlines()]
    assert [row["side"] for row in dumped] == ["right", "unknown", "left"]
    assert [row["joints_mm"] is None for row in dumped] == [False, True, True]
    assert dumped[2]["joints_px"] == partial


def coco(keypoints, size=(640, 480), name="a.jpg", category=None, **fields):
    return {
        "images": [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 1, "keypoints": np.ravel(keypoints), **fields}],
        "categories": [{"id": 1, "name": "hand", **(category or {})}],
    }


def test_coco_visibility_names_3d_and_layout(tmp_path):
    points = np.c_[PX, np.full(21, 2)]
    points[6] = 0
    picture(tmp_path / "set/images/val2017/a.jpg")
    names = [
        "wrist",
        *(f"{f}{n}" for f in ("thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger") for n in "1234"),
    ]
    order = [*TIP_FIRST, 0]
    category = {"name": "Left hand", "keypoints": [names[joint] for joint in order]}
    write(tmp_path / "set/annotations/hands_val2017.json", coco(points[order], category=category))
    write(tmp_path / "set/annotations/captions.json", {"annotations": [{"caption": "a hand"}]})
    [sample] = samples_of(ingested("coco", tmp_path / "set"))
    assert (sample.split, sample.side, np.flatnonzero(~known(sample.joints_px)).tolist()) == ("val", "left", [6])
    np.testing.assert_allclose(sample.joints_px[7:], PX[7:], atol=1e-3)
    path = write(tmp_path / "set/images/val2017/3d.json", coco(points, joints_mm=MM, intrinsics=CAMERA))
    np.testing.assert_allclose(samples_of(ingested("coco", path))[0].joints_mm, MM, atol=1e-3)


def test_coco_whole_body_gives_each_valid_hand(folder):
    hands = {"lefthand_kpts": np.c_[PX, np.ones(21)].ravel(), "righthand_kpts": [0] * 63, "righthand_valid": False}
    [sample] = samples_of(ingested("coco", write(folder / "body.json", coco([1] * 51, lefthand_valid=True, **hands))))
    assert sample.side == "left"
    np.testing.assert_allclose(sample.joints_px, PX, atol=1e-3)


def test_coco_labels_for_a_picture_of_another_size_are_not_used(folder):
    with pytest.raises(InputError, match="picture size differs"):
        ingested("coco", write(folder / "labels.json", coco(np.c_[PX, np.ones(21)], size=(1280, 960))))


def yolo_line(points, kind=0, size=(640, 480)):
    return " ".join(map(str, [kind, 0.5, 0.5, 0.4, 0.4, *(points / (*size, 1)[: points.shape[1]]).ravel()])) + "\n"


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
@pytest.mark.parametrize("config", [True, False])
def test_yolo_layouts(tmp_path, layout, config):
    root, hidden = tmp_path / "set", np.c_[PX, np.arange(21) != 5]
    for split, text in (
        ("train", yolo_line(hidden) + "\n" + yolo_line(PX, 1)),
        ("valid", yolo_line(PX).replace(" ", ", ")),
    ):
        picture(root / layout.format(kind="images", split=split) / "a.b.JPG")
        write(root / layout.format(kind="labels", split=split) / "a.b.txt", text)
    picture(root / layout.format(kind="images", split="train") / "background.png")
    if config:
        train, val = (layout.format(kind="images", split=split) for split in ("train", "valid"))
        write(
            root / "data.yaml", f"path: /gone\ntrain: ../{train}\nval: {val}\nkpt_shape: [21, 3]\nnames: [hand, left]"
        )
    dataset = ingested("yolo", root)
    first, second, third = samples_of(dataset)
    assert (dataset.manifest.counts, dataset.manifest.skipped) == ({"train": 2, "val": 1}, {"missing labels": 1})
    assert (first.side, second.side) == ("unknown", "left" if config else "unknown")
    assert np.flatnonzero(~known(first.joints_px)).tolist() == [5]
    np.testing.assert_allclose([second.joints_px, third.joints_px], [PX, PX], atol=1e-3)


@pytest.mark.parametrize(
    ("line", "cause"), [("0 0.5 0.5 0.1 0.1", "5 numbers"), (yolo_line(PX, size=(1, 1)), "not pixels")]
)
def test_yolo_lines_that_are_not_hands_say_why(tmp_path, line, cause):
    picture(tmp_path / "set/images/a.jpg")
    write(tmp_path / "set/labels/a.txt", line)
    with pytest.raises(InputError, match=rf"a\.txt, line 1: .*{cause}"):
        ingested("yolo", tmp_path / "set")


def test_the_real_yolo_set_lists_whole_with_unknown_sides(real):
    items = list(reader_for("yolo").read(real / "yolo-hands"))
    assert len(items) == len(list((real / "yolo-hands/labels").rglob("*.txt")))
    assert {(item.sample.split, item.sample.side) for item in items} == {("train", "unknown"), ("val", "unknown")}


@pytest.mark.parametrize("kind", ["table", "coco", "yolo"])
@pytest.mark.parametrize("size", [(480, 640), (1800, 2400)])
def test_a_phone_jpeg_keeps_its_labels_in_place_from_ingest_to_prediction(tmp_path, model_folder, kind, size):
    upright, points = np.zeros((size[1], size[0], 3), np.uint8), PX.round() - (80, 0)
    x, y = points[8].astype(int)
    upright[y - 5 : y + 6, x - 5 : x + 6] = (255, 0, 0)
    path = write(tmp_path / "set/images/a.jpg", phone_jpeg(upright))
    write(tmp_path / "set/labels/a.txt", yolo_line(points, size=size))
    write(tmp_path / "set/labels.json", coco(np.c_[points, np.ones(21)], size))
    write(tmp_path / "set/labels.jsonl", lines({"image": "images/a.jpg", "joints_px": points}))
    [row] = rows_of(ingested(kind, tmp_path / "set", split="test"))
    assert row.size == size
    np.testing.assert_allclose(row.sample.joints_px, points, atol=1e-3)

    batch = make_batch([[row]], CropSettings(128, 1.4), Augmentation(colour=0, motion_blur=0), np.random.default_rng(0))
    u, v = batch["joints_px"][0, 0, 8].round().astype(int)
    assert batch["crops"][0, 0, v, u].tolist() == pytest.approx([255, 0, 0], abs=25)
    request = given_request(
        decode(path.read_bytes()), Hints.of(row.box_px, side="right"), handspan.load(model_folder).pose.crop
    )
    assert np.abs(request.pixels[0].astype(int) - row.pixels(request.crops[0])).max() <= 1


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P", "I;16"])
def test_greyscale_and_alpha_pictures_work(folder, mode):
    grey = Image.open(folder / "a.jpg").convert("L")
    deep = Image.fromarray(np.array(grey).astype(np.uint16) * 257)
    (deep if mode == "I;16" else grey.convert(mode)).save(folder / "b.png")
    [row] = rows_of(
        ingested("table", write(folder / "l.jsonl", lines({"image": "b.png", "joints_px": PX})), split="test")
    )
    left, top = (-row.to_region[:, 2]).astype(int)
    assert row.image()[20, 30].tolist() == [grey.getpixel((left + 30, top + 20))] * 3


def swap(first, second):
    order = np.arange(21)
    order[first : first + 4], order[second : second + 4] = np.arange(second, second + 4), np.arange(first, first + 4)
    return order


@pytest.fixture
def check_copy(real, tmp_path, cli):
    """Checks a table of the real FreiHAND labels, after `change`. Gives the checks that failed."""
    joints, cameras = (json.loads((real / f"freihand/training_{name}.json").read_text()) for name in ("xyz", "K"))

    def check(change):
        records = []
        for number in range(30):
            record = {"image": str(real / f"freihand/training/rgb/{number:08d}.jpg"), "side": "right"}
            record |= {"joints_mm": np.array(joints[number]) * 1000, "intrinsics": np.array(cameras[number])}
            records.append(record | change(record))
        ingested("table", write(tmp_path / "copy.jsonl", lines(*records)))
        code, out, _ = cli("data", "check", "data", "--json", "--out", tmp_path / "worst.png")
        failed = {one["check"]: one["message"] for one in json.loads(out)["checks"] if one["verdict"] == "failed"}
        assert code == bool(failed)
        return failed

    return check


def test_check_passes_a_true_copy_and_catches_wrong_ones(check_copy, tmp_path):
    assert check_copy(lambda r: {}) == {}
    assert "look like metres" in check_copy(lambda r: {"joints_mm": r["joints_mm"] / 1000})["bone_lengths"]
    assert decode((tmp_path / "worst.png").read_bytes()).shape[1] == 6 * 192
    assert set(check_copy(lambda r: {"side": "left"})) == {"side"}
    assert set(check_copy(lambda r: {"joints_px": project(r["joints_mm"], r["intrinsics"]) + 9})) == {"reprojection"}
    leaking = check_copy(lambda r: {"subject": "ann", "split": "test" if r["image"].endswith("1.jpg") else "train"})
    assert set(leaking) == {"leakage"}


@pytest.mark.parametrize(
    "order", [*(swap(a, b) for a in range(1, 21, 4) for b in range(a + 4, 21, 4)), [0, *TIP_FIRST]], ids=range(11)
)
def test_check_catches_any_two_fingers_swapped_and_reversed_fingers(check_copy, order):
    assert "joint_order" in check_copy(lambda r: {"joints_mm": r["joints_mm"][order]})


def test_check_catches_swapped_fingers_in_2d_labels(check_copy):
    def flat(record, order):
        return {"joints_px": project(record["joints_mm"], record["intrinsics"])[order], "joints_mm": None}

    assert check_copy(lambda r: flat(r, np.arange(21))) == {}
    assert "joint_order" in check_copy(lambda r: flat(r, swap(5, 13)))


def test_pictures_that_are_cut_short_are_skipped_and_flagged(folder, cli):
    whole = (folder / "a.jpg").read_bytes()
    write(folder / "cut.jpg", whole[: len(whole) // 2])
    write(folder / "empty.jpg", b"")
    records = [{"image": name, "joints_px": PX} for name in ("a.jpg", "cut.jpg", "empty.jpg")]
    assert ingested("table", write(folder / "l.jsonl", lines(*records))).manifest.skipped == {"unreadable picture": 2}
    assert cli("data", "check", "data")[0] == 1


def test_picture_names_are_found_however_their_accents_and_spaces_are_spelt(folder):
    picture(folder / "\u00e9 b.jpg")
    names = ["\u00e9 b.jpg", "e\u0301 b.jpg", "\u00e9\u00a0b.jpg", "a\0.jpg"]
    dataset = ingested("table", write(folder / "l.jsonl", lines(*({"image": name, "joints_px": PX} for name in names))))
    assert (dataset.rows, len(dataset.groups), dataset.manifest.skipped) == (3, 1, {"missing picture": 1})


def test_moving_a_folder_changes_no_group(tmp_path):
    picture(tmp_path / "here/mine/day1/a.jpg")
    write(tmp_path / "here/mine/labels.jsonl", lines({"image": "day1/a.jpg", "joints_px": PX}))
    assert ingested("table", tmp_path / "here/mine").groups == {"own/mine/day1/a.jpg"}
    assert ingested("table", (tmp_path / "here").rename(tmp_path / "there") / "mine").groups == {"own/mine/day1/a.jpg"}
