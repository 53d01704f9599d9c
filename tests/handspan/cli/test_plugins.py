"""Models and readers from a module beside the job. tests/system/test_plugins.py has an installed package."""

import json
import os
import sys
from unittest.mock import patch

import pytest

import handspan
import trees
from handcore.cards import POSE
from handcore.errors import InputError
from handnets import plugins
from handnets.catalog import MODELS
from handnets.packaging.folder import Part, save_model
from handspan.config.campaign import load_campaign
from handspan.config.loading import load_recipe
from handspan.readers import reader_for
from helpers import ROOT, write

EXAMPLE = ROOT / "examples/plugin"
MODEL, READER = EXAMPLE / "tiny_model.py", EXAMPLE / "npz_reader.py"


@pytest.fixture(autouse=True)
def forgotten_afterwards(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    with patch.dict(os.environ):
        yield


def test_a_model_and_a_reader_on_trial_are_tuned_in_local_processes(cli, tmp_path):
    code, out, err = cli("ingest", "npz", trees.recordings(tmp_path / "takes"), "--name", "mine", "--plugin", READER)
    assert (code, out) == (0, "mine@1: 12 rows (8 train, 4 val), 0 skipped\n"), err

    # The second variant diverges, and the third kills its process.
    fatal = "import dataclasses, multiprocessing, os\nfrom tiny_model import TinySettings\n"
    fatal += "@dataclasses.dataclass(frozen=True)\nclass Fatal(TinySettings):\n    kind: str = 'fatal'\n"
    fatal += "    def build(self, fresh):\n"
    fatal += "        return os._exit(9) if multiprocessing.parent_process() else super().build(fresh=fresh)\n"
    variants = {"plain": {}, "wild": {"train.learning_rate": 1e30}, "fatal": {"model.kind": "fatal"}}
    campaign = write(tmp_path / "c.yaml", {"recipe": str(EXAMPLE / "tiny.yaml"), "seeds": 1, "variants": variants})
    keys = ["data.train=mine", "train.steps=4", "train.batch_size=4", "train.log_every=1", "train.device=cpu"]
    tried = ["--plugin", MODEL, "--plugin", write(tmp_path / "fatal_model.py", fatal)]
    code, out, err = cli("tune", campaign, *keys, "--local", "--out", tmp_path / "best", *tried, "--json")
    assert code == 0, err
    trials = json.loads(out)["trials"]
    assert [trial["status"] for trial in trials] == ["finished", "failed", "failed"]
    assert trials[2]["error"] == "its process died"
    assert json.loads(out)["metrics"]["mpjpe_mm"] == pytest.approx(trials[0]["metrics"]["mpjpe_mm"], abs=0.05)
    assert not (tmp_path / "store/mlflow").exists()

    del os.environ[plugins.TRIED]
    assert handspan.load(tmp_path / "best").pose.crop.size == 64  # its graph needs no plugin
    with pytest.raises(InputError, match=r"no model kind 'tiny'\. It is provided by the module 'tiny_model'"):
        handspan.load(tmp_path / "best", runtime="torch")


def test_a_card_cannot_make_loading_import_anything(tmp_path, monkeypatch):
    plugins.try_out(str(MODEL))
    save_model({POSE: Part(MODELS["tiny"]().build(fresh=False))}, tmp_path / "model")
    card = json.loads((tmp_path / "model/model.json").read_text())
    card["parts"][POSE]["settings"]["kind"] = "stranger:Settings"
    card["parts"][POSE]["provider"] = {"module": "stranger"}
    write(tmp_path / "model/model.json", card)
    monkeypatch.syspath_prepend(write(tmp_path / "model/stranger.py", "").parent)
    with pytest.raises(InputError, match="provided by the module 'stranger'"):
        handspan.load(tmp_path / "model")
    assert "stranger" not in sys.modules


def test_a_plugins_model_replaces_a_recipes_and_has_its_keys_checked(tmp_path):
    plugins.try_out(str(MODEL))
    assert load_recipe("demo", {"model.kind": "tiny", "model.crop_size": "32"}).model == {
        "kind": "tiny",
        "crop_size": 32,
    }
    text = "recipe: scat-plain\nvariants: {ours: {}, theirs: {model.kind: tiny}}"
    campaign = load_campaign(str(write(tmp_path / "c.yaml", text)))
    ours, theirs = (campaign.recipe(params).model for _, params in campaign.ablation()[:2])
    assert (ours["crop_size"], theirs) == (96, {"kind": "tiny"})
    with pytest.raises(InputError, match="Did you mean 'channels'"):
        load_recipe(str(EXAMPLE / "tiny.yaml"), {"model.chanels": "[8]"})


def test_a_packages_folder_offers_what_it_imports_from_itself_and_goes_to_workers_whole(tmp_path):
    for name, source in (("net", MODEL), ("labels", READER)):
        write(tmp_path / f"my_hands/{name}.py", source.read_text())
    folder = write(tmp_path / "my_hands/__init__.py", "from . import labels\nfrom .net import TinySettings").parent
    plugins.try_out(f"{folder}/")
    assert (MODELS["tiny"].__module__, reader_for("NPZ").__name__) == ("my_hands.net", "my_hands.labels")
    code, variables = plugins.for_workers()
    assert code == [folder]
    os.environ |= variables | {plugins.TRIED: "/a/path/on/the/drivers/machine"}
    assert MODELS["tiny"].__module__ == "my_hands.net"


SETTINGS = "import dataclasses\n@dataclasses.dataclass\nclass S:\n    kind: str = '{}'\n    def build(self): ...\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("absent.py", None, "must be a .py file or a package's folder"),
        ("my-model.py", "", "a name that can be imported"),
        ("json.py", "", "has the name of another module"),
        ("bare_module.py", "x = 1", "has no model and no reader"),
        ("own_name.py", SETTINGS.format("scat"), "'scat', which is Handspan's own"),
        ("half_made.py", SETTINGS.format("mine"), "views_needed"),
        ("other_kind.py", SETTINGS.format("mine2"), "no model kind 'mine'. Did you mean 'mine2'?"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_with_its_cause(refused, tmp_path, name, text, cause):
    path = tmp_path / name if text is None else write(tmp_path / name, text)
    assert cause in refused("train", "demo", "model.kind=mine", "--plugin", path)


def test_a_broken_package_is_named_and_harms_no_other_kind(tmp_path, monkeypatch):
    for package in ("one", "two"):
        write(tmp_path / f"{package}-1.dist-info/METADATA", f"Name: {package}\nVersion: 1\n")
        points = f"[handspan.models]\n{package} = not_there:S\nboth = {package}:S\n"
        write(tmp_path / f"{package}-1.dist-info/entry_points.txt", points)
    monkeypatch.syspath_prepend(tmp_path)
    plugins.try_out(str(MODEL))
    assert load_recipe(str(EXAMPLE / "tiny.yaml")).model["kind"] == "tiny"
    with pytest.raises(InputError, match="the package one provides 'one', but not_there:S does not load"):
        load_recipe("demo", {"model.kind": "one"})
    with pytest.raises(InputError, match=r"provided by both the package \w+ and the package"):
        load_recipe("demo", {"model.kind": "both"})
