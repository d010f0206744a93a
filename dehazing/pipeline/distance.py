"""The `distance` control: extra contrast for distant terrain, including what a model calls sky."""

import cv2
import numpy as np

from dehazing.imaging.field import DEFAULT_TOE, Field
from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import apply_ramp, resize_image, to_luma
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.airlight import COARSE_SIZE, derive_transmission, find_airlight_cells
from dehazing.pipeline.panorama import make_grid_periodic

MIN_LIGHT = 1e-3  # On the 0-1 scale. It avoids dividing by zero.
# The effect rises from NEAR to FAR, and falls again from GROUND to SKY.
NEAR_TRANSMISSION = 0.8
FAR_TRANSMISSION = 0.4
GROUND_TRANSMISSION = 0.15
SKY_TRANSMISSION = 0.03
MAX_EXTRA_GAIN = 1.0
MAX_DARKENING = 0.65  # A fraction of the light of the darkest neighbouring cell.
MIN_CONTRAST = 0.01  # Between a cell and the airlight. It avoids dividing by zero.
HEADROOM_SIGMA = 1.5  # Cells.
LOCAL_COLOUR_WEIGHT = 0.3
LOCAL_COLOUR_SIGMA = 2  # Coarse cells.

RIDGE_SIZE = Size(112, 112)  # Cells, of the grid on which ridges are detected.
# Drops of brightness on the 0-1 scale, from one row of cells to the next.
MAX_SKY_DROP = 0.004
MIN_RIDGE_DROP = 0.010
FULL_RIDGE_DEPTH = 0.015  # The sum of the drops above a cell.
# In rows of sky below a cell. The effect falls between them, because higher edges are clouds.
MAX_RIDGE_HEIGHT = 14
MIN_CLOUD_HEIGHT = 26
RIDGE_MEDIAN_SIDE = 5  # Cells.
RIDGE_MARGIN = np.ones((5, 5), np.uint8)  # Cells. The full gain must reach the ridge's outline.
RIDGE_SIGMA = 1.5  # Cells.
HORIZON_SIGMAS = (4, 1)  # Cells, horizontally and vertically.
# Sums of the rises of brightness below a cell. The effect falls between them: clouds are uneven.
MAX_RIDGE_RISE = 0.04
MIN_CLOUD_RISE = 0.09
MAX_RIDGE_GAIN = 1.5  # Extra gain.
MAX_RIDGE_DARKENING = 0.15  # Of light, on the 0-1 scale. A far ridge stays paler than a near one.

CLOUD_CONTRASTS = (0.01, 0.05)  # With the sky below, on the 0-1 scale: none, and certainly a cloud.
CLOUD_MARGIN = np.ones((1, 15), np.uint8)  # Cells. Independent columns would give vertical streaks.
CLOUD_SIGMAS = (8, 2)  # Cells, horizontally and vertically.


def compute_distance_field(
    estimate: HazeEstimate, cell_colours: np.ndarray, amount: float, strength: float = 1.0
) -> Field:
    """Return the field that adds an `amount` of distance to the result at `strength`.

    `cell_colours` is the hazy image on the estimate's grid: h×w×3 float32 sRGB in [0, 1].
    """
    size = estimate.field.size
    transmission = derive_transmission(estimate)
    coarse_colours = resize_image(cell_colours, *COARSE_SIZE)
    coarse_field = estimate.field.resize(COARSE_SIZE).scale_strength(strength)
    clear_light = np.maximum(coarse_field.compute_clear_light(coarse_colours), MIN_LIGHT)
    is_airlight = find_airlight_cells(coarse_colours, resize_image(transmission, *COARSE_SIZE))
    airlight = _estimate_local_airlight(clear_light, clear_light[is_airlight].mean(axis=0))
    headroom = resize_image(_compute_gain_headroom(clear_light / airlight), *size)
    ground_weight = _compute_ground_weight(transmission)
    far_weight = apply_ramp(transmission, NEAR_TRANSMISSION, FAR_TRANSMISSION)
    ridge_colours = resize_image(cell_colours, *RIDGE_SIZE)
    ridge_transmission = resize_image(transmission, *RIDGE_SIZE)
    far_weight *= 1 - resize_image(_find_clouds(ridge_colours, ridge_transmission), *size)
    terrain_gain = cv2.merge([amount * far_weight * ground_weight * headroom] * 3)

    ridge_gain, horizon = _find_ridges(
        ridge_colours,
        _compute_ground_weight(ridge_transmission),
        estimate.field.resize(RIDGE_SIZE).scale_strength(strength),
    )
    ridge_gain = cv2.merge([amount * (1 - ground_weight) * resize_image(ridge_gain, *size)] * 3)

    # Each gain pivots on the light of opaque haze, so that the sky beside an edge keeps its value.
    offset = terrain_gain * resize_image(-airlight, *size)
    offset += ridge_gain * resize_image(-horizon, *size)
    toe = DEFAULT_TOE * amount
    field = Field(1 + terrain_gain + ridge_gain, offset, coarse_field.curvature, toe)
    return field.map_grids(make_grid_periodic) if estimate.is_periodic else field


def _compute_ground_weight(transmission: np.ndarray) -> np.ndarray:
    return apply_ramp(transmission, SKY_TRANSMISSION, GROUND_TRANSMISSION)


def _accumulate_upwards(grid: np.ndarray) -> np.ndarray:
    """Return, for each cell of an h×w `grid`, the maximum of itself and the cells below it."""
    return np.maximum.accumulate(grid[::-1])[::-1]


def _find_clouds(cell_colours: np.ndarray, transmission: np.ndarray) -> np.ndarray:
    """Return an h×w weight that is 1 from where a column has brighter sky below, to its top."""
    brightness = cell_colours.min(axis=2)
    sky_weight = apply_ramp(transmission, FAR_TRANSMISSION, GROUND_TRANSMISSION)
    contrast = _accumulate_upwards(brightness * sky_weight) - brightness
    weight = _accumulate_upwards(apply_ramp(contrast, *CLOUD_CONTRASTS))
    sigma_x, sigma_y = CLOUD_SIGMAS
    return cv2.GaussianBlur(cv2.dilate(weight, CLOUD_MARGIN), (0, 0), sigma_x, sigmaY=sigma_y)


def _find_ridges(
    cell_colours: np.ndarray, ground_weight: np.ndarray, field: Field
) -> tuple[np.ndarray, np.ndarray]:
    """Return the h×w extra gain of the ridges in the model's sky, and the h×w×3 light behind them.

    A ridge begins with an abrupt drop of brightness, and stays darker down to the ground. A cloud
    has brighter cells below it, and the sky's own gradient is gradual.
    """
    sky_weight = 1 - ground_weight
    brightness = cell_colours.min(axis=2)  # A blue ridge differs from the sky most in red.
    brightest_below = np.maximum(_accumulate_upwards(brightness * (sky_weight > 0)), brightness)
    lasting_drops = np.zeros_like(brightness)
    lasting_drops[1:] = np.maximum(brightness[:-1] - brightest_below[1:], 0)
    sky_rows_below = np.cumsum(sky_weight[::-1], axis=0)[::-1]
    edge_weight = apply_ramp(lasting_drops, MAX_SKY_DROP, MIN_RIDGE_DROP)
    edge_weight *= sky_weight * apply_ramp(sky_rows_below, MIN_CLOUD_HEIGHT, MAX_RIDGE_HEIGHT)
    rises = np.maximum(np.diff(brightness, axis=0, prepend=brightness[:1]) - MAX_SKY_DROP, 0)
    rises_below = np.cumsum((sky_weight * rises)[::-1], axis=0)[::-1]
    rises_below = cv2.GaussianBlur(rises_below, (0, 1), HORIZON_SIGMAS[0])
    edge_weight *= apply_ramp(rises_below, MIN_CLOUD_RISE, MAX_RIDGE_RISE)
    depth = cv2.medianBlur(np.cumsum(edge_weight * lasting_drops, axis=0), RIDGE_MEDIAN_SIDE)
    ridge_weight = sky_weight * apply_ramp(depth, 0, FULL_RIDGE_DEPTH)
    ridge_weight = cv2.GaussianBlur(cv2.dilate(ridge_weight, RIDGE_MARGIN), (0, 0), RIDGE_SIGMA)

    # The horizon's light is that of the last cell above the drops, continued downwards.
    light = field.compute_clear_light(cell_colours)
    horizon = light.copy()
    covered_weight = np.maximum(apply_ramp(depth, 0, FULL_RIDGE_DEPTH), ground_weight)
    covered_weight = cv2.merge([np.maximum(covered_weight, edge_weight)] * 3)
    for row in range(1, len(horizon)):
        horizon[row] += covered_weight[row] * (horizon[row - 1] - horizon[row])
    sigma_x, sigma_y = HORIZON_SIGMAS
    horizon = cv2.GaussianBlur(horizon, (0, 0), sigma_x, sigmaY=sigma_y)
    contrast = cv2.dilate(sky_weight * to_luma(horizon - light), RIDGE_MARGIN)
    headroom = np.minimum(MAX_RIDGE_DARKENING / np.maximum(contrast, MIN_CONTRAST), MAX_RIDGE_GAIN)
    return ridge_weight * cv2.GaussianBlur(headroom, (0, 0), HEADROOM_SIGMA), horizon


def _estimate_local_airlight(light: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    """Return the airlight, tinted towards each cell's surroundings.

    Distant terrain is bluer than the horizon. The global airlight would oversaturate it.
    """
    local_colour = cv2.GaussianBlur(light / airlight, (0, 0), LOCAL_COLOUR_SIGMA)
    return airlight * (local_colour / to_luma(local_colour)[..., None]) ** LOCAL_COLOUR_WEIGHT


def _compute_gain_headroom(relative_light: np.ndarray) -> np.ndarray:
    """Return the extra gain at which cells, given relative to the airlight, reach MAX_DARKENING."""
    darkest = cv2.erode(relative_light.min(axis=2), np.ones((3, 3), np.uint8))
    headroom = MAX_DARKENING * darkest / np.maximum(1 - darkest, MIN_CONTRAST)
    return cv2.GaussianBlur(np.minimum(headroom, MAX_EXTRA_GAIN), (0, 0), HEADROOM_SIGMA)
