"""A mean with its 95% interval, as a table's cell."""

import numpy as np

from handspan.evaluation.intervals import Units, interval
from handspan.evaluation.tables import Measured


def measured(values: np.ndarray, units: Units, *, share: bool = False) -> Measured:
    """A `share` is of yes or no, and is given in per cent."""
    scale, ends = 100 if share else 1, interval(values[:, None].astype(float), units, share=share)
    return Measured(scale * values.mean(), ends and (scale * ends[0], scale * ends[1]), 0 if share else 1)
