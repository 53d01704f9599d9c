"""Whole pictures: hands found, false hands and identities."""

import json

import numpy as np
import pytest
from PIL import Image

import handspan
import puppets
from handdata.items import Item, Origin
from handdata.sample import Sample
from handspan.store.pictures import Pictures
from helpers import ingest_here, ingested, picture, rows_of, write

SQUARE = np.r_[[[-0.5, -0.5], [0.5, 0.5]], np.zeros((19, 2))]


def hand(x, y, extent, **fields):
    return {"joints_px": (SQUARE * extent + (x, y)).tolist(), **fields}


def scored(cli, tmp_path, records, *options):
    path = write(tmp_path / "p.jsonl", "\n".join(map(json.dumps, records)))
    code, out, err = cli("evaluate", path, "--data", "data", "--json", *options)
    assert code == 0, err
    return json.loads(out)


def boxes(tmp_path, text):
    for name in "abc":
        picture(tmp_path / f"boxes/{name}.png")
    return ingested("table", write(tmp_path / "boxes/boxes.csv", text).parent)


@pytest.mark.parametrize(
    ("hands", "found", "false"),
    [
        ([hand(130, 120, 21)], 1, 0),
        ([hand(130, 120, 19)], 0, 1),
        ([hand(130, 120, 119)], 1, 0),
        ([hand(130, 120, 121)], 0, 1),
        ([hand(130, 141, 60)], 0, 1),
        ([hand(130, 120, 60)] * 2, 1, 1),
        ([hand(146, 120, 60), hand(101, 120, 119)], 2, 0),  # the first fits both boxes, and the nearer is not its own
    ],
)
def test_a_box_is_found_by_one_hand_of_about_its_size_whose_mean_lies_in_it(cli, tmp_path, hands, found, false):
    boxes(tmp_path, "image,x1,y1,x2,y2\na.png,100,100,160,140\na.png,145,100,205,140\n")
    result = scored(cli, tmp_path, [{"image": "a.png", "hands": hands}])
    assert (result["samples"], result["missed"], result["found"], result["false_hands"]) == (
        2,
        2 - found,
        found / 2,
        false,
    )


def test_hands_in_a_picture_with_none_are_false_and_a_hand_on_each_rows_line_stands_once(cli, tmp_path):
    boxes(
        tmp_path,
        "image,x1,y1,x2,y2,room\na.png,0,0,60,60,hall\na.png,200,0,260,60,hall\nb.png,,,,,yard\nc.png,0,0,9,9,yard",
    )
    both = [hand(30, 30, 50), hand(230, 30, 50)]
    records = [{"id": 0, "hands": both}, {"id": 1, "hands": both}, {"id": 2, "hands": [hand(320, 240, 400)]}]
    result = scored(cli, tmp_path, records, "--by", "room", "--by", "size", "--report", tmp_path / "r.html")
    assert (result["samples"], result["missed"], result["false_per_picture"]) == (3, 1, pytest.approx(1 / 3))
    assert {room: (one["found"], one["false_hands"]) for room, one in result["by"]["room"].items()} == {
        "hall": (1, 0),
        "yard": (0, 1),
    }
    assert "The most faults" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,640,480,hand,10,20.5,70,60",
        "My boxes\n\nImage;X2;Y2;X1;Y1\na.png;70;60;10;20,5",
        "image,bbox_left,bbox_top,bbox_width,bbox_height\na.png,10,20.5,60,39.5",
        'image,box\na.png,"[10, 20.5, 70, 60]"',
    ],
)
def test_boxes_alone_are_read_as_tools_write_them(tmp_path, text):
    [row] = rows_of(boxes(tmp_path, text))
    assert row.box_px.tolist() == [10, 20.5, 70, 60]


def test_a_table_of_boxes_beside_one_of_joints_is_not_read(tmp_path):
    write(tmp_path / "boxes/joints.jsonl", {"image": "a.png", **hand(99, 99, 50)})
    assert len(rows_of(boxes(tmp_path, "image,x1,y1,x2,y2\na.png,70,70,130,130"))) == 1


def test_a_whole_picture_is_stored_once_and_only_where_it_is_scored(cli, refused, tmp_path, monkeypatch):
    path = picture(tmp_path / "a.png")
    for split in ("test", "train"):
        samples = [Sample(source="a.png", group="g", joints_px=SQUARE * 30 + x) for x in (100, 300)]
        dataset = ingest_here([Item(one, str(path)) for one in samples], Origin("table", ""), split=split)
        stored, original = Pictures(dataset).stored([0, 1]), np.array(Image.open(path))
        np.testing.assert_allclose(stored[260:340, 260:340], original[260:340, 260:340], atol=8)
        assert (stored[400:] == (original[400:] if split == "test" else 0)).all()
        assert sum(file.stat().st_size for file in (tmp_path / "store").rglob(f"{split}*")) < 1.5 * path.stat().st_size
    monkeypatch.setattr(handspan, "load", lambda *_: puppets.predictor())
    assert "ingest it again" in refused("evaluate", "puppets", "--data", "data", "--protocol", "whole")


def test_pictures_of_one_name_in_two_folders_are_not_one_picture(cli, refused, tmp_path):
    for at, folder in enumerate("xy"):
        picture(tmp_path / f"set/{folder}/1.png", value=at)
        write(tmp_path / f"set/{folder}/boxes.csv", "image,x1,y1,x2,y2\n1.png,0,0,60,60")
    ingested("table", tmp_path / "set")
    assert scored(cli, tmp_path, [{"id": 0, "hands": [hand(30, 30, 50), hand(31, 30, 50)]}])["missed"] == 1


@pytest.fixture
def video(tmp_path):
    """A red right hand and a green left one, moving slowly."""
    items = []
    for frame in range(8):
        places = {"right": (puppets.RED, 100 + frame, 120), "left": (puppets.GREEN, 350 - frame, 120)}
        Image.fromarray(puppets.frame(*places.values())).save(path := tmp_path / f"{frame}.png")
        for side, (_, x, y) in places.items():
            box = np.array([x - 35.0, y - 35, x + 35, y + 35])
            sample = Sample(
                source=path.name, group="g", track=side, frame=frame, side=side, box_px=box, box_from="label"
            )
            items.append(Item(sample, str(path)))
    return ingest_here(sorted(items, key=lambda item: item.sample.track), Origin("table", ""))


def test_a_track_that_changes_identity_is_a_switch_even_across_a_miss(cli, video, tmp_path):
    identities = [(1, 2), (1, 2), (2, 1), (2, 1), (None, 1), (3, 1), (3, 1), (3, 1)]
    records = [
        {
            "image": f"{frame}.png",
            "hands": [
                hand(x, 120, 60, track_id=one, side="right") for x, one in zip((100, 350), pair, strict=True) if one
            ],
        }
        for frame, pair in enumerate(identities)
    ]
    result = scored(cli, tmp_path, records)
    assert (result["identity_switches"], result["missed"], result["side_accuracy"]) == (3, 1, pytest.approx(7 / 15))


def test_a_model_tracks_a_datasets_videos_and_writes_what_it_found(cli, refused, video, tmp_path, monkeypatch):
    monkeypatch.setattr(handspan, "load", lambda name, *_: puppets.predictor(detector=name == "sees"))
    assert "has no finder" in refused("evaluate", "blind", "--data", "data")
    path = tmp_path / "own.jsonl"
    direct = json.loads(cli("evaluate", "sees", "--data", "data", "--json", "--predictions", path)[1])
    assert (direct["samples"], direct["false_hands"], direct["identity_switches"]) == (16, 0, 0)
    assert direct["found"] >= 0.75 and direct["side_accuracy"] == 1
    again = json.loads(cli("evaluate", path, "--data", "data", "--json")[1])
    assert again | {"model": "puppets", "overlap": direct["overlap"]} == direct
    assert sorted(json.loads(line)["id"] for line in path.read_text().splitlines()) == list(range(16))


def test_a_yolo_detection_dataset_is_boxes_alone(tmp_path):
    picture(tmp_path / "set/images/a.jpg")
    write(tmp_path / "set/labels/a.txt", "0 0.5 0.5 0.1 0.1\n1 0.5 0.25 0.25 0.25")
    write(tmp_path / "set/data.yaml", "names: [cup, left hand]")
    [row] = rows_of(ingested("yolo", tmp_path / "set"))
    assert (row.box_px.tolist(), row.sample.side, row.sample.is_box_alone) == ([240, 60, 400, 180], "left", True)
