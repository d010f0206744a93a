"""How hazy an image is, and whether a field would change it visibly."""

import numpy as np

from dehazing.imaging.field import Field
from dehazing.imaging.pixels import apply_ramp, to_luma
from dehazing.imaging.scattering import delinearize
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.preparation import PreparedImage
from dehazing.pipeline.restoration import fit_estimate, restore_image

RESTORED_THUMBNAIL_SIDE = 128  # Pixels.
FULL_SCORE_OPACITY = 0.4
SAMPLES_PER_SIDE = 56  # At least, of a grid that has as many cells.

# In 8-bit levels. A model's gate passes up to 3% of a field whose largest change is 100 levels.
MAX_INVISIBLE_MEAN_CHANGE = 1.0
MAX_INVISIBLE_CHANGE = 3.0
DETAIL_LEVELS = 25  # The contrast that is assumed within a cell, which the gain multiplies.
FULL_EFFECT_RATIO = 2  # Of a change to the largest invisible one.


def compute_haze_score(estimate: HazeEstimate, prepared: PreparedImage) -> float:
    """Return the haze score, in [0, 1], of an estimate of `prepared` without the controls.

    If the model predicts none, it is the mean opacity that the field removes, 1 - 1 / gain, as a
    fraction of FULL_SCORE_OPACITY. A restorer's field is fitted on a thumbnail.
    """
    if estimate.haze_score is not None:
        return float(estimate.haze_score)
    if estimate.restorer is not None:
        hazy = prepared.make_srgb_thumbnail(RESTORED_THUMBNAIL_SIDE)
        estimate = fit_estimate(hazy, restore_image(hazy, estimate), is_periodic=False)
    opacity = 1 - 1 / np.maximum(to_luma(_sample_grid(estimate.field.gain)), 1)
    return float(apply_ramp(opacity.mean(), 0, FULL_SCORE_OPACITY))


def compute_visibility(field: Field, prepared: PreparedImage) -> float:
    """Return 0 if `field` changes `prepared` invisibly, rising continuously to 1 at twice that.

    Rendering scales the field by this weight, so that a video near the limit does not flicker.
    """
    detail_change = DETAIL_LEVELS * np.abs(_sample_grid(field.gain) - 1)
    if detail_change.max() >= FULL_EFFECT_RATIO * MAX_INVISIBLE_CHANGE:
        return 1.0  # Most hazy images return here, without a thumbnail.
    hazy = prepared.encoding.convert_cells_to_srgb(prepared.get_cell_colours(field.size))
    clear = np.clip(delinearize(field.compute_clear_light(hazy), field.curvature), 0, 1)
    change = np.maximum(255 * np.abs(clear - hazy), DETAIL_LEVELS * np.abs(field.gain - 1))
    ratio = max(change.mean() / MAX_INVISIBLE_MEAN_CHANGE, change.max() / MAX_INVISIBLE_CHANGE)
    return float(apply_ramp(ratio, 1, FULL_EFFECT_RATIO))


def _sample_grid(grid: np.ndarray) -> np.ndarray:
    row_step, column_step = (max(1, side // SAMPLES_PER_SIDE) for side in grid.shape[:2])
    return grid[::row_step, ::column_step]
