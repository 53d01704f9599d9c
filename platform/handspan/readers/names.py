"""Names as people and their tools write them: of fields, sides, splits and joints."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from handcore.errors import InputError
from handcore.skeleton import JOINTS, Side
from handdata.sample import SPLIT_NAMES
from handspan.env.console import say

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "unknown"}
_SIDES: dict[str, Side] = {
    **dict.fromkeys(("left", "l", "lh", "lefthand", "lhand"), "left"),
    **dict.fromkeys(("right", "r", "rh", "righthand", "rhand"), "right"),
}
_MOTIONS = {"swipe", "turn", "move", "point", "pointing", "rotate", "scroll", "slide", "wave", "go", "thumb", "thumbs"}
_FILLER = {"hand", "hands", "joint", "joints", "j", "kp", "kpt", "kpts", "keypoint", "keypoints", "landmark"}
_FILLER |= {"landmarks", "lm", "point", "pt", "p", "new", "bone"}
_FINGERS = {"thumb": 0, "index": 1, "fore": 1, "pointer": 1, "middle": 2, "mid": 2, "ring": 3}
_FINGERS |= dict.fromkeys(("little", "pinky", "pinkie", "small"), 4)
# WebXR and game engines name a bone, and mean the joint at which it starts.
_PARTS = {
    **dict.fromkeys(("cmc", "tmc", "tm", "metacarpal"), "cmc"),
    **dict.fromkeys(("mcp", "mp", "knuckle", "proximal"), "mcp"),
    **dict.fromkeys(("pip", "intermediate"), "pip"),
    **dict.fromkeys(("dip", "distal"), "dip"),
    **dict.fromkeys(("tip", "top", "end"), "tip"),
    **dict.fromkeys(("base", "root"), "base"),
    **{part: part for part in ("ip", *"01234")},
}
_OF_A_FINGER = {"base": 1, "mcp": 1, "pip": 2, "dip": 3, "tip": 4}
_OF_A_THUMB = {"base": 1, "cmc": 1, "mcp": 2, "ip": 3, "pip": 3, "dip": 3, "tip": 4}
_FINGER_PARTS = {
    spelling: (finger, part)
    for name, finger in _FINGERS.items()
    for word, part in _PARTS.items()
    for whole in (name, f"{name}finger")
    for spelling in (whole + word, word + whole, f"{whole}phalanx{word}")
}
_WRISTS = {"wrist", "root", "wristroot", "carpus", "palmbase"}
# Points that are plainly none of the 21, so that leaving them out loses no joint.
_OTHER_POINTS = {"box", "bbox", "min", "max", "center", "centre", "position", "palm", "world", "pose", "face", "body"}
_OTHER_POINTS |= {"elbow", "forearm", "arm", "shoulder", "nose", "eye", "ear", "neck", "head", "hip", "knee", "ankle"}
_OTHER_POINTS |= {"object", "focal", "principal"}
# Where the left hand starts in COCO-WholeBody's keypoints and in Halpe's. The right one follows.
_WHOLE_BODY = {133: 91, 136: 94}
SHOWN_NAMES = 12


class Point(NamedTuple):
    hand: str  # left, right, a number, or empty
    joint: int


def words(text: str) -> tuple[str, ...]:
    """`IndexFinger_Tip1 (mm)` gives index, finger, tip, 1, mm."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


@lru_cache(maxsize=1024)
def snake(text: str) -> str:
    return "_".join(words(text))


def lowered(record: Mapping[Any, Any]) -> dict[str, Any]:
    """A record under snake_case keys, without its blank values."""
    return {snake(str(key)): value for key, value in record.items() if not is_blank(value)}


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _BLANKS
    return value is None or (isinstance(value, list) and not value)


def listed(names: Collection[str]) -> str:
    shown = [f"'{name}'" for name in list(names)[:SHOWN_NAMES]]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")


def side_named(value: Any) -> Side:
    """The side that a value such as `Left hand` or `R` says, and nothing besides."""
    said = [word for word in words(str(value)) if word not in ("hand", "hands")]
    return _SIDES.get(said[0], "unknown") if len(said) == 1 else "unknown"


def sides_of_classes(classes: Iterable[str], where: Path) -> dict[str, Side]:
    """The classes that name a side. `swipe_left` is a gesture, and so is `left` beside `up` or `down`."""
    spelt = {name: words(name) for name in classes}
    sides: dict[str, Side] = {}
    gestures = []
    for name, parts in spelt.items():
        said = {word for word in parts if word in _SIDES and len(word) > 2}
        if len(said) != 1:
            continue
        turned = [tuple(way if word in said else word for word in parts) for way in ("up", "down")]
        moving = any(word in _MOTIONS for word in parts[: parts.index(min(said))])
        if moving or any(other in spelt.values() for other in turned):
            gestures.append(name)
        else:
            sides[name] = _SIDES[said.pop()]
    if gestures:
        say(f"{where}: {listed(gestures)} read as gestures, not as sides; --side gives every row one")
    return sides


def split_of_folder(name: str) -> str | None:
    """The split that a folder such as `valid` or `train2017` is named after."""
    said = [word for word in words(name) if not re.fullmatch("20[0-9]{2}|images|labels", word)]
    return SPLIT_NAMES.get(said[0]) if len(said) == 1 else None


def split_of_file(labels: Path) -> str | None:
    """The split that a label file's name mentions, or that its folder is named after."""
    folder = labels.parent.parent if labels.parent.name.lower() in ("annotations", "labels") else labels.parent
    mentioned = (SPLIT_NAMES[word] for word in words(labels.stem) if word in SPLIT_NAMES)
    return next(mentioned, None) or split_of_folder(folder.name)


def points_named(names: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], Point | None]:
    """What each name's words mean: None for a point that is none of the 21. A name that says nothing is left out.

    Names are read together: `thumb_mcp` is the thumb's first joint beside `thumb_pip` and `thumb_dip`, and its second
    beside `thumb_cmc`, and numbers may start at 0 or at 1.
    """
    spelt = {name: _hand_and_rest(name) for name in names}
    parts = {_FINGER_PARTS[rest] for _, rest in spelt.values() if rest in _FINGER_PARTS}
    numbers = {int(rest) for _, rest in spelt.values() if rest.isdecimal()}
    first = int(0 not in numbers and max(numbers, default=0) in (JOINTS, 2 * JOINTS))
    points: dict[tuple[str, ...], Point | None] = {}
    for name, (hand, rest) in spelt.items():
        if rest in _WRISTS:
            points[name] = Point(hand, 0)
        elif rest.isdecimal() and numbers == {1, 2}:  # x1, y1, x2, y2 are a box
            points[name] = None
        elif rest.isdecimal() and len(numbers) == max(numbers) + 1 - first == 2 * JOINTS:
            points[name] = Point(str((int(rest) - first) // JOINTS + 1), (int(rest) - first) % JOINTS)
        elif rest.isdecimal():
            if max(numbers) - first < JOINTS:
                points[name] = Point(hand, int(rest) - first)
        elif rest in _FINGER_PARTS:
            finger, part = _FINGER_PARTS[rest]
            place = _place(finger, part, {other for of, other in parts if of == finger})
            points[name] = Point(hand, 4 * finger + place) if place else None
        elif not rest or _OTHER_POINTS.intersection(name):
            points[name] = None
    return points


def _hand_and_rest(name: tuple[str, ...]) -> tuple[str, str]:
    hand = next((_SIDES[word] for word in name if word in _SIDES), "")
    rest = [word for word in name if word not in _SIDES]
    # In `hand1_wrist` the number is the hand's, and in `left_hand_1` the joint's.
    if len(rest) > 2 and rest[0] in ("hand", "h") and rest[1].isdecimal():
        return hand or rest[1], _hand_and_rest(tuple(rest[2:]))[1]
    rest = [word for word in rest if word not in _FILLER]
    if len(rest) > 1 and rest[0].isdecimal():  # a list's own numbering, as in `8_index_tip`
        rest = rest[1:]
    return hand, "_".join(rest) if all(word.isdecimal() for word in rest) else "".join(rest)


def _place(finger: int, part: str, parts: set[str]) -> int | None:
    """From 1 at a finger's base to 4 at its tip, given all the parts that the finger has."""
    if part.isdecimal():
        return int(part) + ("0" in parts and "4" not in parts and not {"3", "tip"} <= parts)
    return (_OF_A_FINGER if finger or {"pip", "dip"} <= parts else _OF_A_THUMB).get(part)


def hands_among(names: Sequence[str], count: int, where: str) -> dict[str, list[int]]:
    """For each hand among `count` keypoints, where its joints are, with -1 for one that is not there."""
    if (start := _WHOLE_BODY.get(count)) is not None:
        return {"left": [*range(start, start + JOINTS)], "right": [*range(start + JOINTS, count)]}
    in_order = {"": [*range(JOINTS)]} if count == JOINTS else {}
    if len(names) != count:
        return in_order
    points = points_named(map(words, names))
    hands: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        if point := points.get(words(name)):
            places = hands.setdefault(point.hand, [-1] * JOINTS)
            if places[point.joint] >= 0:
                raise InputError(f"the keypoints '{names[places[point.joint]]}' and '{name}' name the same joint")
            places[point.joint] = at
    used = {at for places in hands.values() for at in places}
    others = [name for at, name in enumerate(names) if at not in used]
    if in_order and len(hands) < 2 and all(at in (-1, j) for places in hands.values() for j, at in enumerate(places)):
        if others:
            say(f"{where}: {listed(others)} taken by position: wrist, then thumb to little finger, base to tip")
        return {next(iter(hands), ""): in_order[""]}
    if not any(max(places[1:]) >= 0 for places in hands.values()) or (count % JOINTS and names[0].isdecimal()):
        return {}  # another kind of object: a body has wrists too
    strange = [name for name in others if words(name) not in points]
    if strange and any(-1 in places for places in hands.values()):
        raise InputError(f"the keypoints {listed(strange)} name no joint; write wrist, thumb_cmc ... little_tip")
    if others:
        say(f"{where}: {len(others)} keypoints are not a hand's joints, and are not used: {listed(others)}")
    return hands
