"""The type that every data set yields for validation and evaluation."""

from typing import NamedTuple

import numpy as np


class Example(NamedTuple):
    """A hazy image and its ground truth.

    Attributes:
        name: Identifies the example in its data set.
        hazy: H×W×3 sRGB; uint8, uint16, or float in [0, 1].
        clear: The ground truth, H×W×3 sRGB, in any of those dtypes.
        transmission: H×W×1 float in [0, 1] if the haze is synthetic, and otherwise None.
    """

    name: str
    hazy: np.ndarray
    clear: np.ndarray
    transmission: np.ndarray | None = None
