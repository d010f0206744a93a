"""Resolves the controls that depend on the whole image into grids, before any pixel is rendered."""

import numpy as np

from dehazing.imaging.colour import SRGB
from dehazing.imaging.field import IDENTITY, Field
from dehazing.imaging.pixels import lerp, to_luma
from dehazing.imaging.scattering import delinearize
from dehazing.imaging.srgb_conversion import convert_field
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.airlight import COARSE_SIZE
from dehazing.pipeline.colour_cast import MIN_LUMA, detect_haze_colour, is_grey, map_cast
from dehazing.pipeline.controls import Controls, apply_controls
from dehazing.pipeline.haze_score import compute_visibility
from dehazing.pipeline.panorama import make_grid_periodic
from dehazing.pipeline.preparation import PreparedImage


def resolve_controls(
    prepared: PreparedImage, estimate: HazeEstimate, controls: Controls
) -> tuple[HazeEstimate, Controls]:
    """Return an estimate whose grids include `controls`, and the per-pixel controls that remain.

    A part of the image can be rendered as an image of its own, with the same part of these grids.
    A field without a visible effect becomes IDENTITY. An estimate whose restorer has yet to run,
    or that `is_resolved`, is returned as it is.
    """
    if estimate.is_resolved:
        return estimate, controls
    if not (controls.strength or controls.distance or controls.neutral):
        field = IDENTITY
    elif estimate.restorer is not None:
        return estimate, controls
    else:
        field = apply_controls(estimate, prepared, controls)
        visibility = compute_visibility(field, prepared)
        field = field.scale_strength(visibility) if visibility else IDENTITY
    cast = compute_result_cast(prepared, estimate, field, controls)
    resolved = estimate._replace(field=field, cast=cast, restorer=None, is_resolved=True)
    return resolved, controls.remove_field_controls()


def compute_result_cast(
    prepared: PreparedImage, estimate: HazeEstimate, field: Field, controls: Controls
) -> np.ndarray | None:
    """Return the h×w×2 cast for `neutral` to remove, or None if there is none.

    Args:
        prepared: The image.
        estimate: Its haze, without a restorer.
        field: The estimate's field with `controls` applied.
        controls: The user's adjustments. Their haze colour overrides the estimate's.
    """
    if not controls.neutral:
        return None
    haze_colour = controls.parse_haze_colour()
    if haze_colour is None:
        haze_colour = estimate.haze_colour
    if haze_colour is None:
        haze_colour = detect_haze_colour(estimate, prepared)
    if is_grey(haze_colour):
        return None
    hazy = prepared.get_cell_colours(COARSE_SIZE)
    coarse_field = convert_to_working_space(field, prepared, is_periodic=False).resize(COARSE_SIZE)
    clear = np.clip(delinearize(coarse_field.compute_clear_light(hazy), field.curvature), 0, 1)
    luma_gain = to_luma(clear) / np.maximum(to_luma(hazy), MIN_LUMA)
    clear = lerp(clear, hazy * luma_gain[..., None], controls.keep_hue)
    cast = map_cast(haze_colour, prepared.encoding.convert_cells_to_srgb(hazy), clear)
    return make_grid_periodic(cast) if estimate.is_periodic else cast


def convert_to_working_space(field: Field, prepared: PreparedImage, is_periodic: bool) -> Field:
    """Return the sRGB `field` for pixels in the working colour space of `prepared`."""
    working_space = prepared.encoding.working_space
    if working_space is SRGB or field is IDENTITY:
        return field
    field = convert_field(field, prepared.get_cell_colours(field.size), working_space)
    return field.map_grids(make_grid_periodic) if is_periodic else field
