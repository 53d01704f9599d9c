"""What storage remembers of a run, so that the same `run.name` resumes it. It lies in runs/NAME/."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from handcore.cards import DETECTOR, POSE
from handcore.errors import InputError
from handspan.config.documents import flattened, merged
from handspan.config.recipe import OPERATIONAL, Recipe
from handspan.env.location import Location
from handspan.env.records import encode_record, read_record

FORMAT_VERSION = 2  # in 1, the parent has no parts
_NEW_DEFAULTS: list[tuple[str, float]] = [("mask_rate", 0), ("pose_length", 0), ("steps_factor", 1)]
_NEW_IN_FINETUNE: list[tuple[str, float]] = [("learning_rate", 5e-4), ("backbone_rate", 0.2), ("layer_decay", 0.85)]
_NEW_IN_FINETUNE += [("beta2", 0.98), ("grad_clip", 50), ("validate_every", 100), ("val_rows", 256)]
_FILE = "run.json"


@dataclass(frozen=True)
class RunRecord:
    recipe: dict[str, Any]
    model: dict[str, Any]  # the model's full settings
    pins: dict[str, int]  # dataset versions
    parent: dict[str, Any] | None  # the name and parts of what init_from meant at the start
    run_id: str
    result: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Location) -> "RunRecord | None":
        if (values := read_record(folder, _FILE, FORMAT_VERSION)) is None:
            return None
        if picture := (values["result"] or {}).get("picture"):  # the store may have moved since
            values["result"]["picture"] = str(folder / picture.rpartition("/")[2])
        return cls(**values)

    def write(self, folder: Location) -> None:
        folder.write(_FILE, encode_record(asdict(self), FORMAT_VERSION))

    @property
    def parent_name(self) -> str | None:
        return self.parent["name"] if self.parent else None

    @property
    def inherited(self) -> dict[str, dict[str, Any]]:
        """The settings, thresholds and lineage of each part whose weights came from `init_from`."""
        if not self.parent or "parts" in self.parent:
            return self.parent["parts"] if self.parent else {}
        # Format 1 had one lineage for the whole parent, and its detector's settings.
        parts = {POSE: {"settings": self.model}}
        if DETECTOR in self.parent and not self.recipe.get(DETECTOR):
            parts[DETECTOR] = {"settings": self.parent[DETECTOR]}
        return {name: part | {"thresholds": {}, "lineage": self.parent["lineage"]} for name, part in parts.items()}

    def resumed(self, recipe: Recipe) -> Recipe:
        """The recipe to go on with. A run from before 0.5.0 keeps the defaults that it began with."""
        # Through today's Recipe, so that keys added since the run began take their defaults.
        before, now = defining(Recipe.model_validate(self.recipe)), defining(recipe)
        if "ema" not in self.recipe["train"]:
            # No such run could set `backbone_rate`, so that value comes from today's `finetune`.
            new = _NEW_DEFAULTS + (_NEW_IN_FINETUNE if now["train.backbone_rate"] == 0.2 else [])
            changed = [key for key in now if (key.rpartition(".")[2], now[key]) in new and key in before]
            recipe = Recipe.model_validate(merged(recipe.model_dump(mode="json"), {k: before[k] for k in changed}))
        if changes := differences(before, defining(recipe)):
            raise InputError(
                f"run.name={recipe.run.name} exists with another config: {'; '.join(changes[:5])}. "
                "Give the same config to resume it, or another run.name."
            )
        return recipe


def defining(recipe: Recipe) -> dict[str, Any]:
    """The dotted keys that decide what a run learns."""
    values = flattened(recipe.model_dump(mode="json"))
    return {
        key: value for key, value in values.items() if key.split(".")[-2:] not in [["train", k] for k in OPERATIONAL]
    }


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{key} was {json.dumps(before.get(key))}, now {json.dumps(now.get(key))}"
        for key in sorted(before | now)
        if before.get(key) != now.get(key)
    ]
