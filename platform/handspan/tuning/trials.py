"""A campaign's trials, as storage remembers them. A campaign resumes from this, and not from Ray Tune's own files."""

from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, Literal

from handspan.config.campaign import Params
from handspan.env.location import Location
from handspan.env.records import encode_record, read_typed_record

FORMAT_VERSION = 2  # 1 has `definition` and no `config`
_FILE = "campaign.json"


@dataclass
class Trial:
    number: int
    params: Params
    variant: str | None = None
    status: Literal["running", "finished", "pruned", "failed"] = "running"
    history: list[tuple[int, float]] = field(default_factory=list)  # step and cost of each validation
    metrics: dict[str, float] = field(default_factory=dict)  # of the checkpoint with the lowest cost
    run_id: str | None = None
    error: str | None = None

    @property
    def cost(self) -> float:
        return min((cost for _, cost in self.history), default=float("inf"))

    def record(self, step: int, metrics: dict[str, float]) -> None:
        """Takes one validation's metrics, named as in MLflow."""
        if metrics["val/objective"] < self.cost:
            kept = {k: v for k, v in metrics.items() if k.startswith("val/") or k == "train/pose_length"}
            self.metrics = {k.removeprefix("val/").replace("/", "_"): v for k, v in kept.items()}
            del self.metrics["objective"]
        self.history = [point for point in self.history if point[0] < step] + [(step, metrics["val/objective"])]


@dataclass
class CampaignState:
    run_id: str
    pins: dict[str, int]
    config: dict[str, Any] | None = None  # the recipe, the space and the variants
    trials: list[Trial] = field(default_factory=list)
    definition: str | None = None  # a hash of the config

    @classmethod
    def read(cls, folder: Location) -> "CampaignState | None":
        return read_typed_record(cls, folder, _FILE, FORMAT_VERSION)

    def write(self, folder: Location) -> None:
        folder.write(_FILE, encode_record(asdict(self), FORMAT_VERSION))

    @property
    def contenders(self) -> list[list[Trial]]:
        """The finished trials, in groups that rank by their mean: a variant's seeds, or one trial of a search.

        The best group comes first, and so does the best trial in each.
        """
        groups: dict[str | int, list[Trial]] = {}
        for trial in sorted((one for one in self.trials if one.status == "finished"), key=lambda one: one.cost):
            groups.setdefault(trial.number if trial.variant is None else trial.variant, []).append(trial)
        return sorted(groups.values(), key=lambda group: fmean(trial.cost for trial in group))
