"""Where a model came from: its runs, with their code, starting weights and datasets, and the terms of each.

A lineage travels with exports, so it holds no path, and leakage groups only as hashes.
"""

import base64
import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

A_FOLDER = "a model folder"  # stands for any model's path
_RENDERED_GROUP = re.compile(r"synthetic/([0-9]+)/([0-9]{1,9})")  # its seed, and its number
# Weights that their own makers released. timm asks that ImageNet's terms be assumed for those that it trained.
_MAKERS_TERMS = {
    r"vit_\w+_dinov2(\.lvd142m)?": ("Apache-2.0", "DINOv2, by Meta, pretrained on LVD-142M"),
    r"tf_mobilenetv3_\w+(\.in1k)?": ("Apache-2.0", "MobileNetV3, by Google, pretrained on ImageNet"),
}
_ASSUMED_TERMS = ("non-commercial research only (ImageNet's terms, assumed for timm's weights)", "timm")


@dataclass(frozen=True)
class StartingWeights:
    name: str
    licence: str
    credit: str

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> tuple["StartingWeights", ...]:
        """What a network with these settings downloads, if it starts afresh."""
        if not (settings.get("pretrained") and (name := settings.get("backbone"))):
            return ()
        terms = next((terms for pattern, terms in _MAKERS_TERMS.items() if re.fullmatch(pattern, name)), _ASSUMED_TERMS)
        return (cls(name, *terms),)


@dataclass(frozen=True)
class DatasetUse:
    name: str
    stage: str
    role: str  # train, val or watch
    rows: int = 0
    content_hash: str = ""
    format: str = ""
    licence: str = ""
    credit: str = ""
    synthetic: bool = False
    labelled_by: str | None = None  # the model that made its labels
    labeller_licence: str | None = None


@dataclass(frozen=True)
class TrainingRun:
    run_id: str = ""
    model: str | None = None  # the name under which a later run started from it
    config: dict[str, Any] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    starting_weights: tuple[StartingWeights, ...] = ()
    datasets: tuple[DatasetUse, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", self.model and public_name(self.model))
        if parent := self.config.get("init_from"):
            object.__setattr__(self, "config", self.config | {"init_from": public_name(parent)})

    @property
    def licences(self) -> set[str]:
        trained_on = [one for one in self.datasets if one.role == "train"]
        terms = [one.licence for one in self.starting_weights] + [one.licence for one in trained_on]
        terms += [own for one in trained_on for own in (one.labeller_licence or "").split("; ")]  # a model has several
        return set(filter(None, terms))

    @property
    def fingerprint(self) -> str:
        """The same in every copy, version and export of what this run trained, under whatever name."""
        data = [one.content_hash for one in Lineage((self,)).pose_datasets()]
        return _hashed(json.dumps([self.run_id, self.config, self.code, data], sort_keys=True, default=str))[:12]

    def joined(self, other: "TrainingRun") -> "TrainingRun":
        weights = dict.fromkeys(self.starting_weights + other.starting_weights)
        return replace(self, starting_weights=(*weights,), datasets=(*dict.fromkeys(self.datasets + other.datasets),))

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "TrainingRun":
        config = values.get("config", {})
        if "starting_weights" in values:
            weights = tuple(StartingWeights(**one) for one in values["starting_weights"])
        else:  # before 0.5.0, only the config tells
            weights = () if config.get("init_from") else StartingWeights.of(config.get("model", {}))
            weights += StartingWeights.of((config.get("finder") or {}).get("model", {}))
        datasets = tuple(DatasetUse(**one) for one in values.get("datasets", ()))
        return cls(values.get("run_id", ""), values.get("model"), config, values.get("code", {}), weights, datasets)


@dataclass(frozen=True)
class Groups:
    """A set of leakage groups that hides their names. A long run's millions of rendered ones take a bit each."""

    hashes: frozenset[str] = frozenset()
    rendered: Mapping[str, int] = field(default_factory=dict)  # for each seed, a bit for each number

    @classmethod
    def of(cls, names: Iterable[str]) -> "Groups":
        hashes, numbers = set(), defaultdict(list)
        for name in names:
            if match := _RENDERED_GROUP.fullmatch(name):
                numbers[match[1]].append(int(match[2]))
            else:
                hashes.add(_hashed(name))
        bits = {seed: np.packbits(np.bincount(used) > 0, bitorder="little") for seed, used in numbers.items()}
        return cls(frozenset(hashes), {seed: int.from_bytes(one.tobytes(), "little") for seed, one in bits.items()})

    def among(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that are in the set."""
        bitmaps = {seed: _bytes_of(bits) for seed, bits in self.rendered.items()}

        def holds(name: str) -> bool:
            if not (match := _RENDERED_GROUP.fullmatch(name)):
                return _hashed(name) in self.hashes
            bitmap, (byte, bit) = bitmaps.get(match[1], b""), divmod(int(match[2]), 8)
            return byte < len(bitmap) and bool(bitmap[byte] >> bit & 1)

        return sorted(filter(holds, names))

    def __or__(self, other: "Groups") -> "Groups":
        seeds = sorted({*self.rendered, *other.rendered})
        rendered = {seed: self.rendered.get(seed, 0) | other.rendered.get(seed, 0) for seed in seeds}
        return Groups(self.hashes | other.hashes, rendered)

    def to_json(self) -> dict[str, Any]:
        packed = {seed: zlib.compress(_bytes_of(bits)) for seed, bits in self.rendered.items()}
        return {"hashes": sorted(self.hashes), "rendered": {k: base64.b64encode(v).decode() for k, v in packed.items()}}

    @classmethod
    def from_json(cls, values: Mapping[str, Any] | list[str]) -> "Groups":
        if isinstance(values, list):  # before 0.5.0, their names
            return cls.of(values)
        bitmaps = {seed: zlib.decompress(base64.b64decode(text)) for seed, text in values["rendered"].items()}
        return cls(frozenset(values["hashes"]), {seed: int.from_bytes(one, "little") for seed, one in bitmaps.items()})


@dataclass(frozen=True)
class Lineage:
    runs: tuple[TrainingRun, ...] = ()  # newest first
    training_groups: Groups = Groups()  # of all those runs

    @property
    def licences(self) -> list[str]:
        """Of all that the weights learned from: starting weights, training data and the models that labelled it."""
        return sorted({licence for run in self.runs for licence in run.licences})

    def pose_datasets(self) -> list[DatasetUse]:
        """Newest run first. A stage named in brackets is another part's."""
        return [one for run in self.runs for one in run.datasets if not one.stage.startswith("(")]

    def validation_sets(self) -> list[str]:
        """Those that chose the pose network's weights, in the last stage that trained it."""
        for run in self.runs:
            if used := Lineage((run,)).pose_datasets():
                return [one.name for one in used if one.role == "val" and one.stage == used[-1].stage]
        return []

    def labeller(self, model: str) -> str:
        """How rows and manifests name this model as the maker of their labels: `builtin #3fa4c1d09be2`."""
        return f"{public_name(model)} #{self._pose_runs()[0].fingerprint}"

    def generations_since(self, labeller: str | None) -> int | None:
        """0 if `labeller` names this model, 1 if it names the one that this was fine-tuned from, and so on."""
        runs = enumerate(self._pose_runs())
        return next((at for at, run in runs if f"#{run.fingerprint}" in (labeller or "")), None)

    def _pose_runs(self) -> list[TrainingRun]:
        return [run for run in self.runs if Lineage((run,)).pose_datasets()] or [*self.runs] or [TrainingRun()]

    def then(self, run: TrainingRun, groups: Iterable[str]) -> "Lineage":
        return Lineage((run, *self.runs), self.training_groups | Groups.of(groups))

    def named(self, model: str) -> "Lineage":
        """As an ancestor's, which a later run knows by that name."""
        newest, *earlier = self.runs or [TrainingRun()]
        return replace(self, runs=(replace(newest, model=newest.model or model), *earlier))

    def __or__(self, other: "Lineage") -> "Lineage":
        """Of two parts together. A run that trained both stands once."""
        runs = list(self.runs)
        for run in other.runs:
            same = [at for at, mine in enumerate(runs) if mine == run or (run.run_id and mine.run_id == run.run_id)]
            if same:
                runs[same[0]] = runs[same[0]].joined(run)
            else:
                runs.append(run)
        return Lineage(tuple(runs), self.training_groups | other.training_groups)

    def to_json(self, *, groups: bool = True) -> dict[str, Any]:
        newest, *ancestors = map(asdict, self.runs or [TrainingRun()])
        values = newest | {"licences": self.licences, "ancestors": ancestors}
        return values | ({"training_groups": self.training_groups.to_json()} if groups else {})

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Lineage":
        runs = map(TrainingRun.from_json, (values, *values.get("ancestors", ())))
        groups = Groups.from_json(values.get("training_groups", []))
        return cls(tuple(run for run in runs if run != TrainingRun()), groups)


def public_name(model: str) -> str:
    """A model's name, unless that is a path."""
    return model if re.fullmatch(r"models:/.*|builtin(-fast)?", model) else A_FOLDER


def _hashed(group: str) -> str:
    return hashlib.sha256(group.encode(errors="surrogatepass")).hexdigest()[:16]


def _bytes_of(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")
