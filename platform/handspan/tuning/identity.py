"""Which stored campaign a command means: the one whose trials are comparable with those that it asks for.

The budget is not compared, so that a campaign can be extended. Nor are the `finder` keys, which no trial uses.
"""

import hashlib
import json
import re
from typing import Any

from handcore.errors import InputError
from handnets.parts import PARTS
from handspan.config.campaign import Campaign
from handspan.config.recipe import Recipe
from handspan.env.location import Location
from handspan.training.record import defining, differences
from handspan.tuning.trials import CampaignState

# Format 1 stored only a hash: of these keys, and of any later one that was not at its default. The list never grows.
_FORMAT_1_KEYS = re.compile(
    r"seed|(.*\.)?(data\.(train|val|watch|val_rows|val_occluded|objective)"
    r"|augment\.(rotation_deg|scale|shift|colour|motion_blur|wrong_side|views)"
    r"|train\.(steps|epochs|batch_size|learning_rate|warmup|weight_decay|precision|validate_every))"
    r"|init_from|run\.name|run\.register_as"
)


def config_of(campaign: Campaign) -> dict[str, Any]:
    """What a campaign stores of itself."""
    return {"recipe": campaign.recipe({}).model_dump(mode="json"), **_varied(campaign)}


def name_of(campaign: Campaign, campaigns: Location) -> str:
    """`run.name`; else that of the same campaign in the folder `campaigns`; else a new one, made from its config."""
    if name := campaign.recipe({}).run.name:
        return name
    for name in campaigns.names():
        if re.fullmatch(rf"{re.escape(campaign.name)}-[0-9a-f]{{8}}", name):
            state = CampaignState.read(campaigns / name)
            if state and not _changes(campaign, state):
                return name
    return f"{campaign.name}-{_digest(campaign, _trial_keys(campaign.recipe({})))[:8]}"


def require_same(campaign: Campaign, state: CampaignState, name: str) -> None:
    if changes := _changes(campaign, state):
        raise InputError(
            f"run.name={name} exists with another campaign: {'; '.join(changes[:5])}. "
            "Repeat that one, or use another run.name."
        )


def winner_keys(recipe: Recipe) -> dict[str, Any]:
    """The keys of the parts that only the winner trains: all but the pose network."""
    return {key: value for key, value in defining(recipe).items() if key.split(".")[0] in PARTS}


def _changes(campaign: Campaign, state: CampaignState) -> list[str]:
    if state.config is None:
        return [] if state.definition == _format_1_digest(campaign) else ["its config differs"]
    # Through today's Recipe, so that keys added since the campaign began take their defaults.
    before = _trial_keys(Recipe.model_validate(state.config["recipe"])) | {
        k: state.config[k] for k in _varied(campaign)
    }
    return differences(before, _trial_keys(campaign.recipe({})) | _varied(campaign))


def _varied(campaign: Campaign) -> dict[str, Any]:
    return campaign.spec.model_dump(mode="json", include={"space", "variants"})


def _trial_keys(recipe: Recipe) -> dict[str, Any]:
    unused = winner_keys(recipe)
    return {key: value for key, value in defining(recipe).items() if key not in unused}


def _digest(campaign: Campaign, keys: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([_varied(campaign), keys], sort_keys=True).encode()).hexdigest()


def _format_1_digest(campaign: Campaign) -> str:
    def ending(key: str) -> list[str]:
        """The same for a stage's key as for the recipe's."""
        return key.split(".")[-2:]

    defaults = [(ending(key), value) for key, value in defining(Recipe()).items()]
    hashed = {
        key: value
        for key, value in _trial_keys(campaign.recipe({})).items()
        if _FORMAT_1_KEYS.fullmatch(key) or (ending(key), value) not in defaults
    }
    return _digest(campaign, hashed)
