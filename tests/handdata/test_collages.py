"""The detector's training pictures."""

import numpy as np
import pytest

from handcore.detector import STRIDE, xys_of
from handcore.skeleton import tight_box
from handdata.collages import Collage, Layer, make_collages
from handdata.rendering.scene import Scene
from helpers import rows_of

HAND = Layer.rendered(Scene(4))


def test_collages_have_none_to_several_hands_and_mark_pictures_with_partial_labels(hands):
    rows, rng = rows_of(hands), np.random.default_rng(0)
    whole, partial = (make_collages(rows, [complete] * len(rows), [HAND], rng) for complete in (True, False))
    assert {0, 1, 2} <= set((whole["boxes_xys"][..., 2] > 0).sum(axis=1))
    assert (whole["unchecked"].any(), partial["unchecked"].any()) == (False, True)
    assert whole["unchecked"].shape[1] * STRIDE == whole["crops"].shape[1]


@pytest.mark.parametrize(("roll_deg", "mirrored"), [(0, False), (70, True), (-130, False)])
def test_a_laid_hands_pixels_follow_its_points(roll_deg, mirrored):
    dot = np.zeros_like(HAND.pixels)
    x, y = HAND.points_px[8].round().astype(int)
    dot[y - 2 : y + 3, x - 2 : x + 3] = 255
    collage = Collage(np.zeros((96, 96, 3), np.uint8))
    points = collage.lay(Layer(dot, HAND.points_px), np.array([50, 40, 60.0]), roll_deg, mirrored)
    assert xys_of(tight_box(points)) == pytest.approx((50, 40, 60))
    assert np.argwhere(collage.pixels[..., 0] > 100).mean(axis=0)[::-1] == pytest.approx(points[8], abs=1)
