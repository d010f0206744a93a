"""Explains why a control can have no effect on a photo."""

import numpy as np

from dehazing.imaging.field import IDENTITY
from dehazing.pipeline.controls import PHOTO_DEFAULTS
from dehazing.web.photo_settings import PhotoSettings
from dehazing.web.preview import Preview, Rendering

# The reasons that depend only on the photo and the model.
REASONS_BY_CONTROL = {
    "strength": "The model finds no haze in this photo.",
    "distance": "The model finds nothing distant in this photo.",
    "neutral": "The model finds no colour cast in this photo.",
}


def explain_inactive_controls(
    preview: Preview, settings: PhotoSettings, rendering: Rendering, is_reduced: bool
) -> dict[str, str]:
    """Return a reason for each control that has no effect, by the control's name.

    "transmission" stands for the haze map and the depth range. `is_reduced` says that the photo is
    shown at less than 100%.
    """
    reasons = {}
    controls = settings.controls
    if not preview.has_transmission:
        reasons["transmission"] = f"{settings.model_name} has no haze map."
    if not settings.is_together:  # Matching may change a photo in which the model finds nothing.
        reasons |= {
            name: reason
            for name, reason in REASONS_BY_CONTROL.items()
            if not preview.is_affected_by(name)
        }
    if controls.haze_colour:
        reasons.pop("neutral", None)
        if rendering.estimate.cast is None:
            reasons["haze_colour"] = "This colour is grey, so there is no cast to remove."
    elif settings.values.get("haze_colour"):
        reasons["haze_colour"] = "No effect while Neutral is 0."

    if not preview.has_noise:
        reasons["denoise"] = "No noise was found in this photo."
    elif is_reduced and controls.denoise != PHOTO_DEFAULTS.denoise:
        reasons["denoise"] = "Its effect is visible at 100%."
    if rendering.estimate.field is IDENTITY:
        reasons["denoise"] = "No haze is removed, so no noise is amplified."
        reasons["keep_hue"] = "No haze is removed, so no hue changes."
    elif preview.is_monochrome:
        reasons["keep_hue"] = "This photo has no colour."
    if rendering.mask is not None and not np.any(rendering.mask):
        reasons["strength"] = "The mask erases the whole effect, so no slider changes the photo."
    return reasons
