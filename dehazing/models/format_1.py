"""Reads the field networks of model format 1.

They output "gain", "offset" and "density". Their field has no tone curve and no toe. Image
networks of format 1 need no special handling.
"""

from collections.abc import Collection, Mapping

import numpy as np

from dehazing.imaging.field import Field
from dehazing.models.estimator import HazeEstimate

FIELD_OUTPUTS = ("gain", "offset", "density")


def is_format_1_field(output_names: Collection[str]) -> bool:
    """Return True if a field network with these outputs is of format 1."""
    return "curvature" not in output_names


def read_estimate(outputs: Mapping[str, np.ndarray]) -> HazeEstimate:
    """Return the estimate for the h×w×3 float32 outputs "gain" and "offset"."""
    return HazeEstimate(Field(outputs["gain"], outputs["offset"]))


def read_transmission(outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the h×w float32 transmission for the h×w×1 output "density"."""
    return np.exp(-outputs["density"][..., 0])
