"""Signs that labels were read, or written, in the wrong convention.

Each check gives every row a badness: NaN where it cannot judge, above 1 where the row is at fault. Real
labels have some faulty rows, so a check fails only when they pass a share of those that it could judge.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import INDEX_MCP, LITTLE_MCP, MIDDLE_MCP, WRIST, bone_lengths, hand_length_of, known, side_of
from handdata.sample import SPLITS, Row
from handspan.store.duplicates import Likeness, twins_of
from handspan.store.manifest import Manifest

Verdict = Literal["passed", "warning", "failed"]
_BONE_MM = (14.0, 55.0)  # the range of a hand's median finger bone, from a small child's to a giant's
_KNUCKLES = [5, 9, 13, 17]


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
    if _tips_first(joints):
        return 4.0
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


def _tips_first(joints: np.ndarray) -> bool:
    """Whether the fingers run towards the wrist. A fist's do too, but its thumb does not, nor do its bones lengthen."""
    reach = np.linalg.norm(joints[1:] - joints[WRIST], axis=1).reshape(5, 4)
    inward, bones = (np.diff(reach) < 0).all(axis=1), bone_lengths(joints).reshape(5, 4)
    return bool((inward[0] and inward[1:].sum() >= 2) or (inward & (bones[:, 3] > 1.4 * bones[:, 1]))[1:].sum() >= 3)


def _wrist(row: Row) -> float:
    """Whether the palm is short, beside both its width and the middle finger. In 2D, the thumb starts behind it too."""
    flat = bool(np.isnan(hand_length_of(row.sample.joints_mm)))
    joints = row.sample.joints_px if flat else row.sample.joints_mm
    along = joints[MIDDLE_MCP] - joints[WRIST]
    palm, width = np.linalg.norm(along), np.linalg.norm(joints[INDEX_MCP] - joints[LITTLE_MCP])
    finger, thumb = hand_length_of(joints) - palm, (joints[1] - joints[WRIST]) @ along / palm**2
    if np.isnan(finger + width) or (flat and not 0.45 * finger < width < finger):
        return np.nan  # in 2D, only an open hand seen face on shows its proportions
    return 2.0 * bool(palm < 0.8 * finger and palm < 1.1 * width and (not flat or thumb < 0.1))


def _side(row: Row) -> float:
    shown = side_of(row.sample.joints_mm)
    return np.nan if "unknown" in (shown, row.sample.side) else 2.0 * (shown != row.sample.side)


def _box_pixels(row: Row) -> np.ndarray | None:
    try:
        image = row.image()
    except InputError:
        return None
    corners = row.box_px.reshape(2, 2) @ row.to_region[:, :2] + row.to_region[:, 2]
    (left, top), (right, bottom) = np.clip(corners, 0, np.subtract(image.shape[1::-1], 1)).astype(int)
    return image[top : bottom + 1, left : right + 1]


def _picture(pixels: np.ndarray | None) -> float:
    """2 grey levels over the standard deviation of the pixels in the box."""
    return np.inf if pixels is None else 2 / max(float(pixels.std(axis=(0, 1)).max()), 1e-3)


def _framing(row: Row) -> float:
    """Twice the share of joints outside the picture."""
    points = row.sample.joints_px[known(row.sample.joints_px)]
    return 2 * float(((points < -0.5) | (points > row.size)).any(axis=1).mean()) if len(points) else np.nan


@dataclass(frozen=True)
class _Check:
    message: str
    warning_share: float = 0.0
    failing_share: float = 0.2
    failing_rows: int = 1


_ROW_CHECKS = {
    "reprojection": _Check("3D joints miss the 2D ones: check the intrinsics, and that y is down and z forward"),
    "bone_lengths": _Check("hands are too small or too large: 3D joints must be in millimetres"),
    "joint_order": _Check("joints are out of order: wrist, then thumb, index, middle, ring, little, base to tip"),
    # Perspective shortens some palms, so it takes most of them to show a convention. Skeletons differ at the wrist.
    "wrist": _Check(
        "joint 0 looks like the palm centre, not the wrist: give 2 x joint 0 - joint 9, or leave it unknown", 0.5, 1.0
    ),
    "side": _Check("the 3D joints show the other hand: give the person's own side, with an unmirrored picture"),
    "pictures": _Check("pictures are blank or unreadable where the hand should be"),
    "framing": _Check("most joints lie outside the picture: check the intrinsics and the picture's size"),
}
# A block cut from a clip has a few frames like those just before it.
_DUPLICATES = _Check(
    "held-out rows look like rows of another split, which flatters scores", failing_share=0.5, failing_rows=5
)


@dataclass(frozen=True, slots=True)
class Measures:
    """All that the checks keep of a row."""

    source: str
    badness: tuple[float, ...]  # under each of the row checks
    median_bone: float
    likeness: Likeness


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


def measure(row: Row) -> Measures:
    pixels = _box_pixels(row)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        badness = _reprojection(row), _size(row), _order(row), _wrist(row), _side(row), _picture(pixels), _framing(row)
        return Measures(row.sample.source, badness, _median_bone(row.sample.joints_mm), Likeness.of(row, pixels))


def findings_of(rows: Sequence[Measures], manifest: Manifest) -> list[Finding]:
    findings = []
    for (name, check), badness in zip(_ROW_CHECKS.items(), np.array([row.badness for row in rows]).T, strict=True):
        if name == "bone_lengths":
            unit = _unit_of([row.median_bone for row in rows if not np.isnan(row.median_bone)])
            check = replace(check, message=unit or check.message)
        # Pictures that ingest could not open never became rows.
        unseen = manifest.skipped.get("unreadable picture", 0) if name == "pictures" else 0
        findings.append(_finding(name, check, badness, unseen))
    return [*findings, _leakage(manifest), _duplicates(rows)]


def _finding(name: str, check: _Check, badness: np.ndarray, unseen: int = 0) -> Finding:
    judged, flagged = int((~np.isnan(badness)).sum()) + unseen, int((badness > 1).sum()) + unseen
    if flagged <= check.warning_share * judged:
        return Finding(name, "passed", judged, flagged, "", [])
    worst = np.argsort(-np.nan_to_num(badness, nan=0), kind="stable")[: flagged - unseen].tolist()
    verdict: Verdict = (
        "failed" if flagged > check.failing_share * judged and flagged >= check.failing_rows else "warning"
    )
    return Finding(name, verdict, judged, flagged, check.message, worst)


def _duplicates(rows: Sequence[Measures]) -> Finding:
    twins, badness = twins_of([row.likeness for row in rows]), np.full(len(rows), np.nan)
    badness[list(twins)] = [2.0 * (twin is not None) for twin in twins.values()]

    def named(place: int) -> str:
        return f"{rows[place].source} ({SPLITS[rows[place].likeness.split]})"

    pairs = (f"{named(place)} and {named(twin)}" for place, twin in twins.items() if twin is not None)
    check = replace(_DUPLICATES, message=f"{_DUPLICATES.message}: {'; '.join(islice(pairs, 3))}")
    return _finding("near_duplicates", check, badness)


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
