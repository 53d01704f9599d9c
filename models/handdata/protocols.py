"""Named, frozen ways of scoring, and the scores that they give."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from handcore.errors import InputError, choices
from handcore.estimator import Prediction
from handcore.skeleton import JOINT_NAMES, JOINTS, MIDDLE_MCP, MIDDLE_PIP, TIPS, WRIST, known
from handdata import metrics
from handdata.answers import Answers
from handdata.sample import Sample

SCAT_BONE_MM = 30.6
_NEAREST_MM = 100  # to a camera, that a wrist is seen
_TOTALS = {"false_per_picture": "false_hands", "switch_rate": "identity_switches"}


@dataclass(frozen=True)
class Protocol:
    name: str
    space: Literal["3d", "2d"] = "3d"
    root: Literal["wrist", "centroid", "camera"] = "wrist"  # "camera": nothing is moved
    # true: none. middle_bone: both hands to a first middle-finger bone of 30.6 mm. palm: the prediction to
    # the label's wrist-to-middle-knuckle length. spread: to the label's mean distance from the centroid.
    scale: Literal["true", "middle_bone", "palm", "spread"] = "true"
    alignment: Literal["rotation", "rotation_or_mirror"] = "rotation"  # of the Procrustes scores
    joints: tuple[int, ...] = tuple(range(JOINTS))
    auc_range: tuple[float, float] = (0.0, 50.0)  # mm; in 2D, per cent of the box's longer side
    auc_points: int = 100
    sides_apart: bool = False  # average 42 joints, left and right hands weighing the same
    occluded: bool = False  # two patches are pasted over each hand, the same ones for every model
    given: Literal["box and side", "box", "nothing"] = "box and side"  # of the labels, to the model

    @property
    def whole(self) -> bool:
        """Whether the model must find the hands itself."""
        return self.given == "nothing"

    @property
    def shown(self) -> tuple[str, bool]:
        """The same for protocols under which a model sees the same."""
        return self.given, self.occluded

    @property
    def thresholds(self) -> np.ndarray:
        return np.linspace(*self.auc_range, self.auc_points)

    @property
    def unit(self) -> str:
        return "mm" if self.space == "3d" else "% of box"

    @property
    def objective(self) -> str:
        """The score that ranks models."""
        return "mpjpe_mm" if self.space == "3d" else "error_2d_percent"

    @property
    def anchors(self) -> list[int]:
        """The joints that a row needs to be moved and scaled."""
        for_scale = {"middle_bone": [MIDDLE_MCP, MIDDLE_PIP], "palm": [MIDDLE_MCP]}.get(self.scale, [])
        return ([WRIST] if self.root == "wrist" else []) + for_scale

    def scorable(self, samples: Sequence[Sample]) -> np.ndarray:
        """Which samples have the labels that this protocol needs."""
        mask = known(np.array([s.joints_mm if self.space == "3d" else s.joints_px for s in samples]))
        return (mask[:, self.joints].sum(axis=1) >= 2) & mask[:, self.anchors].all(axis=1)

    def require(self, samples: Sequence[Sample], data: str) -> None:
        if self.scorable(samples).any():
            return
        needed = ", ".join(JOINT_NAMES[joint] for joint in self.anchors)
        others = [name for name, protocol in PROTOCOLS.items() if protocol.scorable(samples).any()]
        raise InputError(
            f"{data} cannot be scored by protocol '{self.name}', which needs two or more {self.space.upper()} "
            f"joints in a row{f', {needed} among them' if needed else ''}. "
            + (f"Its labels support: {', '.join(others)}." if others else "Its labels support no protocol.")
        )


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("default"),
        Protocol("dexter", root="centroid", scale="spread", joints=TIPS, auc_range=(20, 50), auc_points=15),
        Protocol("2d", space="2d", root="camera", auc_range=(0, 20)),
        Protocol("scat", scale="middle_bone", auc_range=(20, 50), auc_points=7),
        Protocol("freihand", root="camera", alignment="rotation_or_mirror"),
        Protocol("ho3d", scale="palm", alignment="rotation_or_mirror"),
        Protocol("interhand", sides_apart=True),
        Protocol("occluded", occluded=True),
        Protocol("unsided", given="box"),
    )
}
WHOLE = Protocol("whole", given="nothing")  # apart from the others, since training validates on crops


def protocol_named(name: str, *more: Protocol) -> Protocol:
    protocols = PROTOCOLS | {protocol.name: protocol for protocol in more}
    if name.lower() not in protocols:
        raise InputError(f"there is no protocol '{name}'. {choices(name, protocols)}")
    return protocols[name.lower()]


def as_cost(name: str, value: float) -> float:
    """A score turned so that lower is better. Applying it twice gives the score back."""
    return -value if name.endswith("auc") else value


def first_supported(samples: Sequence[Sample], data: str) -> Protocol:
    """The default protocol, or the nearest that partly labelled data allows."""
    supported = (protocol for protocol in PROTOCOLS.values() if protocol.scorable(samples).any())
    protocol = next(supported, PROTOCOLS["default"])
    protocol.require(samples, data)
    return protocol


@dataclass(frozen=True)
class Scores:
    """Every score is the mean of a term: [N, columns], taken down each column and then across them, without NaNs."""

    protocol: Protocol
    inputs: dict[str, list[str]]  # where boxes, sides and wrists came from
    counted: np.ndarray  # [N]: the rows that have the protocol's labels
    missed: np.ndarray  # [N]: those of them that have no answer
    errors: np.ndarray  # [N, 21] in the protocol's unit
    terms: dict[str, np.ndarray]
    detection: dict[str, np.ndarray] = field(default_factory=dict)  # more terms, of whole pictures

    @cached_property
    def values(self) -> dict[str, float | None]:
        terms = {name: term for name, term in (self.detection | self.terms).items() if not np.isnan(term).all()}
        means = {name: metrics.mean_error(term) for name, term in terms.items()}
        totals = {total: int(np.nansum(terms[rate])) for rate, total in _TOTALS.items() if rate in terms}
        first = [name for name in self.detection if name in means]
        return dict.fromkeys([*first, *totals, "mpjpe_mm", "pa_mpjpe_mm", "auc", "pa_auc", "accel_mm"]) | means | totals

    @property
    def numbers(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if value is not None}

    @cached_property
    def pck(self) -> np.ndarray:
        """At the protocol's thresholds."""
        errors = self.terms.get(self.protocol.objective, self.errors)
        return metrics.pck(_beyond_reach(errors, self.missed), self.protocol.thresholds)

    @cached_property
    def per_joint(self) -> np.ndarray:
        return metrics.per_joint_mean(self.errors)

    @cached_property
    def per_sample(self) -> np.ndarray:
        """NaN for a row that is not scored."""
        return metrics.per_joint_mean(self.errors.T)

    @property
    def counts(self) -> dict[str, int]:
        return {"samples": int(self.counted.sum()), "missed": int(self.missed.sum())}

    def at(self, places: np.ndarray) -> "Scores":
        """Of these rows alone."""
        terms, detection = ({name: one[places] for name, one in both.items()} for both in (self.terms, self.detection))
        rows = (self.counted[places], self.missed[places], self.errors[places])
        return Scores(self.protocol, self.inputs, *rows, terms, detection)

    def only(self, kept: np.ndarray) -> "Scores":
        """With no error for the other rows. What was found in whole pictures stays as it is."""
        terms = {name: np.where(kept[:, None], term, np.nan) for name, term in self.terms.items()}
        counted = self.counted if self.detection else self.counted & kept
        errors = np.where(kept[:, None], self.errors, np.nan)
        return replace(self, counted=counted, missed=self.missed & counted, errors=errors, terms=terms)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.counts,
            "unlabelled": int((~self.counted).sum()),
            **self.values,
            "per_joint": {JOINT_NAMES[j]: float(e) for j, e in enumerate(self.per_joint) if not np.isnan(e)},
            "pck": {"thresholds": self.protocol.thresholds.tolist(), "share": self.pck.tolist()},
            "protocol": asdict(self.protocol) | self.inputs,
        }


def score(predictions: Sequence[Prediction], samples: Sequence[Sample], protocol: Protocol) -> Scores:
    return score_answers(Answers.of(predictions), samples, protocol)


def score_answers(answers: Answers, samples: Sequence[Sample], protocol: Protocol) -> Scores:
    """Scores every sample that has the protocol's labels, against the answer at its place.

    A miss is the answer that needs no picture: every joint at the origin, and at the box's centre. None of its joints
    is within any threshold. In whole pictures, where misses are counted apart, it has no error.
    """
    counted = protocol.scorable(samples)
    places = np.flatnonzero(counted)
    kept, answered = [samples[at] for at in places.tolist()], answers.at(places)
    errors, missed, terms = _in_2d(answered, kept, protocol)
    if protocol.space == "3d":
        errors, missed, terms_3d = _in_3d(answered, kept, protocol)
        terms = terms_3d | terms
    if missed.any() and not protocol.whole:
        terms[f"answered_{protocol.objective}"] = np.where(missed[:, None], np.nan, terms[protocol.objective])

    def everywhere(values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        out = np.full((len(samples), *values.shape[1:]), blank, values.dtype)
        out[places] = values
        return out

    terms = {name: everywhere(term) for name, term in terms.items()}
    sides = np.array([sample.side for sample in samples], object)
    if protocol.given != "box and side":
        both = (sides != "unknown") & (answers.side != "") & (counted | protocol.whole)
        terms["side_accuracy"] = np.where(both, sides == answers.side, np.nan)[:, None]
    told = {protocol.given == "box and side" and side != "unknown" for side in sides[places]}
    inputs = {
        "box": sorted({sample.box_from for sample in (samples if protocol.whole else kept)}),
        "side": sorted("label" if one else "predicted" for one in told),
        "wrist": sorted({sample.wrist_from for sample in kept}),
    }
    return Scores(protocol, inputs, counted, everywhere(missed, False), everywhere(errors), terms)


_Scored = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]  # errors, misses and terms


def _in_2d(answers: Answers, samples: Sequence[Sample], protocol: Protocol) -> _Scored:
    truth = _labels([sample.joints_px for sample in samples], 2, protocol)
    boxes = np.array([sample.box_px for sample in samples]).reshape(-1, 2, 2)
    missed = _lacking(answers.joints_px, truth) & answers.may_miss
    predicted = np.where(missed[:, None, None], boxes.mean(axis=1, keepdims=True), answers.joints_px)
    errors_px = metrics.joint_errors(predicted, truth)
    if protocol.whole or (protocol.space == "3d" and np.isnan(answers.joints_px).all()):
        errors_px[missed] = np.nan
    errors = 100 * errors_px / np.ptp(boxes, axis=1).max(axis=1, keepdims=True)
    area = {"auc": metrics.areas(_beyond_reach(errors, missed), protocol.thresholds)} if protocol.space == "2d" else {}
    return errors, missed, {"error_2d_px": errors_px, "error_2d_percent": errors, **area}


def _in_3d(answers: Answers, samples: Sequence[Sample], protocol: Protocol) -> _Scored:
    labels = _labels([sample.joints_mm for sample in samples], 3, protocol)
    missed = _lacking(answers.joints_mm, labels) & answers.may_miss
    left = np.array([sample.side == "left" for sample in samples], bool)[:, None]
    wrists = answers.wrist_mm[:, None]

    def placed(joints_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _place(np.where(missed[:, None, None], 0, joints_mm + np.nan_to_num(wrists)), labels, protocol)

    def distances(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.where(missed[:, None] & protocol.whole, np.nan, metrics.joint_errors(predicted, truth))

    def terms_of(errors: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        if protocol.sides_apart:
            errors = np.hstack([np.where(left, np.nan, errors), np.where(left, errors, np.nan)])
        areas = metrics.areas(_beyond_reach(errors, missed), protocol.thresholds)
        return {f"{prefix}mpjpe_mm": errors, f"{prefix}auc": areas}

    predicted, truth = placed(answers.joints_mm)
    errors = distances(predicted, truth)
    if protocol.root == "camera":  # a hand round the origin was given no place, and has only aligned errors
        unplaced = ~missed & np.isnan(wrists[:, 0, 2]) & (np.nan_to_num(predicted[:, WRIST, 2]) < _NEAREST_MM)
        errors = errors * np.nan if unplaced.sum() > (~missed).sum() / 2 else errors
    aligned = metrics.procrustes(predicted, truth, reflections=protocol.alignment == "rotation_or_mirror")
    terms = terms_of(errors) | terms_of(distances(aligned, truth), "pa_")
    triples = metrics.consecutive_triples(samples)
    terms["accel_mm"] = metrics.acceleration_errors(predicted, truth, triples[~missed[triples].any(axis=1)])
    unplaced = (missed[:, None] | np.isnan(wrists[..., 2])) & answers.may_miss
    terms["wrist_error_mm"] = np.where(unplaced, np.nan, metrics.joint_errors(wrists, labels[:, [WRIST]]))
    for name, poses in answers.intermediate_mm.items():
        terms |= terms_of(distances(*placed(poses)), f"{name}_")
    return errors, missed, terms


def _labels(joints: Sequence[np.ndarray], axes: int, protocol: Protocol) -> np.ndarray:
    labels = np.array(joints, dtype=float).reshape(-1, JOINTS, axes)
    labels[:, np.setdiff1d(np.arange(JOINTS), protocol.joints)] = np.nan
    return labels


def _lacking(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The rows whose answer lacks a labelled joint."""
    return (known(truth) & ~known(predicted)).any(axis=1)


def _beyond_reach(errors: np.ndarray, missed: np.ndarray) -> np.ndarray:
    return errors + np.where(missed, np.inf, 0)[:, None]


def _place(predicted: np.ndarray, truth: np.ndarray, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Camera-frame predictions and labels, moved and scaled as the protocol says."""
    mask = known(truth)
    if protocol.root == "wrist":
        predicted, truth = predicted - predicted[:, [WRIST]], truth - truth[:, [WRIST]]
    elif protocol.root == "centroid":
        predicted, truth = (x - metrics.centroid(x, mask) for x in (predicted, truth))

    def size(joints: np.ndarray) -> np.ndarray:
        if protocol.scale == "spread":
            length = metrics.centroid(np.linalg.norm(joints, axis=-1, keepdims=True), mask)
        else:
            other = MIDDLE_PIP if protocol.scale == "middle_bone" else WRIST
            length = np.linalg.norm(joints[:, [MIDDLE_MCP]] - joints[:, [other]], axis=-1, keepdims=True)
        return np.maximum(length, 1e-9)

    if protocol.scale == "middle_bone":
        truth = truth * SCAT_BONE_MM / size(truth)
    if protocol.scale != "true":
        predicted = predicted * size(truth) / size(predicted)
    return predicted, truth
