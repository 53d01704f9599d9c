"""Signs that labels were read, or written, in the wrong convention.

Each check gives every row a badness: NaN where it cannot judge, above 1 where the row is at fault. Real
labels have some faulty rows, so a check fails only when they pass a share of those that it could judge.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import MIDDLE_MCP, WRIST, bone_lengths, known, side_of
from handdata.sample import Row
from handspan.store.manifest import Manifest

Verdict = Literal["passed", "warning", "failed"]
_BONE_MM = (14.0, 55.0)  # the range of a hand's median finger bone, from a small child's to a giant's
_KNUCKLES = [5, 9, 13, 17]
_FAILING_SHARE = 0.2


def _median_bone(joints_mm: np.ndarray) -> float:
    bones = bone_lengths(joints_mm).reshape(5, 4)[:, 1:]
    return float(np.nanmedian(bones)) if np.isfinite(bones).sum() >= 4 else np.nan


def unit_problem(joints_mm: Iterable[np.ndarray]) -> str | None:
    """What is wrong with the size of these hands, if they are not in millimetres."""
    return _unit_of([bone for bone in map(_median_bone, joints_mm) if not np.isnan(bone)])


def _unit_of(bones: list[float]) -> str | None:
    if not bones or _BONE_MM[0] <= (typical := np.median(bones)) <= _BONE_MM[1]:
        return None
    units = {"metres": 1000, "decimetres": 100, "centimetres": 10, "inches": 25.4}
    guess = next((unit for unit, mm in units.items() if _BONE_MM[0] <= typical * mm <= _BONE_MM[1]), "another unit")
    return f"a typical finger bone is {typical:.3g} mm long, not about 27: the 3D joints look like {guess}"


def _reprojection(row: Row) -> float:
    """The mean distance from projected 3D joints to 2D ones, over 3 pixels or 3% of the box."""
    sample = row.sample
    if not sample.camera or not (both := known(sample.joints_mm) & known(sample.joints_px)).any():
        return np.nan
    errors = np.linalg.norm(sample.camera.project(sample.joints_mm[both]) - sample.joints_px[both], axis=1)
    return float(np.nan_to_num(errors, nan=1e6).mean() / max(3, 0.03 * (row.box_px[2:] - row.box_px[:2]).max()))


def _size(row: Row) -> float:
    bone = _median_bone(row.sample.joints_mm)
    return max(_BONE_MM[0] / max(bone, 1e-9), bone / _BONE_MM[1]) if bone == bone else np.nan


def _order(row: Row) -> float:
    """How many rules of anatomy the joints break. In 2D only a palm seen face on can be judged."""
    flat = not known(row.sample.joints_mm)[[WRIST, 1, *_KNUCKLES]].all()
    joints = row.sample.joints_px if flat else row.sample.joints_mm
    if not known(joints)[[WRIST, 1, *_KNUCKLES]].all():
        return np.nan
    bases = joints[[1, *_KNUCKLES]] - joints[WRIST]
    reach, box = np.linalg.norm(bases, axis=1), (row.box_px[2:] - row.box_px[:2]).max()
    width = np.linalg.norm(bases[1:, None] - bases[1:], axis=-1).max()
    if flat and not (width > 0.5 * reach.max() > 0.15 * box):
        return np.nan
    # Perspective bends the rules, so in 2D they are looser.
    across, slack = (bases[1:] - bases[1]) @ (bases[4] - bases[1]) / max(width**2, 1e-12), 0.2 * flat
    broken = [
        (np.diff(across) <= -slack / 4).any(),  # the knuckles lie in a row, index to little
        reach[0] > (0.9 + slack) * (np.median(reach[1:]) if flat else reach[1:].min()),  # the thumb starts lower
        np.linalg.norm(bases[0] - bases[1]) > (1.1 + 4 * slack) * np.linalg.norm(bases[0] - bases[4]),  # by the index
    ]
    if not flat:
        middles = joints[[knuckle + 1 for knuckle in _KNUCKLES]] @ (bases[4] - bases[1])
        broken.append(bool((np.diff(middles) < -0.15 * width**2).any()))  # each finger stands on its own knuckle
        fingers = bone_lengths(joints).reshape(5, 4)[1:]
        palm = np.linalg.norm(joints[MIDDLE_MCP] - joints[WRIST])
        broken.append(bool((fingers[:, 1:] > 0.85 * palm).any() or (fingers[:, 3] > 1.5 * fingers[:, 1]).any()))
        broken.append(bool(np.median(fingers[:, 2] / np.maximum(fingers[:, 1], 1e-9)) > 1.1))
    return 2.0 * sum(broken)


def _side(row: Row) -> float:
    shown = side_of(row.sample.joints_mm)
    return np.nan if "unknown" in (shown, row.sample.side) else 2.0 * (shown != row.sample.side)


def _picture(row: Row) -> float:
    """2 grey levels over the standard deviation of the pixels in the box."""
    try:
        image = row.image()
    except InputError:
        return np.inf
    corners = row.box_px.reshape(2, 2) @ row.to_region[:, :2] + row.to_region[:, 2]
    (left, top), (right, bottom) = np.maximum(corners, 0).astype(int)
    return 2 / max(float(image[top : bottom + 1, left : right + 1].std(axis=(0, 1)).max()), 1e-3)


def _framing(row: Row) -> float:
    """Twice the share of joints outside the picture."""
    points = row.sample.joints_px[known(row.sample.joints_px)]
    return 2 * float(((points < -0.5) | (points > row.size)).any(axis=1).mean()) if len(points) else np.nan


_ROW_CHECKS: dict[str, tuple[Callable[[Row], float], str]] = {
    "reprojection": (
        _reprojection,
        "3D joints miss the 2D ones: check the intrinsics, and that y is down and z forward",
    ),
    "bone_lengths": (_size, "hands are too small or too large: 3D joints must be in millimetres"),
    "joint_order": (_order, "joints are out of order: wrist, then thumb, index, middle, ring, little, base to tip"),
    "side": (_side, "the 3D joints show the other hand: give the person's own side, with an unmirrored picture"),
    "pictures": (_picture, "pictures are blank or unreadable where the hand should be"),
    "framing": (_framing, "most joints lie outside the picture: check the intrinsics and the picture's size"),
}


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    judged: int
    flagged: int
    message: str  # empty if it passed
    worst: list[int]  # places among the rows checked, the worst first

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "worst"}


def badness_of(row: Row) -> list[float]:
    """A row's badness under each check, then its median bone."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return [*(measure(row) for measure, _ in _ROW_CHECKS.values()), _median_bone(row.sample.joints_mm)]


def findings_of(badness: np.ndarray, manifest: Manifest) -> list[Finding]:
    """From [rows, checks + 1] values of `badness_of`."""
    findings, bones = [], badness[:, -1]
    for (name, (_, message)), values in zip(_ROW_CHECKS.items(), badness.T, strict=False):
        judged, flagged = int((~np.isnan(values)).sum()), int((values > 1).sum())
        worst = np.argsort(-np.nan_to_num(values, nan=0), kind="stable")[:flagged].tolist()
        if name == "bone_lengths":
            message = _unit_of(bones[~np.isnan(bones)].tolist()) or message
        if name == "pictures":  # those that ingest could not open never became rows
            unreadable = manifest.skipped.get("unreadable picture", 0)
            judged, flagged = judged + unreadable, flagged + unreadable
        verdict: Verdict = "failed" if flagged > _FAILING_SHARE * judged else "warning" if flagged else "passed"
        findings.append(Finding(name, verdict, judged, flagged, message if flagged else "", worst))
    return [*findings, _leakage(manifest)]


def _leakage(manifest: Manifest) -> Finding:
    splits: dict[str, list[str]] = {}
    for split, groups in manifest.groups.items():
        for group in groups:
            splits.setdefault(group, []).append(split)
    shared = [f"{group} is in {' and '.join(names)}" for group, names in splits.items() if len(names) > 1]
    message = f"splits share groups, which flatters scores: {'; '.join(shared[:3])}" if shared else ""
    return Finding("leakage", "failed" if shared else "passed", len(splits), len(shared), message, [])


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return max((finding.verdict for finding in findings), key=["passed", "warning", "failed"].index)
