"""The detector's training pictures: stored pictures, rendered hands and distractors, laid over each other.

This is cut-and-paste synthesis (Dwibedi et al., 2017). Hands and distractors are placed and blended alike, so a pasted
edge says nothing about which it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from handcore.detector import HAND_PX, STRIDE, xys_of
from handcore.skeleton import known, tight_box
from handdata import photometric
from handdata.batches import Batch
from handdata.negatives import busy_spot
from handdata.rendering import distractors
from handdata.rendering.backgrounds import background
from handdata.rendering.scene import Scene
from handdata.sample import Row

SIZE = 96
_PASTED = (0.6, 0.24, 0.14, 0.02)  # how often a picture gets none, one, two and three rendered hands
_MOST_HANDS = len(_PASTED)
# A hand that shows between these shares of its joints is ignored: neither a positive nor a negative.
_CLEAR, _GONE = 0.6, 0.15
_EMPTY_WEIGHT = 4  # how much likelier a photo with no hand is to be the ground
_SUBJECT_SHARE = 0.4  # of a picture with no hand
_INPAINT_MARGIN = 0.3  # the width of the line drawn round the joints' hull, in hand sizes
_ALIASING_SCALE = 0.45  # a layer shrunk further is blurred first

# Chances, for each picture or layer.
_P_STORED_HAND = 0.5
_P_CUT_FROM_WHITE = 0.75  # a studio photo is pasted without its ground
_P_BESIDE_A_HAND = 0.4  # as a person's other hand
_P_CENTRED = 0.45
_P_ANY_ROLL = 0.6
_P_KEEP_SUBJECT = 0.7  # of a portrait
_P_RELIEF = 0.4
_P_CLUTTER = 0.85  # otherwise the ground is black, as outside a picture
_P_ROOM = 0.75
_P_ROOM_TEXTURE = 0.6  # on a distractor
_P_RESTYLE = 0.4
_P_MOTION_BLUR = 0.12
_P_DIM = 0.15
# Of none, one, two and three distractors.
_DISTRACTORS_IN_A_ROOM = (0.55, 0.35, 0.07, 0.03)
_DISTRACTORS_ON_CLUTTER = (0.1, 0.5, 0.25, 0.15)

_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5), (0, 0)])


@dataclass(frozen=True)
class Layer:
    """A picture of one hand, or of something else."""

    pixels: np.ndarray
    points_px: np.ndarray  # its joints, or points that span it
    cover: np.ndarray | None = None  # 255 where it hides what is under it; by default, everywhere
    hand: bool = True
    complete: bool = True  # it shows no hand without a label

    @classmethod
    def rendered(cls, scene: Scene, frame: int = 0) -> "Layer":
        pixels, cover = scene.cut_out(frame)
        return cls(pixels, scene.camera.project(scene.joints_mm(frame)), cover)

    @classmethod
    def stored(cls, row: Row, complete: bool) -> "Layer":
        if not row.sample.has_hand:  # its subject, such as a face, is placed as a hand would be
            spanned = np.array(row.size) / 2 + _SQUARE * min(row.size) * _SUBJECT_SHARE
            return cls(row.image(), cv2.transform(spanned[None], row.to_region)[0], hand=False)
        points = row.sample.joints_px[known(row.sample.joints_px)]
        if row.sample.box_from != "joints":
            points = row.box_px[:2] + (_SQUARE + 0.5) * (row.box_px[2:] - row.box_px[:2])
        return cls(row.image(), cv2.transform(points[None], row.to_region)[0], complete=complete)

    def emptied(self, rng: np.random.Generator) -> "Layer":
        """With its hand painted over, and some other part for its subject: a face, an arm, the room."""
        size, pixels = np.array(self.pixels.shape[1::-1]), self.pixels
        if not self.hand and size[0] <= size[1] and rng.random() < _P_KEEP_SUBJECT:
            return self
        centre = size * busy_spot(pixels, rng)
        if self.hand:
            x, y, side = xys_of(tight_box(self.points_px))
            outline = cv2.convexHull(self.points_px.astype(np.int32))
            mask = np.zeros(pixels.shape[:2], np.uint8)
            cv2.fillConvexPoly(mask, outline, 1)
            cv2.polylines(mask, [outline], True, 1, max(int(_INPAINT_MARGIN * side), 1))
            pixels = pixels.copy()
            cv2.copyTo(cv2.resize(background(rng, SIZE), size.tolist()), mask, pixels)
            centre = max(centre, size * busy_spot(self.pixels, rng), key=lambda spot: np.hypot(*(spot - (x, y))))
        side = min(size) * 0.5 * 0.15 ** rng.random()
        points_px = np.clip(centre, side / 2, size - side / 2) + _SQUARE * side
        return replace(self, pixels=pixels, points_px=points_px, hand=False)


@dataclass
class Collage:
    pixels: np.ndarray
    unchecked: np.ndarray | float = 0.0  # 1 where there may be a hand without a label
    hands: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # points, and which of them show

    def lay(self, layer: Layer, box_xys: np.ndarray, roll_deg: float = 0.0, mirrored: bool = False) -> np.ndarray:
        """Puts the layer's subject at `box_xys`, and returns where its points now are."""
        turn = cv2.getRotationMatrix2D((0, 0), roll_deg, 1)[:, :2] * (-1 if mirrored else 1, 1)
        turned_xys = xys_of(tight_box(layer.points_px @ turn.T))
        scale = box_xys[2] / turned_xys[2]
        matrix = np.c_[scale * turn, box_xys[:2] - scale * turned_xys[:2]]  # [2, 3], the layer's pixels to ours
        points = cv2.transform(layer.points_px[None], matrix)[0]
        size = self.pixels.shape[1::-1]
        pixels = layer.pixels
        if scale < _ALIASING_SCALE:
            pixels = cv2.blur(pixels, (int(_ALIASING_SCALE / scale) * 2 + 1,) * 2)
        cover = np.full(pixels.shape[:2], 255, np.uint8) if layer.cover is None else layer.cover
        alpha = cv2.warpAffine(cover, matrix, size) / np.float32(255)
        pixels = cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        self.pixels = cv2.blendLinear(pixels, self.pixels, alpha, 1 - alpha)
        self.unchecked = self.unchecked + alpha * ((not layer.complete) - self.unchecked)
        for under, shows in self.hands:
            x, y = np.clip(under, 0, np.subtract(size, 1)).astype(int).T
            shows &= alpha[y, x] < 0.5
        if layer.hand:
            self.hands.append((points, ((points >= 0) & (points < size)).all(axis=1)))
        return points


def make_collages(
    rows: Sequence[Row], complete: Sequence[bool], rendered: Sequence[Layer], rng: np.random.Generator
) -> Batch:
    """A picture for each row. `complete` says of each row that its picture has no other hand.

    crops [B,H,W,3]; boxes_xys [B,M,3], zero where there are fewer hands, and whether each is clear [B,M];
    unchecked [B,H/8,W/8], true where the picture may show hands that have no label.
    """
    layers = list(map(Layer.stored, rows, complete))
    rooms = [layer for layer in layers if not layer.complete and not photometric.on_white(layer.pixels)]
    rooms += _EMPTY_WEIGHT * [layer for layer in layers if not layer.hand]
    rooms = rooms or layers
    pictures = []
    for layer in layers:
        collage = _ground(rooms[rng.integers(len(rooms))].emptied(rng), rng)
        if rng.random() < _P_STORED_HAND:
            if photometric.on_white(layer.pixels) and rng.random() < _P_CUT_FROM_WHITE:
                layer = replace(layer, cover=(255 * photometric.off_white(layer.pixels)).astype(np.uint8))
            collage.lay(layer, _random_box(rng), _roll(rng), rng.random() < 0.5)
        for _ in range(rng.choice(_MOST_HANDS, p=_PASTED)):
            box_xys = _random_box(rng)
            if collage.hands and rng.random() < _P_BESIDE_A_HAND:
                near = xys_of(tight_box(collage.hands[-1][0]))
                box_xys = near + near[2] * rng.normal(0, (0.6, 0.6, 0.1))
            collage.lay(rendered[int(rng.integers(len(rendered)))], box_xys, rng.uniform(0, 360), rng.random() < 0.5)
        pictures.append(_finished(collage, rng))
    return {key: np.stack([picture[key] for picture in pictures]) for key in pictures[0]}


def _random_box(rng: np.random.Generator) -> np.ndarray:
    """About half are as a refinement sees them: in the middle, and half the picture across."""
    if rng.random() < _P_CENTRED:
        return SIZE / 2 * np.exp(rng.normal(0, (0.18, 0.18, 0.2)))
    side = np.exp(rng.uniform(*np.log(HAND_PX)))
    return np.append(rng.uniform(0.3 * side, SIZE - 0.3 * side, 2), side)


def _roll(rng: np.random.Generator) -> float:
    return rng.uniform(-180, 180) if rng.random() < _P_ANY_ROLL else rng.normal(0, 10)


def _ground(room: Layer, rng: np.random.Generator) -> Collage:
    """Anything but a hand, placed as hands are."""
    clutter = cv2.resize(background(rng, SIZE * int(rng.integers(1, 3))), (SIZE, SIZE))
    if rng.random() < _P_RELIEF:
        relief = distractors.relief(rng)
        gain = rng.uniform(0, 0.7)
        clutter = cv2.addWeighted(relief, 1, clutter, gain, -120 * gain)  # only its departures from mid-grey
    collage = Collage(clutter * (rng.random() < _P_CLUTTER), np.zeros((SIZE, SIZE), np.float32))
    chances = _DISTRACTORS_ON_CLUTTER
    if rng.random() < _P_ROOM:
        chances = _DISTRACTORS_IN_A_ROOM
        collage.lay(room, _random_box(rng), _roll(rng), rng.random() < 0.5)
    for _ in range(rng.choice(len(chances), p=chances)):
        left, top, right, bottom = np.maximum(tight_box(room.points_px), 0).astype(int)
        part = cv2.resize(room.pixels[top : bottom + 1, left : right + 1], (distractors.SIZE,) * 2)
        texture = part if rng.random() < _P_ROOM_TEXTURE else distractors.relief(rng)
        pixels, cover = distractors.distractor(rng, texture)
        distractor = Layer(pixels, distractors.SIZE * (0.5 + 0.7 * _SQUARE), cover, hand=False)
        collage.lay(distractor, _random_box(rng) * (1, 1, 1.3), rng.uniform(0, 360))
    return collage


def _finished(collage: Collage, rng: np.random.Generator) -> Batch:
    light = rng.uniform(0.45, 0.75) if rng.random() < _P_DIM else 1
    pixels = cv2.transform(collage.pixels, photometric.colour_matrix(0.3, rng) * light)
    if rng.random() < _P_RESTYLE:
        pixels = photometric.restyled(pixels, rng)
    if rng.random() < _P_MOTION_BLUR:
        pixels = cv2.filter2D(pixels, -1, photometric.motion_blur_kernel(SIZE, rng))
    boxes_xys = np.zeros((_MOST_HANDS, 3), np.float32)
    clear = np.zeros(_MOST_HANDS, bool)
    for at, (points, shows) in enumerate(hand for hand in collage.hands if hand[1].mean() > _GONE):
        boxes_xys[at] = xys_of(tight_box(points))
        clear[at] = shows.mean() >= _CLEAR
    unchecked = np.asarray(collage.unchecked)[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE] > 0.5
    return {
        "crops": pixels,
        "boxes_xys": boxes_xys,
        "clear": clear,
        "unchecked": unchecked,
    }
