"""Rotation matrices as quaternions. The light install has no SciPy to ask."""

import numpy as np

from handcore.skeleton import unit


def quaternions_of(rotations: np.ndarray) -> np.ndarray:
    """[..., 4] as x, y, z, w, with w at least zero, from [..., 3, 3]."""
    turned = rotations.swapaxes(-1, -2)
    trace = np.trace(rotations, axis1=-2, axis2=-1)[..., None, None]
    products = np.empty((*rotations.shape[:-2], 4, 4))  # four times the quaternion's outer product
    products[..., :3, :3] = rotations + turned + (1 - trace) * np.eye(3)
    products[..., 3, :3] = products[..., :3, 3] = (rotations - turned)[..., (2, 0, 1), (1, 2, 0)]
    products[..., 3:, 3:] = 1 + trace
    largest = products.diagonal(axis1=-2, axis2=-1).argmax(axis=-1)  # that row loses no digits
    quaternions = unit(np.take_along_axis(products, largest[..., None, None], axis=-2)[..., 0, :])
    return np.where(quaternions[..., 3:] < 0, -quaternions, quaternions)
