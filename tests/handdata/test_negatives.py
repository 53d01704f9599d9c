"""Crops with no hand, and first looks."""

import numpy as np

from handcore.crop import CropSettings, upright_deg
from handdata.batches import Augmentation, make_batch
from handdata.negatives import box_without_hand, busy_spot
from helpers import ingested, picture, rows_of, write

CROP = CropSettings(64, 1.25, upright=True)


def batch_of(rows, **how):
    batch = make_batch([[row] for row in rows], CROP, Augmentation(**how), np.random.default_rng(0))
    return {name: values[:, 0] for name, values in batch.items()}


def test_a_box_beside_the_hand_holds_at_most_half_of_it(hands):
    rng, shares = np.random.default_rng(0), []
    for row in rows_of(hands):
        if (box := box_without_hand(row, row.image(), rng)) is not None:
            joints_px = row.sample.joints_px
            shares.append(((joints_px > box[:2]) & (joints_px < box[2:])).all(axis=1).mean())
    assert len(shares) > 50
    assert 0.2 < max(shares) <= 0.5


def test_such_a_crop_has_no_other_label(hands):
    batch = batch_of(rows_of(hands), no_hand=0.4)
    absent = ~batch["present"]
    assert 0.2 < absent.mean() < 0.6
    assert not any(batch[name][absent].any() for name in ("valid_2d_any_side", "valid_3d", "valid_side"))
    assert batch["valid_2d_any_side"][~absent].all()


def test_photos_with_no_hand_are_ingested_whole_and_are_always_absent(tmp_path):
    picture(tmp_path / "rooms/a.JPG"), picture(tmp_path / "rooms/upstairs/b.png", (90, 300))
    write(tmp_path / "rooms/notes.txt", "no picture")
    dataset = ingested("empty", tmp_path / "rooms", split="train")
    assert dataset.manifest.skipped == {"not a picture": 1}
    assert [row.image().shape[:2] for row in rows_of(dataset)] == [(480, 640), (300, 90)]
    assert not batch_of(rows_of(dataset) * 4)["present"].any()


def test_first_looks_lie_any_way_up_and_are_either_hand(hands):
    batch = batch_of(rows_of(hands) * 3, first_look=0.5, wrong_side=0, rotation_deg=180)
    turned = np.cos(np.radians([upright_deg(one) for one in batch["joints_px"]])) < np.cos(np.radians(40))
    assert 0.25 < turned.mean() < 0.5
    assert 0.35 < batch["is_right"][turned].mean() < 0.65
    assert batch["is_right"][~turned].mean() > 0.8


def test_spots_fall_mostly_where_a_picture_has_detail():
    rng, image = np.random.default_rng(0), np.full((200, 400, 3), 128, np.uint8)
    image[:100, 300:] = rng.integers(256, size=(100, 100, 3))
    x, y = np.array([busy_spot(image, rng) for _ in range(200)]).T
    assert 0.8 < ((x > 0.75) & (y < 0.5)).mean() < 1
