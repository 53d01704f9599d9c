"""Every key of a recipe, with its type, default and limits."""

from dataclasses import asdict
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, field_validator, model_validator

from handcore.cards import POSE
from handcore.errors import InputError
from handdata.batches import Augmentation
from handnets.catalog import ModelSettings
from handnets.loop.schedule import Precision
from handnets.parts import PARTS
from handspan.env.names import NAME_PATTERN

DEMO_ROWS = 4000


Count = Annotated[int, Field(ge=1)]
Objective = Literal["mpjpe_mm", "pa_mpjpe_mm", "accel_mm", "auc", "pa_auc", "error_2d_px", "error_2d_percent"]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _entries(option: str) -> BeforeValidator:
    """Accepts `a`, `a,b`, `[a, b]`, `{a: OPTION, b: OPTION}` and lists that mix names with such pairs."""

    def expand(value: Any) -> Any:
        entries: list[Any] = []
        for entry in value if isinstance(value, list | tuple) else [value]:
            if isinstance(entry, str):
                entries += [{"name": name.strip()} for name in entry.split(",") if name.strip()]
            elif isinstance(entry, dict) and "name" not in entry:
                entries += [{"name": name} | ({option: given} if given else {}) for name, given in entry.items()]
            elif entry is not None:
                entries.append(entry)
        return entries

    return BeforeValidator(expand)


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value or ()


class Source(Section):
    name: str
    weight: float = Field(default=1.0, gt=0)


class Validation(Section):
    name: str
    protocol: str | None = None  # by default, the first that the labels support


class Data(Section):
    train: Annotated[tuple[Source, ...], _entries("weight"), Field(min_length=1)] = (Source(name="synthetic"),)
    val: Annotated[tuple[Validation, ...], _entries("protocol")] = ()  # by default, the training sets' own
    watch: Annotated[tuple[Validation, ...], _entries("protocol")] = ()  # scored too, but never picks a checkpoint
    rendered_rows: Count = DEMO_ROWS  # of `synthetic`, where the run has to render it
    share_3d: float = Field(default=0.5, ge=0, lt=1)  # of each batch, mixed in if `train` has only 2D labels
    val_rows: Count = 1024
    val_occluded: bool = False  # also score the first validation set with occluders pasted on
    objective: Objective | None = None  # picks the best checkpoint; by default, the protocol's mean error
    augment: Augmentation = Augmentation()


class Train(Section):
    steps: Count | None = None  # wins over epochs
    epochs: float = Field(default=40.0, gt=0)
    steps_factor: float = Field(default=1.0, gt=0)  # for a stage, so that train.steps sizes a whole recipe
    batch_size: int = Field(default=96, ge=2)
    learning_rate: float = Field(default=5e-4, gt=0)
    warmup: float = Field(default=0.05, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    beta2: float = Field(default=0.999, gt=0, lt=1)
    backbone_rate: float = Field(default=1.0, ge=0)
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    grad_clip: float | None = Field(default=None, gt=0)
    ema: float | None = Field(default=None, gt=0, lt=1)
    accumulate: Count = 1
    freeze: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()  # parts of the model
    precision: Precision = "auto"
    workers: Count = 1
    device: Literal["auto", "cpu", "gpu"] = "auto"
    cpus_per_worker: float | None = Field(default=None, gt=0)
    max_failures: int = Field(default=2, ge=0)
    log_every: Count = 20
    validate_every: Count = 1000
    checkpoint_every: Count = 500


# Where and how often, not what: a run may resume with other values of these.
OPERATIONAL = ("workers", "device", "cpus_per_worker", "max_failures", "log_every", "checkpoint_every")


class Stage(Section):
    part: ClassVar[str] = POSE  # the one that it trains

    data: Data
    train: Train


class PartStage(Stage):
    """The one stage of a part other than the pose network."""

    model: Any
    only: bool = False  # leave the pose network of init_from as it is


def _part_stage(name: str) -> type[PartStage]:
    settings = PARTS[name].settings_type({})
    stage = create_model(f"{name.title()}Stage", __base__=PartStage, __module__=__name__, model=(settings, settings()))
    stage.part = name
    globals()[stage.__name__] = stage  # where pickle looks for it
    return stage


_OTHER_PARTS = [name for name in PARTS if name != POSE]
_PART_KEYS: dict[str, Any] = {name: (_part_stage(name) | None, None) for name in _OTHER_PARTS}
_WithParts: Any = create_model("_WithParts", __base__=Section, **_PART_KEYS)


class Render(Section):
    """Hands that are rendered anew for each run, as the next version of a dataset."""

    name: Name = "fresh-renders"
    rows: Count = 50_000
    backgrounds: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()  # datasets of photos with no hand
    faces: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()


class Run(Section):
    name: Name | None = None
    register_as: Name = "handspan"


class Recipe(_WithParts):
    """It also has a key for each other part, such as `finder`, laid over `data` and `train` as a stage is."""

    model: dict[str, Any] = Field(default_factory=dict)  # only the keys given: init_from supplies the rest
    data: Data = Data()
    train: Train = Train()
    stages: dict[Name, Stage] = Field(default_factory=dict)  # each already laid over `data` and `train`
    render: Render | None = None
    init_from: str | None = None
    run: Run = Run()
    seed: int = Field(default=0, ge=0, lt=2**63)

    @field_validator("model")
    @classmethod
    def _typed(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _only(given, settings_json(model_settings(given)))

    @model_validator(mode="after")
    def _enough_views(self) -> "Recipe":
        needed = model_settings(self.model).views_needed
        if any(stage.data.augment.views * stage.data.augment.frames < needed for stage in self.all_stages.values()):
            raise InputError(
                f"the model's losses compare pictures: set data.augment.views={needed} or .frames={needed}"
            )
        return self

    @model_validator(mode="after")
    def _something_to_keep(self) -> "Recipe":
        for name, stage in self.part_stages.items():
            if stage.only and not self.init_from:
                raise InputError(f"{name}.only needs a pose model: add init_from=MODEL")
        return self

    def named(self, name: str) -> "Recipe":
        return self.model_copy(update={"run": self.run.model_copy(update={"name": name})})

    @property
    def all_stages(self) -> dict[str, Stage]:
        """The pose network's."""
        return self.stages or {"train": Stage(data=self.data, train=self.train)}

    @property
    def part_stages(self) -> dict[str, PartStage]:
        return {name: stage for name in _OTHER_PARTS if (stage := getattr(self, name))}

    @property
    def every_stage(self) -> dict[str, Stage]:
        """Every stage that needs data and machines. Another part's is named in brackets, as no other can be."""
        return self.all_stages | {f"({name})": stage for name, stage in self.part_stages.items()}

    @property
    def trained_stages(self) -> dict[str, Stage]:
        keeps_pose = any(stage.only for stage in self.part_stages.values())
        return {name: stage for name, stage in self.every_stage.items() if not (keeps_pose and stage.part == POSE)}

    def prefix(self, stage: str) -> str:
        """What the keys that only this stage has begin with."""
        if (part := self.every_stage[stage].part) != POSE:
            return f"{part}."
        return f"stages.{stage}." if self.stages else ""


def model_settings(values: dict[str, Any]) -> ModelSettings:
    # Inside a Section, a plain dataclass refuses unknown keys too.
    holder: Any = create_model("Holder", __base__=Section, model=(PARTS[POSE].settings_type(values), ...))
    return holder(model=values).model


def settings_json(settings: Any) -> dict[str, Any]:
    return asdict(settings)


def _only(given: dict[str, Any], full: dict[str, Any]) -> dict[str, Any]:
    return {key: _only(value, full[key]) if isinstance(value, dict) else full[key] for key, value in given.items()}
