"""Signs that labels were read, or written, in the wrong convention."""

import numpy as np

from handcore.skeleton import bone_lengths

_BONE_MM = (14.0, 55.0)  # the range of a hand's median bone, from a small child's to a giant's


def median_bones(joints_mm: np.ndarray) -> np.ndarray:
    """[N] median finger bone of each hand; NaN where under four are known."""
    bones = bone_lengths(joints_mm).reshape(-1, 5, 4)[:, :, 1:].reshape(-1, 15)
    enough = np.isfinite(bones).sum(axis=1) >= 4
    return np.where(enough, np.nanmedian(np.where(enough[:, None], bones, 0), axis=1), np.nan)


def unit_problem(joints_mm: np.ndarray) -> str | None:
    """What is wrong with the size of these hands, if they are not in millimetres."""
    bones = median_bones(joints_mm)
    if np.isnan(bones).all() or _BONE_MM[0] <= (typical := np.nanmedian(bones)) <= _BONE_MM[1]:
        return None
    units = {"metres": 1000, "decimetres": 100, "centimetres": 10, "inches": 25.4}
    guess = next((unit for unit, mm in units.items() if _BONE_MM[0] <= typical * mm <= _BONE_MM[1]), "another unit")
    return f"a typical finger bone is {typical:.3g} mm long, not about 27: the 3D joints look like {guess}"
