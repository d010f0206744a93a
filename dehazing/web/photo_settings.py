"""What the user has chosen for one photo, and its JSON form."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dehazing.errors import DehazingError
from dehazing.pipeline.controls import PHOTO_DEFAULTS, SLIDER_CONTROLS, Controls
from dehazing.web.mask_operations import MaskOperation, parse_operations

type JsonObject = dict[str, object]


class PhotoSettings(NamedTuple):
    """Everything that the user has chosen and that affects a photo's result.

    Attributes:
        model_name: One of the models of the menu.
        controls: The sliders and the haze's colour.
        mask: The operations that make the mask. Without any, the effect applies everywhere.
        is_together: Whether the photo is matched with all other open photos, as by --together.
        values: The JSON from which the other attributes were parsed.
    """

    model_name: str
    controls: Controls
    mask: tuple[MaskOperation, ...]
    is_together: bool
    values: Mapping[str, object]


def get_default_values(model_name: str) -> JsonObject:
    """Return the JSON form of the settings with which a photo starts."""
    controls = dataclasses.asdict(PHOTO_DEFAULTS)
    return {"model": model_name, **controls, "mask": [], "together": False}


def parse_settings(values: object, model_names: Collection[str]) -> PhotoSettings:
    """Parse JSON with the members of `get_default_values`, or raise DehazingError."""
    if not isinstance(values, Mapping) or values.get("model") not in model_names:
        raise DehazingError("model must be one of those in the menu")
    numbers = {control.name: parse_number(values, control.name) for control in SLIDER_CONTROLS}
    # The colour stays in the settings at a neutral of 0, where `Controls` rejects it.
    haze_colour = values.get("haze_colour", "") if numbers["neutral"] else ""
    return PhotoSettings(
        values["model"],
        Controls(**numbers, haze_colour=haze_colour),
        parse_operations(values.get("mask")),
        values.get("together") is True,
        values,
    )


def parse_number(values: Mapping[str, object], name: str) -> float:
    """Return the member `name`, or raise DehazingError if it is not a finite number."""
    value = values.get(name)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise DehazingError(f"{name} must be a number, not {value!r}")
    return float(value)
