import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from handcore.camera import Camera
from handcore.crop import Crop, CropSettings
from handcore.errors import InputError
from handcore.images import decode
from handdata.items import Item, Origin
from handdata.sample import Row, Sample
from handspan.readers import synthetic
from handspan.store.ingest import ingest
from handspan.store.reading import RowGroup, read_rows
from handspan.store.schema import to_rows, to_table
from handspan.store.splits import carve
from helpers import ingest_here, picture, right_hand, rows_of, store, write


@pytest.fixture(params=["folder", "s3"])
def anywhere(request):
    if request.param == "s3":
        request.getfixturevalue("s3")


def render(rows=20, seed=0, name="data", **options):
    return ingest_here(synthetic.read(rows, seed, **{"clip_share": 0} | options), synthetic.ORIGIN, name)


@given(
    st.text(),
    st.none() | st.text(min_size=1),
    arrays(float, (21, 3), elements=st.floats(-1e4, 1e4, width=32) | st.just(np.nan)),
    st.sampled_from([None, Camera(600, 601, 3, 4, (0.5, 0.25, 0, 0, 1))]),
    st.binary(),
)
def test_a_row_survives_the_schema(source, track, joints_mm, camera, region):
    sample = Sample(source=source, group=source, track=track, joints_mm=joints_mm, camera=camera, frame=2**40)
    [back] = to_rows(to_table([Row(5, sample, np.arange(4.0), (7, 8), region, np.eye(2, 3))]))
    assert (back.id, back.size, back.region) == (5, (7, 8), region)
    assert (back.sample.source, back.sample.track, back.sample.camera, back.sample.frame) == (
        source,
        track,
        camera,
        2**40,
    )
    np.testing.assert_array_equal(back.sample.joints_mm, joints_mm)


def test_the_later_columns_survive_and_a_file_without_them_reads_as_unknown(storage):
    later = {
        "capture": "take-1",
        "camera_name": "left",
        "time_s": 86_400.001,
        "labeller": "models:/hand/3",
        "world_to_camera": np.arange(12.0).reshape(3, 4),
        "confidence": np.r_[np.nan, np.arange(20) / 32],
    }
    samples = [Sample(source="a", group="g", **later), Sample(source="b", group="g")]
    table = to_table([Row(0, sample, np.arange(4.0), (7, 8), b"picture", np.eye(2, 3)) for sample in samples])
    given, left_out = (row.sample for row in to_rows(table))
    np.testing.assert_equal({name: getattr(given, name) for name in later}, later)

    storage.mkdir()
    pq.write_table(table.drop_columns(list(later)), storage / "old.parquet")
    for pictures in (True, False):
        old, _ = read_rows([RowGroup(store().storage, "old.parquet", 0, 2)], pictures=pictures)
        for sample in (old.sample, left_out):
            assert {name: getattr(sample, name) for name in later} == dict.fromkeys(later)


def test_ingesting_again_makes_a_version_and_keeps_the_first(anywhere):
    first, same, other = render(), render(), render(seed=1)
    assert [dataset.version for dataset in (first, same, other)] == [1, 2, 3]
    assert first.manifest.content_hash == same.manifest.content_hash != other.manifest.content_hash
    assert store().open("data").version == 3
    assert [row.region for row in rows_of(store().open("data@1"))] == [row.region for row in rows_of(same)]


def test_two_ingests_at_once_get_a_version_each(anywhere):
    manifest = render(2).manifest
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: store().publish("data", manifest).version, range(4))) == [2, 3, 4, 5]


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interrupted_ingest_leaves_nothing(anywhere, earlier):
    kept = [row.region for row in rows_of(render(4))] if earlier else None

    def interrupted(write, starts):
        yield write(starts[-1])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(synthetic.read(257, 1), synthetic.ORIGIN, store(), "data", interrupted)
    assert store().names() == ["data"] * earlier
    assert len((store().folder("data") / "data").names()) == earlier
    assert not earlier or [row.region for row in rows_of(store().open("data"))] == kept


def test_row_groups_are_short_runs_of_one_track():
    dataset = render(100, clip_share=0.4)
    for group in dataset.row_groups:
        samples = [row.sample for row in read_rows([group])]
        assert len(samples) <= 16
        assert len({sample.track for sample in samples}) == 1
        assert samples[0].track is None or np.all(np.diff([sample.frame for sample in samples]) == 1)
    assert sum(row.sample.track is not None for row in rows_of(dataset)) == 32 + 20  # the second clip is cut short


def test_validation_is_carved_by_group_and_stays_put_as_a_dataset_grows():
    groups = [f"g{number}" for number in range(2000)]
    assert len(carve(set(groups))) == pytest.approx(200, abs=40)
    assert carve(set(groups[:500])) == carve(set(groups)) & set(groups[:500])
    assert [len(carve(set(groups[:count]))) for count in (0, 1, 2)] == [0, 0, 1]
    assert render(name="a").manifest.groups == render(name="b").manifest.groups


@pytest.mark.parametrize(("split", "depth", "tolerance"), [("train", 900, 3), ("train", 250, 3), ("test", 900, 0.01)])
def test_the_stored_region_crops_like_the_whole_picture(tmp_path, split, depth, tolerance):
    path, camera = picture(tmp_path / "large.bmp", (4000, 3000)), Camera(1500, 1500, 1200, 1700)
    joints = right_hand() + np.array([0, 0, depth - 500])
    item = Item(Sample(source="large", group="g", joints_mm=joints, camera=camera), str(path))
    [row] = rows_of(ingest_here([item], Origin("test", ""), split=split))
    crop = Crop.around(row.box_px, camera, CropSettings(128, 1.4), roll_deg=45)
    assert max(row.image().shape) <= 1024
    assert np.abs(row.pixels(crop).astype(int) - crop.pixels(np.array(Image.open(path)))).mean() <= tolerance
    np.testing.assert_allclose(row.sample.joints_px, camera.project(joints), atol=1e-3)


def test_a_region_that_is_the_whole_picture_keeps_its_bytes(tmp_path):
    path = picture(tmp_path / "small.jpg", (224, 224))
    sample = Sample(source="small", group="g", joints_mm=right_hand(), camera=Camera(500, 500, 112, 112))
    assert rows_of(ingest_here([Item(sample, str(path))], Origin("test", "")))[0].region == path.read_bytes()


def test_a_damaged_file_is_named(storage):
    dataset = render()
    path = storage / "datasets/data" / dataset.manifest.files[0].path
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged"):
        rows_of(dataset)


def test_list_show_and_dump(cli, hands, tmp_path):
    [listed] = json.loads(cli("data", "list", "--json")[1])
    assert (listed["name"], listed["rows"], set(listed["splits"])) == ("hands", 64, {"train", "val"})
    assert "hands  1        synthetic" in cli("data", "list")[1]
    assert cli("data", "show", "hands", "--out", tmp_path / "new/sheet.png", "--rows", 12)[0] == 0
    assert decode((tmp_path / "new/sheet.png").read_bytes()).shape == (2 * 208, 6 * 192, 3)
    dumped = [json.loads(line) for line in cli("data", "dump", "hands:val")[1].splitlines()]
    assert len(dumped) == listed["splits"]["val"]
    assert (dumped[0]["labeller"], dumped[0]["confidence"]) == ("renderer", None)
    projected = Camera(*dumped[0]["intrinsics"]).project(np.array(dumped[0]["joints_mm"]))
    np.testing.assert_allclose(dumped[0]["joints_px"], projected, atol=0.01)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (b'{"format_version": 99}', "newer Handspan"),
        (b"{", "is damaged"),
        (b'{"format_version": 1}', "origin: Field required"),
    ],
)
def test_a_manifest_that_cannot_be_read_is_named(edit, cause):
    render(2).folder.write("versions/1.json", edit)
    with pytest.raises(InputError, match=rf"versions/1\.json.*{cause}"):
        store().open("data")


def test_a_killed_ingests_files_go_with_the_next_but_a_living_ones_stay(storage):
    killed = write(storage / f"datasets/.ingest-{'0' * 32}/data/x/train-0.parquet", b"half")

    def mapper(write_shard, starts):
        written = [write_shard(start) for start in starts]
        ingest_here(synthetic.read(1), synthetic.ORIGIN, "meanwhile")
        return written

    photo = picture(storage.parent / "a.jpg", (32, 32))
    box = np.array([4.0, 4, 24, 24])
    items = [Item(Sample(source="a", group=str(number), box_px=box), str(photo)) for number in range(257)]
    dataset = ingest(items, synthetic.ORIGIN, store(), "slow", mapper)
    assert len(rows_of(dataset)) == 257
    assert not killed.exists()
    assert sorted(path.name for path in (storage / "datasets").iterdir()) == ["meanwhile", "slow"]
