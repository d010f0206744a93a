"""The user's adjustments, and how strength and distance change a field."""

import dataclasses
import re
from typing import Any

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.field import Field
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.distance import compute_distance_field
from dehazing.pipeline.preparation import PreparedImage

HAZE_COLOUR_PATTERN = re.compile(r"#?([0-9a-fA-F]{6})")


def _define_control(default: float, maximum: float, description: str, minimum: float = 0) -> float:
    metadata = {"minimum": minimum, "maximum": maximum, "description": description}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Controls:
    """A numeric control has no effect at 0, and its range is in its metadata.

    `haze_colour` is stored as six lower-case hexadecimal digits, or "" to detect the colour.
    """

    strength: float = _define_control(1.0, 2, "How much haze to remove; 0 returns the input.")
    distance: float = _define_control(0.0, 1, "Adds contrast to distant content, but not the sky.")
    brighten: float = _define_control(0.0, 1, "Lifts the shadows.")
    neutral: float = _define_control(0.0, 1, "Removes the colour cast of smoke, sand or smog.")
    denoise: float = _define_control(0.0, 2, "Removes the noise that dehazing a photo amplifies.")
    keep_hue: float = _define_control(
        0.0, 1, "Keeps the original colours; 1 changes only luminance."
    )
    exposure: float = _define_control(0.0, 3, "Changes the exposure, in stops.", minimum=-3)
    haze_colour: str = dataclasses.field(
        default="",
        metadata={
            "description": "The haze's colour in the photo, as RRGGBB, for neutral to remove."
        },
    )

    def __post_init__(self) -> None:
        for control in SLIDER_CONTROLS:
            value = getattr(self, control.name)
            minimum, maximum = control.metadata["minimum"], control.metadata["maximum"]
            if not minimum <= value <= maximum:
                raise DehazingError(
                    f"{control.name} must be between {minimum} and {maximum}, not {value}"
                )
            # A NumPy float64 would turn the field's float32 grids into float64.
            object.__setattr__(self, control.name, float(value))
        if self.haze_colour != "":
            object.__setattr__(self, "haze_colour", _normalize_haze_colour(self.haze_colour))
            if not self.neutral:
                raise DehazingError("haze_colour has no effect at a neutral of 0; raise neutral")

    @property
    def has_tone_change(self) -> bool:
        """Whether brightness changes even where the field is the identity."""
        return bool(self.brighten or self.exposure)

    def remove_field_controls(self) -> Controls:
        """Return the controls that remain to be rendered after `apply_controls`."""
        return dataclasses.replace(self, strength=1.0, distance=0.0)

    def parse_haze_colour(self) -> np.ndarray | None:
        """Return `haze_colour` as three float32 sRGB values in [0, 1], or None if it is ""."""
        if not self.haze_colour:
            return None
        return np.frombuffer(bytes.fromhex(self.haze_colour), np.uint8) / np.float32(255)


SLIDER_CONTROLS = tuple(
    control for control in dataclasses.fields(Controls) if "maximum" in control.metadata
)
PHOTO_DEFAULTS = Controls(denoise=1.0)


def create_controls(defaults: Controls | None = None, /, **values: Any) -> Controls:
    """Return `defaults` with those `values` that are not None.

    A `haze_colour` without a `neutral` sets `neutral` to 1.
    """
    given_values = {name: value for name, value in values.items() if value is not None}
    if given_values.get("haze_colour"):
        given_values.setdefault("neutral", 1.0)
    return dataclasses.replace(defaults or Controls(), **given_values)


def _normalize_haze_colour(text: object) -> str:
    match = HAZE_COLOUR_PATTERN.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None:
        raise DehazingError(f"haze_colour must be RRGGBB, such as d2a064, not {text!r}")
    return match[1].lower()


def apply_controls(estimate: HazeEstimate, prepared: PreparedImage, controls: Controls) -> Field:
    """Return the field of `estimate` with the strength and distance of `controls`."""
    field = estimate.field.scale_strength(controls.strength)
    if not controls.distance:
        return field
    cell_colours = prepared.encoding.convert_cells_to_srgb(prepared.get_cell_colours(field.size))
    return field.compose(
        compute_distance_field(estimate, cell_colours, controls.distance, controls.strength)
    )
