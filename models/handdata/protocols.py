"""Named, frozen ways of scoring, and the scores that they give."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from handcore.errors import InputError, choices
from handcore.estimator import Prediction
from handcore.skeleton import JOINT_NAMES, JOINTS, MIDDLE_MCP, MIDDLE_PIP, TIPS, WRIST, known
from handdata import metrics
from handdata.sample import Sample

SCAT_BONE_MM = 30.6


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
        mask = np.array([known(s.joints_mm if self.space == "3d" else s.joints_px) for s in samples])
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
    )
}


def protocol_named(name: str) -> Protocol:
    if name.lower() not in PROTOCOLS:
        raise InputError(f"there is no protocol '{name}'. {choices(name, PROTOCOLS)}")
    return PROTOCOLS[name.lower()]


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
    protocol: Protocol
    inputs: dict[str, list[str]]  # where boxes, sides and wrists came from
    values: dict[str, float | None]
    pck: np.ndarray  # at the protocol's thresholds
    per_joint: np.ndarray  # [21]
    per_sample: np.ndarray  # [N], NaN for a sample without the labels

    @property
    def numbers(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        scored = int((~np.isnan(self.per_sample)).sum())
        return {
            "samples": scored,
            "unlabelled": len(self.per_sample) - scored,
            **self.values,
            "per_joint": {JOINT_NAMES[j]: float(e) for j, e in enumerate(self.per_joint) if not np.isnan(e)},
            "pck": {"thresholds": self.protocol.thresholds.tolist(), "share": self.pck.tolist()},
            "protocol": asdict(self.protocol) | self.inputs,
        }


def score(predictions: Sequence[Prediction], samples: Sequence[Sample], protocol: Protocol) -> Scores:
    """Scores every sample that has the protocol's labels; at least one must."""
    scorable = protocol.scorable(samples)
    kept = [sample for sample, keep in zip(samples, scorable, strict=True) if keep]
    predictions = [prediction for prediction, keep in zip(predictions, scorable, strict=True) if keep]
    ignored = np.setdiff1d(np.arange(JOINTS), protocol.joints)

    truth_px = np.array([sample.joints_px for sample in kept])
    truth_px[:, ignored] = np.nan
    errors_px = metrics.joint_errors(np.array([prediction.hand.joints_px for prediction in predictions]), truth_px)
    boxes = np.array([sample.box_px for sample in kept])
    errors = 100 * errors_px / (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    values: dict[str, float | None] = dict.fromkeys(["mpjpe_mm", "pa_mpjpe_mm", "auc", "pa_auc", "accel_mm"])
    if not np.isnan(errors_px).all():
        values |= {"error_2d_px": metrics.mean_error(errors_px), "error_2d_percent": metrics.mean_error(errors)}

    def columns(errors: np.ndarray) -> np.ndarray:
        left = np.array([sample.side == "left" for sample in kept])[:, None]
        apart = [np.where(left, np.nan, errors), np.where(left, errors, np.nan)]
        return np.hstack(apart) if protocol.sides_apart else errors

    def area(errors: np.ndarray) -> float:
        return metrics.auc(metrics.pck(columns(errors), protocol.thresholds), protocol.thresholds)

    if protocol.space == "3d":
        labels = np.array([sample.joints_mm for sample in kept], dtype=float)
        labels[:, ignored] = np.nan
        wrists = np.array([prediction.hand.wrist_mm for prediction in predictions])[:, None]
        predicted, truth = _place(np.array([a.hand.joints_mm for a in predictions]) + wrists, labels, protocol)
        errors = metrics.joint_errors(predicted, truth)
        aligned = metrics.procrustes(predicted, truth, reflections=protocol.alignment == "rotation_or_mirror")
        aligned_errors = metrics.joint_errors(aligned, truth)
        values |= {
            "mpjpe_mm": metrics.mean_error(columns(errors)),
            "pa_mpjpe_mm": metrics.mean_error(columns(aligned_errors)),
            "pa_auc": area(aligned_errors),
            "accel_mm": metrics.acceleration_error(predicted, truth, metrics.consecutive_triples(kept)),
        }
        if known(labels[:, WRIST]).any():
            values["wrist_error_mm"] = metrics.mean_error(metrics.joint_errors(wrists, labels[:, [WRIST]]))
        for name in predictions[0].intermediate_mm:
            poses = np.array([prediction.intermediate_mm[name] for prediction in predictions]) + wrists
            early = metrics.joint_errors(*_place(poses, labels, protocol))
            values |= {f"{name}_mpjpe_mm": metrics.mean_error(columns(early)), f"{name}_auc": area(early)}
    values["auc"] = area(errors)

    per_sample = np.full(len(samples), np.nan)
    per_sample[scorable] = metrics.per_joint_mean(errors.T)
    inputs = {
        "box": sorted({sample.box_from for sample in kept}),
        "side": sorted({"predicted" if sample.side == "unknown" else "label" for sample in kept}),
        "wrist": sorted({sample.wrist_from for sample in kept}),
    }
    curve = metrics.pck(columns(errors), protocol.thresholds)
    return Scores(protocol, inputs, values, curve, metrics.per_joint_mean(errors), per_sample)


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
